//! The fast path: reads records in the layout that writers emit, without building messages.
//!
//! It never reports an error. At anything that it does not recognise it returns `None`, and
//! `fallback` has prost decide what the record means.

use super::cells::{Cells, Record, Slot};
use super::keys::{KeyTable, Probe};
use super::wire::{self, FIELD_1, FIELD_2, field_at};
use super::{Key, Kind, names, varint};
use crate::error::{Fault, Faulty};

/// Which features a scanner collects.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// These get the first slots, in this order.
    pub keys: Vec<Key>,
    /// Collect any others too, up to this many in all.
    pub discover_up_to: Option<usize>,
    /// Refuse records with fields that Examples do not have.
    pub is_strict: bool,
}

pub(crate) struct Scanner {
    pub slots: Vec<Slot>,
    /// For features, and for feature lists.
    tables: [KeyTable; 2],
    discover_up_to: Option<usize>,
    pub(super) is_strict: bool,
    pub(super) reads_lists: bool,
}

/// There are more distinct keys than the selection allows.
pub(crate) struct TooManyKeys(pub usize);

impl From<TooManyKeys> for String {
    fn from(TooManyKeys(limit): TooManyKeys) -> Self {
        format!(
            "there are more than {limit} distinct features; choose some with columns=, or raise max_features"
        )
    }
}

impl Scanner {
    pub fn new(selection: &Selection) -> Self {
        let Selection { ref keys, discover_up_to, is_strict } = *selection;
        let reads_lists =
            is_strict || discover_up_to.is_some() || keys.iter().any(|key| key.is_list);
        let mut scanner = Self {
            slots: Vec::new(),
            tables: Default::default(),
            discover_up_to,
            is_strict,
            reads_lists,
        };
        for key in keys {
            scanner.add_slot(&names::key_of(&key.name), key.clone());
        }
        scanner
    }

    /// Replaces what was collected with the contents of `records`.
    pub fn scan(&mut self, records: &[&[u8]]) -> Faulty<()> {
        self.slots.iter_mut().for_each(Slot::clear);
        // This keeps every count in a slot within 32 bits.
        if records.iter().map(|record| record.len() + 1).sum::<usize>() > 1 << 31 {
            return Err(Fault::too_large());
        }
        for (index, &bytes) in records.iter().enumerate() {
            let record = Record { index: index as u32, bytes };
            if self.record(record).is_none() {
                self.decode_with_prost(record)?;
            }
        }
        Ok(())
    }

    fn add_slot(&mut self, spelling: &[u8], key: Key) -> usize {
        self.tables[usize::from(key.is_list)].insert(spelling, self.slots.len());
        self.slots.push(Slot::new(key));
        self.slots.len() - 1
    }

    /// The slot of the key in the first `length` bytes of `window`, if that feature is wanted.
    #[inline(always)]
    pub(super) fn slot(
        &mut self,
        window: &[u8],
        length: usize,
        is_list: bool,
    ) -> Result<Option<&mut Slot>, TooManyKeys> {
        let index = match (
            self.tables[usize::from(is_list)].find(&Probe::new(window, length)),
            self.discover_up_to,
        ) {
            (Some(index), _) => index,
            (None, None) => return Ok(None),
            (None, Some(limit)) => self.discover(&window[..length], is_list, limit)?,
        };
        Ok(Some(&mut self.slots[index]))
    }

    #[cold]
    fn discover(
        &mut self,
        spelling: &[u8],
        is_list: bool,
        limit: usize,
    ) -> Result<usize, TooManyKeys> {
        if self.slots.len() >= limit {
            return Err(TooManyKeys(limit));
        }
        Ok(self.add_slot(spelling, Key::new(&names::name_of(spelling), is_list)))
    }

    #[inline(always)]
    fn record(&mut self, record: Record) -> Option<()> {
        let mut at = 0;
        while at < record.bytes.len() {
            let (tag, start, end) =
                field_at(record.bytes, at).filter(|field| field.2 <= record.bytes.len())?;
            match tag {
                FIELD_1 => self.entries::<false>(record, start, end)?,
                FIELD_2 if self.reads_lists => self.entries::<true>(record, start, end)?,
                FIELD_2 => {}
                _ => return None,
            }
            at = end;
        }
        Some(())
    }

