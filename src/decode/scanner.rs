//! The fast path: reads records in the layout that writers emit, without building messages.
//!
//! It never reports an error. At anything that it does not recognise it returns `None`, and
//! `fallback` has prost decide what the record means.

use super::cells::{Record, Slot};
use super::keys::{KeyTable, Probe};
use super::wire::{FIELD_1, FIELD_2, field_at};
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
            let record = &Record { index: index as u32, bytes };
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
    fn record(&mut self, record: &Record) -> Option<()> {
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
        record: &Record,
        mut at: usize,
        end: usize,
    ) -> Option<()> {
        let bytes = record.bytes;
        while at < end {
            // Nearly every entry is short, so that its two lengths are single bytes.
            let (key, key_end, value, entry_end) = match *bytes.get(at..end)? {
                [FIELD_1, size @ ..128, FIELD_1, length @ ..128, ..]
                    if bytes.get(at + 4 + length as usize..).and_then(<[u8]>::first_chunk)
                        == Some(&[FIELD_2, size.wrapping_sub(length + 4)])
                        && size >= length + 4 =>
                {
                    let key_end = at + 4 + length as usize;
                    (at + 4, key_end, key_end + 2, at + 2 + size as usize)
                }
                _ => long_entry(bytes, at)?,
            };
            at = (entry_end <= end).then_some(entry_end)?;
            let Some(slot) = self.slot(&bytes[key..], key_end - key, IS_LIST).ok()? else {
                continue;
            };
            if std::mem::replace(&mut slot.stamp, record.index + 1) == record.index + 1 {
                return None;
            }
            if IS_LIST {
                steps(slot, record, value, entry_end)?;
            } else {
                feature(slot, record.index, record, value, entry_end)?;
            }
        }
        Some(())
    }
}

/// Where the key starts and ends, and where the value does.
#[inline(never)]
fn long_entry(bytes: &[u8], at: usize) -> Option<(usize, usize, usize, usize)> {
    let (FIELD_1, entry, entry_end) = field_at(bytes, at)? else { return None };
    let (FIELD_1, key, key_end) = field_at(bytes, entry)? else { return None };
    let (FIELD_2, value, value_end) = field_at(bytes, key_end)? else { return None };
    (value_end == entry_end).then_some((key, key_end, value, value_end))
}

#[inline(never)]
fn steps(slot: &mut Slot, record: &Record, mut at: usize, end: usize) -> Option<()> {
    let mut step = slot.steps();
    while at < end {
        let (FIELD_1, start, step_end) =
            field_at(record.bytes, at).filter(|field| field.2 <= end)?
        else {
            return None;
        };
        feature(slot, step, record, start, step_end)?;
        step += 1;
        at = step_end;
    }
    slot.end_list(record.index, step);
    Some(())
}

#[inline(always)]
fn kind_of(tag: u8) -> Option<Kind> {
    match tag {
        0x0a => Some(Kind::Bytes),
        0x12 => Some(Kind::Float),
        0x1a => Some(Kind::Int64),
        _ => None,
    }
}

/// The commonest feature by far holds one chunk of at most eight bytes, which is handled as a word.
#[inline(always)]
fn feature(slot: &mut Slot, row: u32, record: &Record, at: usize, end: usize) -> Option<()> {
    let before_end = record.bytes.get(..end)?;
    let length = (end - at).wrapping_sub(4);
    if (1..=8).contains(&length)
        && let (Some(&header), Some(&word)) =
            (before_end[at..].first_chunk(), before_end.last_chunk())
        && u32::from_le_bytes(header) >> 8
            == u32::from_le_bytes([2, FIELD_1, 0, 0]) + length as u32 * 0x01_00_01
    {
        let kind = kind_of(header[0])?;
        let count = match kind {
            Kind::Bytes => 1,
            Kind::Float => length.is_multiple_of(4).then_some(length / 4)?,
            Kind::Int64 => varint::count_short(word, length)?,
        };
        let cells = slot.of(kind);
        cells.add_short((u64::from_le_bytes(word) >> (64 - 8 * length)).to_le_bytes(), length);
        cells.values += count as u32;
        cells.end_cell(row);
        return Some(());
    }
    any_feature(slot, row, record, at, end)
}

#[inline(never)]
fn any_feature(slot: &mut Slot, row: u32, record: &Record, at: usize, end: usize) -> Option<()> {
    if at == end {
        slot.kindless_from.get_or_insert(record.index);
        return Some(());
    }
    let bytes = record.bytes.get(..end)?;
    let (tag, list, _) = field_at(bytes, at).filter(|field| field.2 == end)?;
    let kind = kind_of(tag)?;
    let (cells, mut at) = (slot.of(kind), list);
    while at < end {
        if kind == Kind::Bytes && at > list {
            cells.separate(row);
        }
        at = match (bytes[at], kind) {
            (FIELD_1, _) => {
                let (_, start, chunk_end) = field_at(bytes, at)?;
                let chunk = bytes.get(start..chunk_end)?;
                let count = match kind {
                    Kind::Bytes => 1,
                    Kind::Float => chunk.len().is_multiple_of(4).then_some(chunk.len() / 4)?,
                    Kind::Int64 => varint::count(chunk)?,
                };
                cells.add(record, start, chunk_end, count);
                chunk_end
            }
            (0x0d, Kind::Float) => {
                cells.add_short::<4>(*bytes[at + 1..].first_chunk()?, 4);
                cells.values += 1;
                at + 5
            }
            (0x08, Kind::Int64) => {
                let value_end = at + 1 + varint::length_of_first(&bytes[at + 1..])?;
                cells.add(record, at + 1, value_end, 1);
                value_end
            }
            _ => return None,
        };
    }
    cells.end_cell(row);
    Some(())
}
