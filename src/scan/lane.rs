//! Divides the inputs into lanes: stretches that one thread at a time turns into blocks.
//!
//! Small files share a lane. A large plain file gets one for each range of bytes; all but the
//! first must guess where their first record starts, and `Scan` checks each guess against the end
//! of the lane before. A compressed file is read whole by its first lane.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::framing::block::{Block, Cursor};
use crate::framing::framer::{Framer, Quota, Rules};
use crate::input::compression::Compression;
use crate::input::{Input, SourceFailure, Span, StoredBytes};

/// What every lane of a scan needs.
pub(super) struct Files {
    pub inputs: Arc<[Input]>,
    pub rules: Rules,
    pub block_bytes: usize,
    pub bytes_read: Arc<AtomicU64>,
    pub compression: Arc<[OnceLock<Compression>]>,
}

#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub input: usize,
    pub start: Cursor,
    /// Where it ends if the file is plain.
    pub range_end: u64,
    /// Where it ends if the file is compressed.
    span_end: u64,
    pub is_guess: bool,
}

pub(super) struct Lane {
    pieces: VecDeque<Piece>,
    /// The framer, its input, and whether that is compressed.
    open: Option<(Framer, usize, bool)>,
    is_mid_piece: bool,
    frames_left: u64,
}

/// One block of a lane, and what `Scan` needs to fit it to the others.
pub(super) struct Reading {
    pub block: Block,
    /// A failure to read, which comes after the block's records.
    pub failure: Option<Error>,
    pub guess: Option<Guess>,
    pub exit: Option<Cursor>,
    pub is_last: bool,
}

pub(super) struct Guess {
    pub piece: Piece,
    pub first_header: Option<u64>,
}

/// The stored bytes that reading `input` will take, or about that.
pub(super) fn weight(input: &Input) -> u64 {
    let size = |span: &Span| span.end.min(input.size).saturating_sub(span.start).max(1);
    input.spans.as_ref().map_or(input.size, |spans| spans.iter().map(size).sum())
}

pub(super) type Lanes = Box<dyn Iterator<Item = Lane> + Send>;

pub(super) fn plan(files: &Files, limit: Option<u64>) -> Lanes {
    let range = files.block_bytes as u64;
    let mut groups: Vec<Lanes> = Vec::new();
    let (mut shared, mut shared_bytes) = (Vec::new(), 0);
    for (index, input) in files.inputs.iter().enumerate() {
        let spans = input.spans.as_deref().unwrap_or(&[Span::WHOLE]);
        let is_split = limit.is_none() && spans.len() == 1 && weight(input) > range + range / 4;
        let stands_alone =
            limit.is_none() && (is_split || input.source.is_remote() || shared_bytes >= range);
        if stands_alone && !shared.is_empty() {
            groups.push(Box::new(iter::once(Lane::new(std::mem::take(&mut shared), None))));
            shared_bytes = 0;
        }
        let mut pieces = spans.iter().map(|span| Piece {
            input: index,
            start: Cursor { offset: span.start, record: span.first_record },
            range_end: span.end,
            span_end: span.end,
            is_guess: false,
        });
        if is_split {
            groups.extend(pieces.next().map(|whole| split(files, whole)));
        } else {
            shared.extend(pieces);
            // Opening a file costs about as much as reading this much of it.
            shared_bytes += weight(input) + 4096;
        }
    }
    if !shared.is_empty() {
        groups.push(Box::new(iter::once(Lane::new(shared, limit))));
    }
    Box::new(groups.into_iter().flatten())
}

/// Made as they are needed, since terabytes have millions, and only until the file proves compressed.
fn split(files: &Files, whole: Piece) -> Lanes {
    let size = weight(&files.inputs[whole.input]);
    let (count, compression) = (size.div_ceil(files.block_bytes as u64), files.compression.clone());
    let border = move |part| {
        whole.start.offset + (u128::from(size) * u128::from(part) / u128::from(count)) as u64
    };
    let may_be_plain = move |part: &u64| {
        *part == 0
            || compression[whole.input].get().is_none_or(|known| *known == Compression::Plain)
    };
    Box::new((0..count).take_while(may_be_plain).map(move |part| {
        let start =
            if part == 0 { whole.start } else { Cursor { offset: border(part), record: 0 } };
        let range_end = if part + 1 == count { whole.range_end } else { border(part + 1) };
        Lane::new(vec![Piece { start, range_end, is_guess: part > 0, ..whole }], None)
    }))
}

impl Lane {
    pub fn new(pieces: Vec<Piece>, limit: Option<u64>) -> Self {
        Self {
            pieces: pieces.into(),
            open: None,
            is_mid_piece: false,
            frames_left: limit.unwrap_or(u64::MAX),
        }
    }

