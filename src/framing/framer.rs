//! Cuts one uncompressed stream into checked frames, a block at a time.

use std::io::{self, Read};

use super::block::{Block, Cursor, Damage, Frame, Segment};
use super::{Found, HEADER, OVERHEAD, checked_length, examine, salvage};
use crate::input::{SourceFailure, sniff};

/// Small enough that bytes are still in the core's cache when their checksum is taken.
const READ_SIZE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub max_record_bytes: usize,
    /// Go on after damage instead of stopping at it.
    pub salvage: bool,
}

/// When a block is full.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    pub bytes: usize,
    pub frames: usize,
}

enum Stream {
    Open,
    Ended,
    /// The decompressor failed after the bytes that we hold.
    Broken(String),
}

pub(crate) struct Framer {
    reader: Box<dyn Read + Send>,
    stream: Stream,
    rules: Rules,
    input: usize,
    /// Where the next frame should be.
    pub cursor: Cursor,
    /// Frames that start here or later are someone else's.
    pub end: u64,
    /// Bytes from the cursor on that were read into an earlier block.
    carried: Vec<u8>,
    /// Damage whose end is still being looked for.
    lost: Option<Damage>,
    /// Bytes summed in vain and then searched again, which must stay linear in the file.
    wasted: u64,
}

impl Framer {
    pub fn new(
        reader: Box<dyn Read + Send>,
        input: usize,
        cursor: Cursor,
        end: u64,
        rules: Rules,
    ) -> Self {
        Self {
            reader,
            stream: Stream::Open,
            rules,
            input,
            cursor,
            end,
            carried: Vec::new(),
            lost: None,
            wasted: 0,
        }
    }

    /// Moves forward to a known record without looking at what lies between.
    pub fn skip_to(&mut self, to: Cursor) -> io::Result<()> {
        let distance = to.offset.saturating_sub(self.cursor.offset);
        let held =
            self.carried.drain(..distance.min(self.carried.len() as u64) as usize).len() as u64;
        self.cursor = to;
        let mut left = distance - held;
        let mut scratch = vec![0; left.min(READ_SIZE as u64) as usize];
        while left > 0 {
            let size = left.min(scratch.len() as u64) as usize;
            // Damage back here belongs to whoever reads those records.
            match self
                .reader
                .read(&mut scratch[..size])
                .map_err(io::Error::downcast::<SourceFailure>)
            {
                Ok(0) => return Err(io::Error::other("the file has changed since it was indexed")),
                Ok(read) => left -= read as u64,
                Err(Ok(failure)) => return Err(failure.0),
                Err(Err(_)) => {}
            }
        }
        Ok(())
    }

    /// Moves to the first thing before `end` that looks like a header. Only a reader that arrives
    /// from the start of the file can tell whether it is one.
    pub fn guess_start(&mut self, block: &mut Block) -> io::Result<bool> {
        let base = block.filled;
        while self.cursor.offset < self.end && self.hold(block, base + HEADER)? {
            let found = salvage::next_header(block.from(base));
            let passed = found.unwrap_or(block.filled - base - (HEADER - 1));
            block.bytes.copy_within(base + passed..block.filled, base);
            block.filled -= passed;
            self.cursor.offset += passed as u64;
            if found.is_some() {
                self.carried = block.from(base).to_vec();
                block.filled = base;
                return Ok(self.cursor.offset < self.end);
            }
        }
        block.filled = base;
        Ok(false)
    }

    /// Adds frames to `block`. Returns true at the end, and false if the block filled up first.
    pub fn fill(&mut self, block: &mut Block, quota: Quota) -> io::Result<bool> {
        let mut at = block.filled;
        let carried = std::mem::take(&mut self.carried);
        block.room(carried.len())?.copy_from_slice(&carried);
        block.filled += carried.len();
        let mut segment = Segment { input: self.input, start: at, from: self.cursor, records: 0 };
        let finished = loop {
            // Stopping with more read ahead than behind would copy those bytes over and over.
            let full = at >= quota.bytes && block.filled - at <= at.max(READ_SIZE);
            if self.lost.is_none() && self.cursor.offset >= self.end {
                break Ok(true);
            } else if full || block.frames.len() >= quota.frames {
                break Ok(false);
            }
            let step = match self.lost {
                Some(_) => self.search(block, at),
                None => self.advance(block, at, segment.from.record, quota),
            };
            match step {
                Ok(Some(next)) => {
                    self.cursor.offset += (next - at) as u64;
                    at = next;
                }
                done => break done.map(|_| true),
            }
        };
        self.carried = block.from(at).to_vec();
        block.filled = at;
        segment.records = self.cursor.record - segment.from.record;
        block.segments.push(segment);
        finished
    }

    /// Takes the intact frames at `at`, or else deals with what is there. `None` is the end.
    fn advance(
        &mut self,
        block: &mut Block,
        at: usize,
        first_record: u64,
        quota: Quota,
    ) -> io::Result<Option<usize>> {
        let room = (self.end - self.cursor.offset).min(quota.bytes.saturating_sub(at).max(1) as u64)
            as usize;
        let bytes = &block.bytes[..block.filled];
        let (mut next, mut record) = (at, (self.cursor.record - first_record) as u32);
        let mut found = examine(&bytes[next..], self.rules.max_record_bytes);
        while let Found::Record(length) = found {
            block.frames.push(Frame { start: next, length: length as u32, record });
            next += length + OVERHEAD;
            record += 1;
            if next - at >= room || block.frames.len() >= quota.frames {
                break;
            }
            found = examine(&bytes[next..], self.rules.max_record_bytes);
        }
        self.cursor.record = first_record + u64::from(record);
        match found {
            _ if next > at => Ok(Some(next)),
            Found::Partial(size) if self.hold(block, at + size)? => Ok(Some(at)),
            Found::Partial(_) if at == block.filled && matches!(self.stream, Stream::Ended) => {
                Ok(None)
            }
            _ => self.damaged(block, at, found),
        }
    }

