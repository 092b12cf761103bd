//! A stretch of uncompressed bytes and the records found in it.

use std::io;

use super::HEADER;
use crate::memory;

/// A record whose checksums are right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// Of its header, in the block.
    pub start: usize,
    pub length: u32,
    /// Counted from its segment's first record.
    pub record: u32,
}

impl Frame {
    #[inline]
    pub fn payload<'a>(&self, block: &'a [u8]) -> &'a [u8] {
        &block[self.start + HEADER..][..self.length as usize]
    }
}

/// A position between two records of a file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub offset: u64,
    pub record: u64,
}

/// The part of a block that came from one stretch of one input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub input: usize,
    /// Where it starts in the block, and where that is in the file.
    pub start: usize,
    pub from: Cursor,
    pub records: u64,
}

#[derive(Debug)]
pub(crate) struct Damage {
    pub input: usize,
    pub at: Cursor,
    pub bytes: u64,
    pub cause: String,
}

#[derive(Default)]
pub(crate) struct Block {
    /// Reused from block to block, so it is longer than `filled`.
    pub bytes: Vec<u8>,
    pub filled: usize,
    pub frames: Vec<Frame>,
    pub segments: Vec<Segment>,
    pub damage: Vec<Damage>,
}

impl Block {
    pub fn with_buffer(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// The next `size` bytes after `filled`, to be written.
    pub fn room(&mut self, size: usize) -> io::Result<&mut [u8]> {
        let end = self.filled + size;
        if end > self.bytes.len() {
            let (old, new) = (self.bytes.len(), end.max(self.bytes.len() / 4 * 5));
            self.bytes.try_reserve_exact(new - old).map_err(|_| io::ErrorKind::OutOfMemory)?;
            self.bytes.resize(new, 0);
            memory::prefer_huge_pages(&mut self.bytes);
        }
        Ok(&mut self.bytes[self.filled..end])
    }

    #[inline]
    pub fn from(&self, at: usize) -> &[u8] {
        &self.bytes[at..self.filled]
    }
}
