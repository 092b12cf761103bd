//! Formats of bytes. Nothing here knows of specs, files or threads.

pub(crate) mod compression;
pub mod elements;
pub mod example;
pub(crate) mod protobuf;
pub mod raw;
pub mod tensor_proto;
pub mod varint;
