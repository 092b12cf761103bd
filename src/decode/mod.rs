//! From serialized Examples to one Arrow array for each feature, knowing nothing of specs.
//!
//! The scanner files each feature's bytes under its key, without decoding them. Freezing then
//! turns a whole column at a time into Arrow, when its exact size is known.

pub(crate) mod cells;
mod fallback;
pub(crate) mod freeze;
pub(crate) mod keys;
pub mod messages;
pub mod names;
mod record;
pub(crate) mod scanner;
mod short;
pub(crate) mod text;
mod values;
pub mod varint;
pub(crate) mod wire;

use serde::{Deserialize, Serialize};

/// The three kinds of list in a `Feature`, in the order of their field numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bytes,
    Float,
    Int64,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Bytes, Self::Float, Self::Int64];

    pub fn name(self) -> &'static str {
        ["bytes", "float", "int64"][self as usize]
    }

    /// The name of its field in `Feature`.
    pub fn field(self) -> &'static str {
        ["bytes_list", "float_list", "int64_list"][self as usize]
    }
}

/// A feature's name, and which of a record's two maps it is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub name: std::sync::Arc<str>,
    pub is_list: bool,
}

impl Key {
    pub fn new(name: &str, is_list: bool) -> Self {
        Self { name: name.into(), is_list }
    }
}
