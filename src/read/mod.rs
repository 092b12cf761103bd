//! Reading files: the plan that every interface builds, and the passes that it is run as.

mod batches;
mod index;
mod inference;
mod order;
mod plan;
mod reader;
mod settle;
mod split;
mod tasks;

pub use self::batches::Batches;
pub use self::index::Index;
pub use self::order::{Order, Shuffle};
pub use self::plan::ReadPlan;
pub use self::reader::Reader;
pub use self::split::Splitter;
