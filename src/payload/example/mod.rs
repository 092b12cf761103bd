//! TensorFlow's Example and SequenceExample.
//!
//! ```text
//! records --scan--> slots of wire bytes --to_arrays--> arrays by key --columns--> a batch
//!                     |                                                  ^
//!                     +--profile--> inference --> spec --> decoder ------+
//! ```

pub(crate) mod columns;
mod decoder;
pub(crate) mod encode;
mod folders;
mod inference;
pub mod profile;
pub(crate) mod scan;

pub use self::decoder::{Basis, DecoderOptions, ExampleDecoder, SettledSpec};
pub(crate) use self::folders::features_of_folders;
pub use self::inference::{Inference, Mixed};
