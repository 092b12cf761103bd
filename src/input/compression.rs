//! Recognising a file's compression by its content.

use std::io::{self, BufRead, Read};

use super::inflate::{Inflate, Wrapper};
use super::{SourceFailure, snappy};
use crate::framing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Plain,
    Deflate(Wrapper),
    Zstd,
    Snappy,
}

impl Compression {
    /// Anything unknown counts as plain, which leaves the explaining to the framing.
    pub fn detect(head: &[u8]) -> Self {
        if head.first_chunk().and_then(framing::checked_length).is_some() {
            return Self::Plain;
        }
        match *head {
            [0x1f, 0x8b, 8, ..] => Self::Deflate(Wrapper::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // The upper half of a length: a plain file whose first header is damaged.
            [_, _, _, _, 0, 0, 0, 0, ..] => Self::Plain,
            [method, flags, ..] if is_zlib_header(method, flags) => Self::Deflate(Wrapper::Zlib),
            _ if snappy::starts_a_block(head) => Self::Snappy,
            _ => Self::Plain,
        }
    }

    /// After an error, the reader goes on from the next point that it can decode, or ends.
    pub fn reader<'a>(
        self,
        stored: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Plain => Box::new(stored),
            Self::Deflate(wrapper) => Box::new(Inflate::new(stored, wrapper)),
            Self::Zstd => Box::new(Zstd(Some(zstd::Decoder::with_buffer(stored)?))),
            Self::Snappy => Box::new(snappy::Blocks::new(stored)),
        })
    }
}

fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x8f == 8
        && flags & 0x20 == 0
        && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

/// Ends at its first error, which the decoder would repeat forever.
struct Zstd<R>(Option<R>);

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.as_mut().map_or(Ok(0), |reader| reader.read(buffer));
        read.inspect_err(|_| self.0 = None).map_err(|error| {
            match error.downcast::<SourceFailure>() {
                Ok(failure) => io::Error::other(failure),
                Err(damage) => io::Error::other(format!(
                    "the zstd stream is damaged ({damage}) and the rest of it is lost"
                )),
            }
        })
    }
}
