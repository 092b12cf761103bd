//! Gzip and zlib, strictly. flate2's own readers drop the bytes that they decoded just before an
//! error, and ignore whatever follows a zlib stream.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::cut_short;

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
/// A member that is cut short takes the next for more of itself, and fails some way into it.
const LOOK_BACK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    Gzip,
    Zlib,
}

enum State {
    BetweenStreams,
    Inside(Decompress),
    /// The error waits until the bytes before it have been delivered.
    Failing(io::Error),
    /// After damage, with this many bytes of the next member's magic number found.
    Searching(usize),
}

/// Stored bytes, of which the latest can be read a second time.
struct Rewindable<R> {
    stored: R,
    /// Comes before the rest of `stored`.
    again: VecDeque<u8>,
    /// The latest bytes of the current stream, if they are kept.
    used: Option<VecDeque<u8>>,
    /// How many more bytes may be read again. It keeps the work linear in the file.
    credit: usize,
}

impl<R: BufRead> Rewindable<R> {
    fn available(&mut self) -> io::Result<&[u8]> {
        if self.again.is_empty() { self.stored.fill_buf() } else { self.again.fill_buf() }
    }

    fn consume(&mut self, count: usize) -> io::Result<()> {
        if let Some(mut used) = self.used.take() {
            used.extend(&self.available()?[..count]);
            used.drain(..used.len().saturating_sub(LOOK_BACK));
            self.used = Some(used);
        }
        if self.again.is_empty() {
            self.stored.consume(count);
            self.credit = self.credit.saturating_add(4 * count);
        } else {
            self.again.consume(count);
        }
        Ok(())
    }

    fn put_back(&mut self, bytes: impl DoubleEndedIterator<Item = u8>) {
        bytes.rev().for_each(|byte| self.again.push_front(byte));
    }

    fn start_stream(&mut self) {
        self.used.iter_mut().for_each(VecDeque::clear);
    }

    /// Goes back to just after the start of the current stream, or as near to it as is kept.
    fn rewind(&mut self) {
        let used = self.used.as_mut().map(std::mem::take).unwrap_or_default();
        if let Some(credit) = self.credit.checked_sub(used.len()) {
            self.credit = credit;
            self.put_back(used.into_iter().skip(1));
        }
    }
}

/// Reads any number of streams, one after another.
pub(super) struct Inflate<R> {
    input: Rewindable<R>,
    wrapper: Wrapper,
    state: State,
}

impl<R: BufRead> Inflate<R> {
    pub fn new(stored: R, wrapper: Wrapper, looks_back: bool) -> Self {
        let used = (looks_back && wrapper == Wrapper::Gzip).then(VecDeque::new);
        let input = Rewindable { stored, again: VecDeque::new(), used, credit: 16 * LOOK_BACK };
        Self { input, wrapper, state: State::BetweenStreams }
    }
}

impl Wrapper {
    fn name(self) -> &'static str {
        if self == Self::Gzip { "gzip" } else { "zlib" }
    }

    fn damaged(self, error: &flate2::DecompressError) -> io::Error {
        let (name, detail) = (self.name(), error.message().unwrap_or("invalid data"));
        let part = if self == Self::Gzip { "this member" } else { "it" };
        io::Error::other(format!(
            "the {name} stream is damaged ({detail}) and the rest of {part} is lost"
        ))
    }
}

impl<R: BufRead> Read for Inflate<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let input = self.input.available()?;
            match &mut self.state {
                State::Failing(error) => {
                    let error = std::mem::replace(error, io::ErrorKind::Other.into());
                    self.state = State::Searching(0);
                    self.input.rewind();
                    return Err(error);
                }
                State::BetweenStreams | State::Searching(_) if input.is_empty() => break,
                State::Searching(_) if self.wrapper == Wrapper::Zlib => break,
                // The magic number may lie across two reads, so it is matched a byte at a time.
                State::Searching(0) => {
                    let found = memchr::memchr(GZIP_MAGIC[0], input);
                    let passed = found.map_or(input.len(), |at| at + 1);
                    self.state = State::Searching(found.is_some().into());
                    self.input.consume(passed)?;
                }
                State::Searching(matched) if input[0] != GZIP_MAGIC[*matched] => *matched = 0,
                State::Searching(matched @ 1) => {
                    *matched = 2;
                    self.input.consume(1)?;
                }
                State::Searching(_) => {
                    self.input.put_back(GZIP_MAGIC[..2].iter().copied());
                    self.state = State::BetweenStreams;
                }
                State::BetweenStreams => {
                    self.input.start_stream();
                    self.state = State::Inside(match self.wrapper {
                        Wrapper::Gzip => Decompress::new_gzip(15),
                        Wrapper::Zlib => Decompress::new(true),
                    });
                }
                State::Inside(stream) => {
                    let before = (stream.total_in(), stream.total_out());
                    let status = stream.decompress(input, buffer, FlushDecompress::None);
                    let mut used = (stream.total_in() - before.0) as usize;
                    let written = (stream.total_out() - before.1) as usize;
                    match status {
                        Ok(Status::StreamEnd) => self.state = State::BetweenStreams,
                        Ok(_) if used + written > 0 => {}
                        Ok(_) => self.state = State::Failing(cut_short(self.wrapper.name())),
                        Err(error) => {
                            // At least one byte is passed, or the search would find this member again.
                            used = used.max(input.len().min(1));
                            self.state = State::Failing(self.wrapper.damaged(&error));
                        }
                    }
                    self.input.consume(used)?;
                    if written > 0 {
                        return Ok(written);
                    }
                }
            }
        }
        Ok(0)
    }
}