    #[inline(always)]
    fn entries<const IS_LIST: bool>(
        &mut self,
        record: Record,
        mut at: usize,
        end: usize,
    ) -> Option<()> {
        let bytes = record.bytes;
        while at < end {
            let (FIELD_1, entry, entry_end) = field_at(bytes, at)? else { return None };
            let (FIELD_1, key, key_end) = field_at(bytes, entry)? else { return None };
            let (FIELD_2, value, value_end) = field_at(bytes, key_end)? else { return None };
            if value_end != entry_end || entry_end > end {
                return None;
            }
            at = entry_end;
            let Some(slot) = self.slot(&bytes[key..], key_end - key, IS_LIST).ok()? else {
                continue;
            };
            if std::mem::replace(&mut slot.stamp, record.index + 1) == record.index + 1 {
                return None;
            }
            if IS_LIST {
                steps(slot, record, value, value_end)?;
            } else if value < value_end {
                feature(slot, record.index, record, value, value_end)?;
            } else {
                slot.kindless_from.get_or_insert(record.index);
            }
        }
        Some(())
    }
}

#[inline(never)]
fn steps(slot: &mut Slot, record: Record, mut at: usize, end: usize) -> Option<()> {
    let mut step = slot.steps();
    while at < end {
        let (FIELD_1, start, step_end) =
            field_at(record.bytes, at).filter(|field| field.2 <= end)?
        else {
            return None;
        };
        if start < step_end {
            feature(slot, step, record, start, step_end)?;
        }
        step += 1;
        at = step_end;
    }
    slot.end_list(record.index, step);
    Some(())
}

#[inline(always)]
fn feature(slot: &mut Slot, row: u32, record: Record, at: usize, end: usize) -> Option<()> {
    let (tag, list, list_end) = field_at(record.bytes, at)?;
    let kind = match tag {
        0x0a => Kind::Bytes,
        0x12 => Kind::Float,
        0x1a => Kind::Int64,
        _ => return None,
    };
    if list_end != end {
        return None;
    }
    let cells = slot.of(kind);
    match field_at(record.bytes, list) {
        Some((FIELD_1, start, chunk_end)) if chunk_end == end => {
            chunk(cells, kind, record, start, end)?
        }
        _ => several_chunks(cells, kind, record, list, end)?,
    }
    cells.end_cell(row);
    Some(())
}

/// One bytes value, or one run of packed numbers.
#[inline(always)]
fn chunk(cells: &mut Cells, kind: Kind, record: Record, start: usize, end: usize) -> Option<()> {
    let length = end - start;
    cells.add(record, start, end);
    match kind {
        Kind::Bytes => cells.end_bytes_value(),
        Kind::Float => cells.values += length.is_multiple_of(4).then_some(length / 4)? as u32,
        Kind::Int64 => {
            cells.values += match record.bytes[..end].last_chunk() {
                Some(word) if (1..=8).contains(&length) => varint::count_short(*word, length),
                _ => varint::count(&record.bytes[start..end]),
            }? as u32;
        }
    }
    Some(())
}

/// An empty list, several bytes values, or numbers that are not packed.
#[inline(never)]
fn several_chunks(
    cells: &mut Cells,
    kind: Kind,
    record: Record,
    mut at: usize,
    end: usize,
) -> Option<()> {
    let bytes = &record.bytes[..end];
    while at < end {
        let start;
        (start, at) = match (bytes[at], kind) {
            (FIELD_1, _) => field_at(bytes, at).map(|(_, start, end)| (start, end))?,
            (0x0d, Kind::Float) => (at + 1, at + 5),
            (0x08, Kind::Int64) => {
                let mut rest = &bytes[at + 1..];
                wire::read_varint(&mut rest)?;
                (at + 1, end - rest.len())
            }
            _ => return None,
        };
        (at <= end).then_some(())?;
        chunk(cells, kind, record, start, at)?;
    }
    Some(())
}
