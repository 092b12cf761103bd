//! Snappy as TensorFlow frames it: a big-endian `u32` size, then one raw block, repeated.

use std::io::{self, Cursor, Read};

/// TensorFlow writes blocks of 256 KiB unless told otherwise.
const MAX_BLOCK: usize = 64 << 20;

/// There is no magic number, so this asks whether the two sizes at the start agree.
pub(super) fn starts_a_block(head: &[u8]) -> bool {
    let Some((size, block)) = head.split_first_chunk() else { return false };
    let size = u32::from_be_bytes(*size) as usize;
    let fits = |decoded| {
        (1..=snap::raw::max_compress_len(decoded)).contains(&size) && decoded <= size * 32
    };
    size <= MAX_BLOCK && snap::raw::decompress_len(block).is_ok_and(fits)
}

pub(super) struct Blocks<R> {
    stored: R,
    decoded: Cursor<Vec<u8>>,
}

impl<R: Read> Blocks<R> {
    pub fn new(stored: R) -> Self {
        Self { stored, decoded: Cursor::default() }
    }

    fn read_up_to(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stored.by_ref().take(size as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        let cut = || io::Error::other("the Snappy stream is cut short");
        let damaged = || io::Error::other("a Snappy block is damaged");
        let size = self.read_up_to(4)?;
        if size.is_empty() {
            return Ok(None);
        }
        let size = u32::from_be_bytes(size.try_into().map_err(|_| cut())?) as usize;
        let block = self.read_up_to(size.min(MAX_BLOCK))?;
        if block.len() < size {
            return Err(cut());
        }
        if !snap::raw::decompress_len(&block).is_ok_and(|decoded| decoded <= size * 32) {
            return Err(damaged());
        }
        snap::raw::Decoder::new().decompress_vec(&block).map(Some).map_err(|_| damaged())
    }
}

impl<R: Read> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let Some(block) = self.next_block()? else { break };
            self.decoded = Cursor::new(block);
        }
        self.decoded.read(buffer)
    }
}
