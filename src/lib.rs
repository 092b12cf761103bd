//! TFRecord files to Apache Arrow and back, without TensorFlow.
//!
//! ```
//! use tfarrow::{Inference, Reader};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let reader = Reader::open(["examples/penguins.tfrecord"])?;
//! let plan = reader.infer(&Inference::default())?;
//! for batch in reader.batches(plan)? {
//!     assert!(batch?.column_by_name("species").is_some());
//! }
//! # Ok(())
//! # }
//! ```

#![warn(clippy::undocumented_unsafe_blocks)]

#[cfg(target_endian = "big")]
compile_error!("tfarrow copies little-endian numbers as they are stored");

mod arrays;
mod assemble;
pub mod decode;
mod encode;
mod error;
pub mod framing;
mod input;
mod memory;
pub mod ops;
mod options;
pub mod output;
#[cfg(feature = "python")]
mod python;
mod reader;
mod scan;
pub mod spec;
mod threads;

pub use assemble::{Plan, PlanOptions};
pub use error::{DataError, Error, Place, Result};
pub use input::{Input, Source, Span};
pub use options::{Limits, Observer, OnError, ReadOptions, Skipped};
pub use reader::{Batches, Index, Reader};
pub use spec::infer::{Inference, Mixed};
pub use spec::{DType, Feature, Spec};