    #[cold]
    fn damaged(&mut self, block: &mut Block, at: usize, found: Found) -> io::Result<Option<usize>> {
        let cause = self.explain(block.from(at), found);
        let mut damage = Damage { input: self.input, at: self.cursor, bytes: 0, cause };
        if !self.rules.salvage {
            block.damage.push(damage);
            return Ok(None);
        }
        self.cursor.record += 1;
        match self.extent(block, at, found)? {
            Some(bytes) => {
                damage.bytes = bytes as u64;
                block.damage.push(damage);
                Ok(Some(at + bytes))
            }
            None => {
                self.lost = Some(damage);
                Ok(Some(if matches!(found, Found::Partial(_)) { block.filled } else { at + 1 }))
            }
        }
    }

    fn explain(&self, bytes: &[u8], found: Found) -> String {
        let is_first_header =
            self.cursor.offset == 0 && matches!(found, Found::BadHeader | Found::Partial(HEADER));
        if let Some(what) = is_first_header.then(|| sniff::describe(bytes)).flatten() {
            return format!("this is not a TFRecord file: it seems to be {what}");
        }
        let (held, limit) = (bytes.len(), self.rules.max_record_bytes);
        match (found, &self.stream) {
            (_, Stream::Broken(cause)) if is_first_header => format!("{cause}, or this is not a TFRecord file"),
            (Found::Partial(_), Stream::Broken(cause)) => cause.clone(),
            (Found::Partial(HEADER), _) => format!("the file is cut short: it ends {held} bytes into a record's 12-byte header"),
            (Found::Partial(size), _) => format!("the file is cut short: it ends {held} bytes into a record of {size}"),
            (Found::OverLimit(length), _) => format!("the record claims {length} bytes, past the limit of {limit} (max_record_bytes)"),
            (Found::BadPayload(_), _) => "the record's data does not match its checksum".into(),
            _ if is_first_header => "the first header does not match its checksum: the file is damaged, or is not a TFRecord file".into(),
            _ => "the record's length does not match its checksum".into(),
        }
    }

    /// The size of the damaged record at `at`, if it can be known without a search.
    fn extent(&mut self, block: &mut Block, at: usize, found: Found) -> io::Result<Option<usize>> {
        let length = match found {
            Found::Partial(_) => {
                return Ok(salvage::intact_tail(block.from(at)).filter(|&start| start > 0));
            }
            Found::BadPayload(length) => Some(length as u64),
            Found::BadHeader => block.from(at).first_chunk().and_then(salvage::repaired_length),
            _ => None,
        };
        let Some(length) = length.filter(|&length| length <= self.rules.max_record_bytes as u64)
        else {
            return Ok(None);
        };
        let size = length as usize + OVERHEAD;
        let lines_up = if self.hold(block, at + size + HEADER)? {
            block.from(at + size).first_chunk().and_then(checked_length).is_some()
        } else {
            at + size == block.filled
        };
        if !lines_up {
            self.wasted += length;
        }
        let over_budget = self.wasted > 4 * self.cursor.offset + (64 << 20) + length;
        Ok((lines_up || over_budget && at + size <= block.filled).then_some(size))
    }

    /// One step of the search for the end of the damage.
    fn search(&mut self, block: &mut Block, at: usize) -> io::Result<Option<usize>> {
        let (next, ended) = match salvage::next_header(block.from(at)) {
            Some(distance) => (at + distance, false),
            None if block.filled - at >= HEADER => return Ok(Some(block.filled - (HEADER - 1))),
            None if self.hold(block, at + HEADER)? => return Ok(Some(at)),
            None if matches!(self.stream, Stream::Broken(_)) => {
                self.stream = Stream::Open;
                return Ok(Some(block.filled));
            }
            None => (block.filled, true),
        };
        if let Some(mut damage) = self.lost.take() {
            damage.bytes = self.cursor.offset + (next - at) as u64 - damage.at.offset;
            block.damage.push(damage);
        }
        Ok((!ended || next > at).then_some(next))
    }

    /// Reads until the block holds `size` bytes. It grows with what arrives, never by a claim.
    fn hold(&mut self, block: &mut Block, size: usize) -> io::Result<bool> {
        while block.filled < size && matches!(self.stream, Stream::Open) {
            let ahead = (self.end.saturating_sub(self.cursor.offset))
                .clamp(HEADER as u64, READ_SIZE as u64) as usize;
            let wanted = (size - block.filled).min(block.filled.max(READ_SIZE)).max(ahead);
            // A buffer sized for a small file is used up before it is made to grow.
            let spare = block.bytes.len() - block.filled;
            match self.reader.read(block.room(if spare > 0 {
                wanted.min(spare)
            } else {
                wanted
            })?) {
                Ok(0) => self.stream = Stream::Ended,
                Ok(read) => block.filled += read,
                Err(error) => match error.downcast::<SourceFailure>() {
                    Ok(failure) => return Err(failure.0),
                    Err(error) => self.stream = Stream::Broken(error.to_string()),
                },
            }
        }
        Ok(block.filled >= size)
    }
}
