//! The fast path: reads records in the layout that writers emit, without building messages.
//!
//! ```text
//! record:  0a len [ entry entry ... ]  12 len [ entry entry ... ]     features, then feature lists
//! entry:   0a len [ 0a len key  12 len value ]
//! ```
//!
//! The invariant is that it never reports an error. At anything but that layout it returns `None`,
//! and `fallback` decides what the record means. A field that runs past the end of its message is
//! noticed only after it has been filed, but `fallback` refuses every such record.

use super::cells::Slot;
use super::key_bytes::KeyBytes;
use super::keys::KeyIndex;
use super::record::{self, Record, part};
use super::{short, values};
use crate::common::error::{Fault, FaultResult};
use crate::common::names;
use crate::spec::Key;
use crate::wire::protobuf::{FIELD_1, FIELD_2, field_at};

/// What becomes of a record with fields that Examples do not have. Protobuf skips such fields, and
/// so reads most other messages as Examples without features.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum UnknownFields {
    #[default]
    Refuse,
    /// Skip them if the record has at least one feature, and so is an Example with something added.
    SkipBesideFeatures,
    Skip,
}

/// Which features a scanner collects.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// These get the first slots, in this order.
    pub keys: Vec<Key>,
    /// Collect any others too, up to this many in all.
    pub discover_up_to: Option<usize>,
    pub unknown_fields: UnknownFields,
}

pub(crate) struct Scanner {
    pub slots: Vec<Slot>,
    /// For features, and for feature lists.
    indexes: [KeyIndex; 2],
    discover_up_to: Option<usize>,
    pub(super) unknown_fields: UnknownFields,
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
        let Selection { ref keys, discover_up_to, unknown_fields } = *selection;
        let reads_lists = unknown_fields != UnknownFields::Skip
            || discover_up_to.is_some()
            || keys.iter().any(|key| key.is_list);
        let mut scanner = Self {
            slots: Vec::new(),
            indexes: Default::default(),
            discover_up_to,
            unknown_fields,
            reads_lists,
        };
        for key in keys {
            scanner.add_slot(&names::key_of(&key.name), key.clone());
        }
        scanner
    }

    /// Replaces what was collected with the contents of `records`.
    pub fn scan(&mut self, records: &[&[u8]]) -> FaultResult<()> {
        self.slots.iter_mut().for_each(Slot::clear);
        // This keeps every count in a slot within 32 bits.
        if records.iter().map(|record| record.len() + 1).sum::<usize>() > 1 << 31 {
            return Err(Fault::too_large());
        }
        record::for_each(records, |record| {
            // Growing once, by what the first records foretell, spares copies and fresh pages.
            if record.index as usize == records.len() / 16 && record.index >= 64 {
                let all = self.slots.iter_mut().flat_map(|slot| &mut slot.kinds);
                all.for_each(|cells| cells.expect_times(16));
            }
            self.record(record).map_or_else(|| self.decode_any_layout(record), Ok)
        })
    }

    /// Those whose keys the records have, each with its number.
    pub fn used_slots(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots.iter().enumerate().filter(|(_, slot)| slot.first_record().is_some())
    }

    fn add_slot(&mut self, key_bytes: &[u8], key: Key) -> usize {
        let index = &mut self.indexes[usize::from(key.is_list)];
        self.slots.push(Slot::new(key, KeyBytes::new(key_bytes).to_owned()));
        index.add_last(&self.slots);
        self.slots.len() - 1
    }

    /// The slot of a key, if that feature is wanted.
    #[inline(always)]
    pub(super) fn slot(
        &mut self,
        key: &KeyBytes<&[u8]>,
        is_list: bool,
    ) -> Result<Option<&mut Slot>, TooManyKeys> {
        let found = self.indexes[usize::from(is_list)].find(key, &self.slots);
        let index = match (found, self.discover_up_to) {
            (Some(index), _) => index,
            (None, None) => return Ok(None),
            (None, Some(limit)) => self.discover(key.whole, is_list, limit)?,
        };
        Ok(Some(&mut self.slots[index]))
    }

    #[cold]
    fn discover(
        &mut self,
        key_bytes: &[u8],
        is_list: bool,
        limit: usize,
    ) -> Result<usize, TooManyKeys> {
        if self.slots.len() >= limit {
            return Err(TooManyKeys(limit));
        }
        Ok(self.add_slot(key_bytes, Key::new(&names::name_of(key_bytes), is_list)))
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
        while at < end {
            if !IS_LIST && record.bytes[at..].first_chunk().and_then(short::entry_lengths).is_some()
            {
                let (index, skips) = (&self.indexes[0], self.discover_up_to.is_none());
                at = short::entries(index, &mut self.slots, skips, record, at, end);
            }
            if at < end {
                at = self.any_entry(record, at, IS_LIST)?;
            }
        }
        (at == end).then_some(())
    }

    #[inline(always)]
    fn any_entry(&mut self, record: &Record, at: usize, is_list: bool) -> Option<usize> {
        let (key, key_end, end) = entry_at(record.bytes, at)?;
        let value = contents(record.bytes, FIELD_2, key_end, end)?;
        let key = KeyBytes::in_place(part(record.window(key), 0), &record.bytes[key..key_end]);
        let Some(slot) = self.slot(&key, is_list).ok()? else { return Some(end) };
        if std::mem::replace(&mut slot.last_record_plus_one, record.index + 1) == record.index + 1 {
            return None;
        }
        match is_list {
            true => values::steps(slot, record, value, end)?,
            false => short::feature(slot, record.index, record, FIELD_2, key_end, end)
                .or_else(|| values::feature(slot, record.index, record, value, end))?,
        }
        Some(end)
    }
}

/// Where the key starts and ends, and where the entry ends.
#[inline(always)]
fn entry_at(bytes: &[u8], at: usize) -> Option<(usize, usize, usize)> {
    let (FIELD_1, entry, entry_end) = field_at(bytes, at)? else { return None };
    let (FIELD_1, key, key_end) = field_at(bytes, entry)? else { return None };
    Some((key, key_end, entry_end))
}

/// Where the contents start of the one field, with this tag, that spans from `at` to `end`.
#[inline(always)]
fn contents(bytes: &[u8], tag: u8, at: usize, end: usize) -> Option<usize> {
    let (found, start, field_end) = field_at(bytes, at)?;
    (found == tag && field_end == end && end <= bytes.len()).then_some(start)
}
