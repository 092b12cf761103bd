//! What the scanner collects for each key: its values, still in their wire form.
//!
//! ```text
//! records      0: [7, 300]     1: absent     2: [5]
//! copied       07 ac 02 05
//! cells        {row 0, end 2, size 3}  {row 2, end 3, size 4}
//! ```
//!
//! The invariant is that `end` and `size` are running totals, so a cell's values are those after
//! the cell before it. A long value is not copied: it is noted as borrowed, and counts in `size`.

use super::key_bytes::KeyBytes;
use super::record::{Record, part};
use crate::common::memory::{self, BufferWriter};
use crate::common::text;
use crate::spec::{Key, Kind};

/// Values at least this long are not copied until they go into their array.
const BORROWED_FROM: usize = 256;

/// One appearance of a feature, or one step of a feature list.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub row: u32,
    /// The number of values up to and including this cell's.
    pub end: u32,
    /// Their size in bytes.
    pub size: u32,
}

/// The fewest and the most values in a cell.
pub(crate) fn count_range(cells: &[Cell]) -> Option<(u32, u32)> {
    let first = cells.first()?.end;
    let counts = cells.iter().zip(&cells[1..]).map(|(before, cell)| cell.end - before.end);
    Some(counts.fold((first, first), |(least, most), count| (least.min(count), most.max(count))))
}

/// Bytes that were left in their record.
#[derive(Clone, Copy)]
struct Borrowed {
    /// Where among the copied bytes they belong.
    after: u32,
    record: u32,
    start: u32,
    length: u32,
}

/// The values of one feature that are of one kind.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Cells {
    pub cells: Vec<Cell>,
    /// Varints, floats or the contents of bytes values, end to end.
    copied: Vec<u8>,
    pub values: u32,
    borrowed_size: u32,
    may_have_empty_cells: bool,
    borrowed: Vec<Borrowed>,
    /// Where each bytes value ends that is not the last of its cell, and that cell's row.
    inner_ends: Vec<(u32, u32)>,
}

/// With two streams of writes for each feature, there are more than the processor follows by itself.
#[inline(always)]
fn prefetch_after<T>(written: &[T]) {
    memory::prefetch(written.as_ptr_range().end.cast::<u8>().wrapping_add(96));
}