    pub fn read(&mut self, files: &Files, buffer: Vec<u8>) -> Reading {
        let mut reading = Reading {
            block: Block::with_buffer(buffer),
            failure: None,
            guess: None,
            exit: None,
            is_last: true,
        };
        if let Err(error) = self.fill(files, &mut reading) {
            reading.failure = Some(error);
            self.frames_left = 0;
        }
        self.frames_left = self.frames_left.saturating_sub(reading.block.frames.len() as u64);
        let is_stopped = !files.rules.salvage && !reading.block.damage.is_empty();
        reading.is_last = self.pieces.is_empty()
            || self.frames_left == 0
            || is_stopped
            || reading.guess.is_some();
        reading
    }

    fn fill(&mut self, files: &Files, reading: &mut Reading) -> Result<()> {
        let frames = self.frames_left.min(u32::MAX.into()) as usize;
        while let Some(&piece) = self.pieces.front().filter(|_| frames > 0) {
            let path = &files.inputs[piece.input].name;
            let finished =
                self.fill_from(piece, files, frames, reading).map_err(|source| Error::Io {
                    path: path.clone(),
                    source: source
                        .downcast::<SourceFailure>()
                        .map_or_else(|other| other, |failure| failure.0),
                })?;
            self.is_mid_piece = !finished;
            if !finished {
                break;
            }
            self.pieces.pop_front();
            if !files.rules.salvage && !reading.block.damage.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn fill_from(
        &mut self,
        piece: Piece,
        files: &Files,
        frames: usize,
        reading: &mut Reading,
    ) -> io::Result<bool> {
        if piece.is_guess {
            if files.compression_of(piece.input)? != Compression::Plain {
                return Ok(true);
            }
            reading.guess = Some(Guess { piece, first_header: None });
        }
        let (framer, _, is_compressed) = match self.open.take() {
            Some(open) if self.is_mid_piece => self.open.insert(open),
            // A compressed file cannot be entered midway, so its later spans go on from here.
            Some((mut framer, input, true)) if input == piece.input => {
                framer.skip_to(piece.start)?;
                framer.end = piece.span_end;
                self.open.insert((framer, input, true))
            }
            _ => self.open.insert(files.open(piece)?),
        };
        if piece.is_guess && !framer.guess_start(&mut reading.block)? {
            return Ok(true);
        }
        let first_header = framer.cursor.offset;
        // A lane of plain bytes was planned to make one block, give or take a record.
        let bytes =
            if *is_compressed { files.block_bytes } else { files.block_bytes.saturating_mul(2) };
        let finished = framer.fill(&mut reading.block, Quota { bytes, frames })?;
        reading.exit = Some(framer.cursor);
        if let Some(guess) = reading.guess.as_mut().filter(|_| finished) {
            guess.first_header = Some(first_header);
        }
        Ok(finished)
    }
}

impl Files {
    fn compression_of(&self, index: usize) -> io::Result<Compression> {
        if let Some(known) = self.compression[index].get() {
            return Ok(*known);
        }
        let mut head = [0; 16];
        let head = &mut head[..self.inputs[index].size.min(16) as usize];
        StoredBytes::open(&self.inputs[index], 0, 16, Arc::default())?.read_exact(head)?;
        Ok(*self.compression[index].get_or_init(|| Compression::detect(head)))
    }

    fn open(&self, piece: Piece) -> io::Result<(Framer, usize, bool)> {
        let input = &self.inputs[piece.input];
        let from_start =
            piece.start.offset == 0 || self.compression_of(piece.input)? != Compression::Plain;
        let position = if from_start { 0 } else { piece.start.offset };
        // The margin usually holds the rest of the last record, which saves a round trip.
        let end = piece.range_end.saturating_add(self.block_bytes as u64 / 32).min(input.size);
        let expected = end.saturating_sub(position);
        let stored = StoredBytes::open(input, position, expected, self.bytes_read.clone())?;
        let mut stored = BufReader::with_capacity(expected.clamp(16, 64 << 10) as usize, stored);
        let compression = match stored.fill_buf()? {
            head if position == 0 && head.len() as u64 >= input.size.min(16) => {
                *self.compression[piece.input].get_or_init(|| Compression::detect(head))
            }
            _ => self.compression_of(piece.input)?,
        };
        if compression == Compression::Plain {
            let framer = Framer::new(
                Box::new(stored),
                piece.input,
                piece.start,
                piece.range_end,
                self.rules,
            );
            return Ok((framer, piece.input, false));
        }
        let mut framer = Framer::new(
            compression.reader(stored)?,
            piece.input,
            Cursor::default(),
            piece.span_end,
            self.rules,
        );
        framer.skip_to(piece.start)?;
        Ok((framer, piece.input, true))
    }
}

impl Piece {
    pub fn starting_at(self, start: Cursor) -> Self {
        Self { start, is_guess: false, ..self }
    }
}
