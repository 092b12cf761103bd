//! The record that is being scanned, seen through windows of 64 bytes.
//!
//! ```text
//! bytes   | ................................ last 64 bytes |
//! tail                                     | last 64 bytes | 64 bytes that mean nothing |
//! ```
//!
//! The invariant is that a whole window can be read at any position of the record. Near the end it
//! comes from `tail`, a padded copy, so no read needs to know how much of the record is left.

use crate::common::error::FaultResult;
use crate::common::memory;

/// Enough for an entry with a key of up to 32 bytes and a short value.
const WINDOW: usize = 64;

/// Bytes from some point of a record on. Those past the record's end mean nothing.
type Window = [u8; WINDOW];

pub(super) struct Record<'a> {
    pub index: u32,
    pub bytes: &'a [u8],
    /// The last bytes, ending in the middle.
    tail: [u8; 2 * WINDOW],
}

/// Visits each record in turn, while those after it are got ready.
#[inline(always)]
pub(super) fn for_each(
    records: &[&[u8]],
    mut visit: impl FnMut(&Record) -> FaultResult<()>,
) -> FaultResult<()> {
    let [mut record, mut next] = [&mut Record::empty(), &mut Record::empty()];
    next.set(0, records.first().copied().unwrap_or_default());
    for index in 1..=records.len() {
        // One ahead, since bytes that have only just been copied are slow to read.
        std::mem::swap(&mut record, &mut next);
        next.set(index, records.get(index).copied().unwrap_or_default());
        records.get(index + 5).inspect(|upcoming| prefetch(upcoming));
        visit(record)?;
    }
    Ok(())
}

/// Records that were given in memory are seldom in the cache. Of a long one, little is scanned.
#[inline(always)]
fn prefetch(record: &[u8]) {
    let scanned = if record.len() <= 2048 { record } else { &record[..256] };
    scanned.chunks(64).for_each(|line| memory::prefetch(line.as_ptr()));
    for back in [1, 64] {
        memory::prefetch(record.as_ptr_range().end.wrapping_sub(back));
    }
}

impl<'a> Record<'a> {
    fn empty() -> Self {
        Self { index: 0, bytes: &[], tail: [0; _] }
    }

    #[inline(always)]
    fn set(&mut self, index: usize, bytes: &'a [u8]) {
        (self.index, self.bytes) = (index as u32, bytes);
        match bytes.last_chunk::<WINDOW>() {
            Some(last) => self.tail[..WINDOW].copy_from_slice(last),
            None => self.tail[WINDOW - bytes.len()..WINDOW].copy_from_slice(bytes),
        }
    }

    /// With a fixed size, the compiler can see that words read from it are within bounds.
    #[inline(always)]
    pub fn window(&self, at: usize) -> &Window {
        let rest = &self.bytes[at..];
        rest.first_chunk().unwrap_or_else(|| part(&self.tail, WINDOW - rest.len()))
    }

    /// Gives `step` the window at `at`, and moves on by what it returns, until that is `None` or
    /// `end` is reached or passed. Returns where it stopped.
    #[inline(always)]
    pub fn walk(
        &self,
        mut at: usize,
        end: usize,
        mut step: impl FnMut(&Window) -> Option<usize>,
    ) -> usize {
        while at < end {
            let rest = &self.bytes[at..];
            let rest = if rest.len() >= WINDOW { rest } else { &self.tail[WINDOW - rest.len()..] };
            let mut rest = &rest[..rest.len().min(end - at + WINDOW - 1)];
            let last = at + rest.len();
            while let Some(window) = rest.first_chunk() {
                let Some(size) = step(window) else { return last - rest.len() };
                rest = &rest[size..];
            }
            at = last - rest.len();
        }
        at
    }
}

/// The `N` bytes at `at`, which must be there.
#[inline(always)]
pub(super) fn part<const N: usize>(bytes: &[u8], at: usize) -> &[u8; N] {
    &bytes[at..at + N].as_chunks().0[0]
}