impl Cells {
    /// Of the copied and the borrowed bytes together.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.copied.len() as u32 + self.borrowed_size
    }

    /// Appends the bytes of `count` values, which lie in the record from `start` to `end`.
    #[inline(always)]
    pub(super) fn add(&mut self, record: &Record, start: usize, end: usize, count: usize) {
        let length = end - start;
        // A copy of fixed size is a few instructions; one of the exact size is a call.
        match length {
            ..=64 => self.add_short::<64>(*part(record.window(start), 0), length),
            65..BORROWED_FROM => self.copied.extend_from_slice(&record.bytes[start..end]),
            _ => {
                let after = self.copied.len() as u32;
                self.borrowed.push(Borrowed {
                    after,
                    record: record.index,
                    start: start as u32,
                    length: length as u32,
                });
                self.borrowed_size += length as u32;
            }
        }
        self.values += count as u32;
    }

    /// Appends the first `length` bytes of `window`.
    #[inline(always)]
    pub(super) fn add_short<const N: usize>(&mut self, window: [u8; N], length: usize) {
        let kept = self.copied.len() + length;
        prefetch_after(&self.copied);
        self.copied.extend_from_slice(&window);
        self.copied.truncate(kept);
    }

    /// Adds a whole cell, unless something would have to grow: a call here would slow every caller.
    #[inline(always)]
    pub(super) fn try_add_cell(
        &mut self,
        row: u32,
        window: &[u8; 16],
        length: usize,
        count: u32,
    ) -> Option<()> {
        if self.cells.len() == self.cells.capacity()
            || self.copied.capacity() - self.copied.len() < 16
        {
            return None;
        }
        self.values += count;
        self.may_have_empty_cells |= count == 0;
        let cell = Cell { row, end: self.values, size: self.size() + length as u32 };
        prefetch_after(&self.cells);
        self.cells.push(cell);
        self.add_short(*window, length);
        Some(())
    }

    /// Comes between two bytes values of one cell.
    #[inline(always)]
    pub(super) fn separate(&mut self, row: u32) {
        self.inner_ends.push((self.size(), row));
    }

    #[inline(always)]
    pub(super) fn end_cell(&mut self, row: u32) {
        self.may_have_empty_cells |= self.cells.last().map_or(0, |cell| cell.end) == self.values;
        prefetch_after(&self.cells);
        self.cells.push(Cell { row, end: self.values, size: self.size() });
    }

    /// Drops the cells from `row` on and anything added after them, all of which came from `record`.
    fn forget(&mut self, row: u32, record: u32) {
        while self.cells.pop_if(|cell| cell.row >= row).is_some() {}
        while self.inner_ends.pop_if(|(_, own_row)| *own_row >= row).is_some() {}
        while let Some(piece) = self.borrowed.pop_if(|piece| piece.record == record) {
            self.borrowed_size -= piece.length;
        }
        let (values, size) = self.cells.last().map_or((0, 0), |cell| (cell.end, cell.size));
        self.copied.truncate((size - self.borrowed_size) as usize);
        self.values = values;
    }

    /// Makes room for somewhat more than `times` what is here, unless there nearly is.
    pub(super) fn expect_times(&mut self, times: usize) {
        fn expect<T>(items: &mut Vec<T>, times: usize) {
            if items.capacity() < items.len() * times * 3 / 4 {
                // Only a forecast, so it is capped and may fail.
                let _ = items.try_reserve_exact((items.len() * times * 9 / 8).min(16 << 20));
            }
        }
        expect(&mut self.cells, times);
        expect(&mut self.copied, times);
    }

    fn clear(&mut self) {
        self.cells.clear();
        self.copied.clear();
        self.inner_ends.clear();
        self.borrowed.clear();
        (self.values, self.borrowed_size, self.may_have_empty_cells) = (0, 0, false);
    }

    /// As [`count_range`], but at once for scalars.
    pub fn count_range(&self) -> Option<(u32, u32)> {
        match self.values as usize == self.cells.len() && !self.may_have_empty_cells {
            true => self.cells.first().map(|_| (1, 1)),
            false => count_range(&self.cells),
        }
    }

    /// Writes where each bytes value ends, plus `base`.
    pub fn value_ends(&self, base: u32, out: &mut BufferWriter<i32>) {
        if self.inner_ends.is_empty()
            && self.values as usize == self.cells.len()
            && !self.may_have_empty_cells
        {
            return out.extend(self.cells.iter().map(|cell| (base + cell.size) as i32));
        }
        let (mut start, mut inner_ends) = (0, self.inner_ends.iter());
        for cell in &self.cells {
            if let Some(others) = (cell.end - start).checked_sub(1) {
                out.extend(
                    inner_ends.by_ref().take(others as usize).map(|inner| (base + inner.0) as i32),
                );
                out.push((base + cell.size) as i32);
            }
            start = cell.end;
        }
    }

    /// The bytes of all values, in order, in as few pieces as they are stored in.
    pub fn pieces<'a>(&'a self, records: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
        let mut done = 0;
        let last = self.borrowed.last().map_or(0, |piece| piece.after as usize);
        let bytes_of = |piece: &Borrowed| {
            &records[piece.record as usize][piece.start as usize..][..piece.length as usize]
        };
        let pairs = self.borrowed.iter().enumerate().flat_map(move |(index, piece)| {
            // The pieces lie far apart, and may have left the cache since they were scanned.
            let upcoming = self.borrowed.get(index + 2).map_or(&[][..], bytes_of);
            upcoming.chunks(64).take(24).for_each(|line| memory::prefetch(line.as_ptr()));
            [
                &self.copied
                    [std::mem::replace(&mut done, piece.after as usize)..piece.after as usize],
                bytes_of(piece),
            ]
        });
        pairs.chain([&self.copied[last..]]).filter(|piece| !piece.is_empty())
    }

    /// Whether every bytes value is UTF-8, and unless `allows_nul`, free of NUL.
    pub fn is_text(&self, records: &[&[u8]], allows_nul: bool) -> bool {
        let (mut start, mut cells, mut inner_ends) = (0, &self.cells[..], &self.inner_ends[..]);
        self.pieces(records).all(|piece| {
            let (own_cells, own_inner_ends);
            let end = start + piece.len() as u32;
            (own_cells, cells) = cells.split_at(cells.partition_point(|cell| cell.size <= end));
            (own_inner_ends, inner_ends) =
                inner_ends.split_at(inner_ends.partition_point(|inner| inner.0 <= end));
            let borders = own_cells
                .iter()
                .map(|cell| cell.size)
                .chain(own_inner_ends.iter().map(|inner| inner.0));
            let borders = borders.map(|border| (border - start) as usize);
            let is_text = (allows_nul || text::has_no_nul(piece)) && text::is_utf8(piece, borders);
            start = end;
            is_text
        })
    }
}

