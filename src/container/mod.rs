//! File formats that hold records. A container knows where records lie and checks their checksums,
//! but not what they mean.

pub(crate) mod block;
pub mod tfrecord;

use std::io::{self, BufRead};

pub(crate) use self::block::Extent;
use self::block::{DamageRules, RecordReader};
use crate::wire::compression::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    TfRecord(Option<Compression>),
}

impl Container {
    /// How many bytes of a file [`Self::detect`] needs.
    pub const HEAD_BYTES: usize = 16;

    /// Anything unknown counts as plain TFRecord, whose reader then says what it seems to be.
    pub fn detect(head: &[u8]) -> Self {
        Self::TfRecord(tfrecord::compression_of(head))
    }

    /// Whether reading can begin at any stored byte, so that several threads can share a file.
    pub fn is_seekable(self) -> bool {
        match self {
            Self::TfRecord(compression) => compression.is_none(),
        }
    }

    /// `stored` begins at the extent's start if the container is seekable, and otherwise at byte 0.
    pub fn reader(
        self,
        stored: impl BufRead + Send + 'static,
        extent: Extent,
        rules: DamageRules,
    ) -> io::Result<Box<dyn RecordReader>> {
        match self {
            Self::TfRecord(compression) => tfrecord::reader(stored, compression, extent, rules),
        }
    }
}
