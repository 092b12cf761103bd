//! Streams of Snappy or LZ4 chunks, each behind its size as a big-endian `u32`.
//!
//! ```text
//! TensorFlow:  | size | chunk | size | chunk | ...
//! Hadoop:      | total | size | chunk | size | chunk | total | size | chunk | ...
//! ```
//!
//! Hadoop groups the chunks, and opens each group with the number of bytes that it decodes to.
//! Nothing in its files says which of the two codecs was used, so the first chunk decides.

use std::io::{self, Cursor, Read};

use super::cut_short;

/// Both write chunks of 256 KiB unless told otherwise.
const MAX_CHUNK: usize = 64 << 20;
/// No chunk decodes to more than this many times its size.
const SNAPPY_RATIO: usize = 32;
const LZ4_RATIO: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    TensorFlow,
    Hadoop,
}

impl Framing {
    /// There is no magic number, so this asks whether the two sizes at the start agree.
    pub fn starts(self, head: &[u8]) -> bool {
        let size_at = |at| Some(u32::from_be_bytes(*head.get(at..)?.first_chunk()?) as usize);
        let agree = |size: usize, decoded: usize, ratio: usize| {
            (1..=MAX_CHUNK).contains(&size)
                && size <= snap::raw::max_compress_len(decoded)
                && (1..=size * ratio).contains(&decoded)
        };
        match (self, size_at(0), size_at(4)) {
            (Self::TensorFlow, Some(size), _) => snap::raw::decompress_len(&head[4..])
                .is_ok_and(|decoded| agree(size, decoded, SNAPPY_RATIO)),
            (Self::Hadoop, Some(total @ ..=MAX_CHUNK), Some(size)) => agree(size, total, LZ4_RATIO),
            // A stream to which nothing was written.
            (Self::Hadoop, Some(0), None) => head.len() == 4,
            _ => false,
        }
    }
}

pub(super) struct Blocks<R> {
    stored: R,
    framing: Framing,
    is_lz4: Option<bool>,
    /// What the rest of Hadoop's current group decodes to.
    left_in_group: usize,
    decoded: Cursor<Vec<u8>>,
}

fn snappy(chunk: &[u8]) -> Option<Vec<u8>> {
    snap::raw::decompress_len(chunk).ok().filter(|&size| size <= chunk.len() * SNAPPY_RATIO)?;
    snap::raw::Decoder::new().decompress_vec(chunk).ok()
}

fn lz4(chunk: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut decoded = vec![0; most.min(chunk.len() * LZ4_RATIO).min(MAX_CHUNK)];
    let size = lz4_flex::block::decompress_into(chunk, &mut decoded).ok()?;
    decoded.truncate(size);
    Some(decoded)
}

impl<R: Read> Blocks<R> {
    pub fn new(stored: R, framing: Framing) -> Self {
        let is_lz4 = (framing == Framing::TensorFlow).then_some(false);
        Self { stored, framing, is_lz4, left_in_group: 0, decoded: Cursor::default() }
    }

    fn name(&self) -> &'static str {
        self.is_lz4.map_or("Snappy or LZ4", |is_lz4| if is_lz4 { "LZ4" } else { "Snappy" })
    }

    fn read_up_to(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stored.by_ref().take(size as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// `None` at the end of the stream.
    fn read_size(&mut self) -> io::Result<Option<usize>> {
        match self.read_up_to(4)?[..] {
            [] => Ok(None),
            [a, b, c, d] => Ok(Some(u32::from_be_bytes([a, b, c, d]) as usize)),
            _ => Err(cut_short(self.name())),
        }
    }

    fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        // After an error, what follows is most likely the start of a group.
        let mut left = std::mem::take(&mut self.left_in_group);
        while self.framing == Framing::Hadoop && left == 0 {
            let Some(total) = self.read_size()? else { return Ok(None) };
            left = total;
        }
        let Some(size) = self.read_size()? else {
            return if left == 0 { Ok(None) } else { Err(cut_short(self.name())) };
        };
        let chunk = self.read_up_to(size.min(MAX_CHUNK))?;
        if chunk.len() < size {
            return Err(cut_short(self.name()));
        }
        let as_snappy = (self.is_lz4 != Some(true)).then(|| snappy(&chunk)).flatten();
        let is_lz4 = as_snappy.is_none() && self.is_lz4 != Some(false);
        let decoded = if is_lz4 { lz4(&chunk, left) } else { as_snappy };
        let decoded = decoded
            .ok_or_else(|| io::Error::other(format!("a {} block is damaged", self.name())))?;
        (self.is_lz4, self.left_in_group) = (Some(is_lz4), left.saturating_sub(decoded.len()));
        Ok(Some(decoded))
    }
}

impl<R: Read> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let Some(chunk) = self.next_chunk()? else { break };
            self.decoded = Cursor::new(chunk);
        }
        self.decoded.read(buffer)
    }
}