/// Everything collected under one key.
#[repr(C)]
pub(crate) struct Slot {
    /// By [`Kind`]. In a feature list, a cell's row is its step, counted over all records.
    pub kinds: [Cells; 3],
    pub(super) key_bytes: KeyBytes<Box<[u8]>>,
    /// One more than the last record that had this key.
    pub(super) last_record_plus_one: u32,
    /// The first record in which it had no kind.
    pub(super) kindless_from: Option<u32>,
    /// For a feature list: a cell for each record, whose values are the steps.
    pub lists: Vec<Cell>,
    pub key: Key,
    _padding: [u8; 64],
}

// An odd number of cache lines, or all slots would compete for a few of the cache's sets.
#[cfg(target_pointer_width = "64")]
const _: () = assert!(size_of::<Slot>() % 128 == 64);

impl Slot {
    pub(super) fn new(key: Key, key_bytes: KeyBytes<Box<[u8]>>) -> Self {
        let kinds = Default::default();
        Self {
            _padding: [0; _],
            kinds,
            key_bytes,
            last_record_plus_one: 0,
            kindless_from: None,
            lists: Vec::new(),
            key,
        }
    }

    #[inline(always)]
    pub(super) fn of(&mut self, kind: Kind) -> &mut Cells {
        &mut self.kinds[kind as usize]
    }

    /// Whether any of the scanned records may have this key.
    pub fn is_used(&self) -> bool {
        self.last_record_plus_one > 0
    }

    pub fn steps(&self) -> u32 {
        self.lists.last().map_or(0, |list| list.end)
    }

    pub(super) fn end_list(&mut self, record: u32, end: u32) {
        self.lists.push(Cell { row: record, end, size: 0 });
    }

    /// The record that a cell belongs to.
    pub fn record_of(&self, cell: &Cell) -> u32 {
        if self.key.is_list {
            self.lists[self.lists.partition_point(|list| list.end <= cell.row)].row
        } else {
            cell.row
        }
    }

    /// The first record that has this key, if any has.
    pub fn first_record(&self) -> Option<u32> {
        let firsts = self.kinds.iter().filter_map(|kind| Some(self.record_of(kind.cells.first()?)));
        firsts.chain(self.lists.first().map(|list| list.row)).chain(self.kindless_from).min()
    }

    /// Undoes whatever the latest record has added.
    pub(super) fn forget(&mut self, record: u32) {
        self.lists.pop_if(|list| list.row == record);
        let row = if self.key.is_list { self.steps() } else { record };
        self.kinds.iter_mut().for_each(|cells| cells.forget(row, record));
        self.kindless_from.take_if(|first| *first == record);
    }

    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.last_record_plus_one) > 0 {
            self.kinds.iter_mut().for_each(Cells::clear);
            self.lists.clear();
            self.kindless_from = None;
        }
    }
}
