//! What the scanner collects for each feature: its values, still in their wire form.

use super::{Key, Kind, text};

/// Values at least this long are not copied until they are frozen.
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

/// The record that is being scanned.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub index: u32,
    pub bytes: &'a [u8],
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
    /// The size of the copied and the borrowed bytes together.
    pub size: u32,
    /// For bytes: `size` after each value.
    pub value_ends: Vec<u32>,
    borrowed: Vec<Borrowed>,
}

impl Cells {
    #[inline(always)]
    pub(super) fn add(&mut self, record: Record, start: usize, end: usize) {
        let length = end - start;
        match record.bytes[start..].first_chunk::<16>() {
            // A copy of fixed size is two instructions; one of the exact size is a call.
            Some(window) if length <= 16 => {
                let kept = self.copied.len() + length;
                self.copied.extend_from_slice(window);
                self.copied.truncate(kept);
            }
            _ if length < BORROWED_FROM => self.copied.extend_from_slice(&record.bytes[start..end]),
            _ => self.borrowed.push(Borrowed {
                after: self.copied.len() as u32,
                record: record.index,
                start: start as u32,
                length: length as u32,
            }),
        }
        self.size += length as u32;
    }

    pub(super) fn add_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let before = self.copied.len();
        write(&mut self.copied);
        self.size += (self.copied.len() - before) as u32;
    }

    #[inline(always)]
    pub(super) fn end_bytes_value(&mut self) {
        self.value_ends.push(self.size);
        self.values += 1;
    }

    #[inline(always)]
    pub(super) fn end_cell(&mut self, row: u32) {
        self.cells.push(Cell { row, end: self.values, size: self.size });
    }

    /// Drops the cells from `row` on and anything added after them, all of which came from `record`.
    fn forget(&mut self, row: u32, record: u32) {
        while self.cells.pop_if(|cell| cell.row >= row).is_some() {}
        let (values, size) = self.cells.last().map_or((0, 0), |cell| (cell.end, cell.size));
        while let Some(piece) = self.borrowed.pop_if(|piece| piece.record == record) {
            self.size -= piece.length;
        }
        self.copied.truncate(self.copied.len() - (self.size - size) as usize);
        self.value_ends.truncate(values as usize);
        (self.values, self.size) = (values, size);
    }

    fn clear(&mut self) {
        self.cells.clear();
        self.copied.clear();
        self.value_ends.clear();
        self.borrowed.clear();
        (self.values, self.size) = (0, 0);
    }

    /// The bytes of all values, in order, in as few pieces as they are stored in.
    pub fn pieces<'a>(&'a self, records: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
        let mut done = 0;
        let last = self.borrowed.last().map_or(0, |piece| piece.after as usize);
        let pairs = self.borrowed.iter().flat_map(move |piece| {
            let copied = &self.copied
                [std::mem::replace(&mut done, piece.after as usize)..piece.after as usize];
            [
                copied,
                &records[piece.record as usize][piece.start as usize..][..piece.length as usize],
            ]
        });
        pairs.chain([&self.copied[last..]]).filter(|piece| !piece.is_empty())
    }

    /// Whether every bytes value is UTF-8 without NUL.
    pub fn is_text(&self, records: &[&[u8]]) -> bool {
        let (mut start, mut ends) = (0, &self.value_ends[..]);
        self.pieces(records).all(|piece| {
            let inside;
            (inside, ends) =
                ends.split_at(ends.partition_point(|&end| end as usize <= start + piece.len()));
            let is_text = text::is_text(piece, inside.iter().map(|&end| end as usize - start));
            start += piece.len();
            is_text
        })
    }
}

/// Everything collected under one key.
#[repr(C)]
pub(crate) struct Slot {
    /// By [`Kind`]. In a feature list, a cell's row is its step, counted over all records.
    pub kinds: [Cells; 3],
    /// One more than the last record that had this key.
    pub(super) stamp: u32,
    /// The first record in which it had no kind.
    pub(super) kindless_from: Option<u32>,
    /// For a feature list: a cell for each record, whose values are the steps.
    pub lists: Vec<Cell>,
    pub key: Key,
}

impl Slot {
    pub(super) fn new(key: Key) -> Self {
        Self { kinds: Default::default(), stamp: 0, kindless_from: None, lists: Vec::new(), key }
    }

    #[inline(always)]
    pub(super) fn of(&mut self, kind: Kind) -> &mut Cells {
        &mut self.kinds[kind as usize]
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
        if std::mem::take(&mut self.stamp) > 0 {
            self.kinds.iter_mut().for_each(Cells::clear);
            self.lists.clear();
            self.kindless_from = None;
        }
    }
}
