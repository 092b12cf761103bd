//! Gzip and zlib, strictly. flate2's own readers drop the bytes that they decoded just before an
//! error, and ignore whatever follows a zlib stream.

use std::io::{self, BufRead, Read};

use flate2::{Decompress, FlushDecompress, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    Gzip,
    Zlib,
}

enum State {
    BetweenStreams,
    Inside(Decompress),
    /// The error waits until the bytes before it have been delivered.
    Failing(String),
    Lost,
}

/// Reads any number of streams, one after another.
pub(crate) struct Inflate<R> {
    stored: R,
    wrapper: Wrapper,
    state: State,
}

impl<R: BufRead> Inflate<R> {
    pub fn new(stored: R, wrapper: Wrapper) -> Self {
        Self { stored, wrapper, state: State::BetweenStreams }
    }
}

impl<R: BufRead> Read for Inflate<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = match self.wrapper {
            Wrapper::Gzip => "gzip",
            Wrapper::Zlib => "zlib",
        };
        while !buffer.is_empty() {
            let input = self.stored.fill_buf()?;
            match &mut self.state {
                State::Failing(cause) => {
                    let error = io::Error::other(std::mem::take(cause));
                    self.state = State::Lost;
                    return Err(error);
                }
                State::BetweenStreams | State::Lost if input.is_empty() => break,
                State::Lost if self.wrapper == Wrapper::Zlib => break,
                State::Lost => {
                    let member = memchr::memmem::find(input, &[0x1f, 0x8b, 8]);
                    let passed = member.unwrap_or(input.len());
                    self.stored.consume(passed);
                    if member.is_some() {
                        self.state = State::BetweenStreams;
                    }
                }
                State::BetweenStreams => {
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
                        Ok(_) => {
                            self.state = State::Failing(format!("the {name} stream is cut short"))
                        }
                        Err(error) => {
                            // A cut member runs on into the next, so the search goes over these bytes again.
                            used = input.len().min(1);
                            let detail = error.message().unwrap_or("invalid data");
                            let rest = if self.wrapper == Wrapper::Zlib {
                                "the rest of it is lost"
                            } else {
                                "the rest of this member is lost"
                            };
                            self.state = State::Failing(format!(
                                "the {name} stream is damaged ({detail}) and {rest}"
                            ));
                        }
                    }
                    self.stored.consume(used);
                    if written > 0 {
                        return Ok(written);
                    }
                }
            }
        }
        Ok(0)
    }
}
