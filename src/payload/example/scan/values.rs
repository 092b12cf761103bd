//! Stores the value of one map entry, whatever its size. As in `scanner`, `None` means not recognised.

use super::cells::{Cells, Slot};
use super::record::{Record, part};
use super::short;
use crate::spec::Kind;
use crate::wire::protobuf::{FIELD_1, field_at};
use crate::wire::varint;

/// The contents of a `FeatureList`.
#[inline(always)]
pub(super) fn steps(slot: &mut Slot, record: &Record, mut at: usize, end: usize) -> Option<()> {
    /// With fewer bytes left, the inner loop would not repay its start.
    const WORTH_A_LOOP: usize = 64;
    let mut step = slot.steps();
    while at < end {
        let (FIELD_1, start, step_end) = field_at(record.bytes, at)? else { return None };
        let is_short = short::feature(slot, step, record, FIELD_1, at, step_end).is_some();
        if !is_short {
            feature(slot, step, record, start, step_end)?;
        }
        (at, step) = (step_end, step + 1);
        if is_short && at + WORTH_A_LOOP <= end {
            at = short::steps(slot, &mut step, record, at, end);
        }
    }
    slot.end_list(record.index, step);
    (at == end).then_some(())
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

/// The values in one chunk of a list, unless it ends inside one or has a varint that is too long.
#[inline(always)]
pub(super) fn count_values(kind: Kind, chunk: &[u8]) -> Option<usize> {
    match kind {
        Kind::Bytes => Some(1),
        Kind::Float => chunk.len().is_multiple_of(4).then_some(chunk.len() / 4),
        Kind::Int64 => varint::count(chunk),
    }
}

/// The contents of a `Feature`.
#[inline(never)]
pub(super) fn feature(
    slot: &mut Slot,
    row: u32,
    record: &Record,
    at: usize,
    end: usize,
) -> Option<()> {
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
                cells.add(record, start, chunk_end, count_values(kind, chunk)?);
                chunk_end
            }
            (0x0d, Kind::Float) => {
                cells.add_short::<4>(*bytes[at + 1..].first_chunk()?, 4);
                cells.values += 1;
                at + 5
            }
            (0x08, Kind::Int64) => unpacked_integers(cells, record, at, end)?,
            _ => return None,
        };
    }
    cells.end_cell(row);
    (at == end).then_some(())
}

/// Takes the values that each have a tag of their own, and returns where they end.
#[inline(never)]
fn unpacked_integers(cells: &mut Cells, record: &Record, at: usize, end: usize) -> Option<usize> {
    let stop = record.walk(at, end, |window| {
        let value = (window[0] == 0x08).then_some(part(window, 1))?;
        let length = varint::length_of_first(value)?;
        cells.add_short(*value, length);
        cells.values += 1;
        Some(1 + length)
    });
    (stop > at).then_some(stop)
}
