//! Turns a slot's cells into Arrow arrays, writing each output byte once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, Float32Array, Int64Array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use bytemuck::Pod;

use super::cells::{Cell, Cells, Slot};
use super::scanner::Scanner;
use super::{Kind, text, varint};
use crate::arrays;
use crate::error::{Fault, Faulty};
use crate::memory::{Copier, Memory};
use crate::threads;

/// A scanner and the records that it has scanned. One batch may be scanned in several parts.
pub(crate) struct Part<'a> {
    pub scanner: &'a Scanner,
    pub records: &'a [&'a [u8]],
}

/// One feature over a batch of records.
#[derive(Clone, Default)]
pub(crate) struct Frozen {
    /// By [`Kind`], for those that occur: an element for each row, which is null where the row has
    /// no list of that kind. See [`Layout`] for the types.
    pub kinds: [Option<ArrayRef>; 3],
    /// Records, or the steps of all records for a feature list.
    pub rows: usize,
    /// For a feature list, the rows of each record. Absent lists are null.
    pub steps: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
}

impl Frozen {
    pub fn has_strings(&self) -> bool {
        self.kinds[Kind::Bytes as usize].as_ref().is_some_and(|array| match array.data_type() {
            DataType::List(item) | DataType::FixedSizeList(item, _) => item.data_type().is_string(),
            other => other.is_string(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    List,
    /// Bare values if no row has another count than 1, a fixed-size list if all have one larger
    /// count, and otherwise a list.
    Tightest,
    /// The tightest, with strings in place of bytes if all of them are text.
    Inferred,
}

/// The cells of one part, and how many rows it spans.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    cells: &'a Cells,
    records: &'a [&'a [u8]],
    rows: usize,
}

impl<'a> Stretch<'a> {
    fn pieces(self) -> impl Iterator<Item = &'a [u8]> {
        self.cells.pieces(self.records)
    }
}

pub(crate) fn freeze(
    parts: &[Part],
    slot: usize,
    layout: Layout,
    memory: &Memory,
) -> Faulty<Frozen> {
    let rows_of = |part: &Part, slot: &Slot| {
        if slot.key.is_list { slot.steps() as usize } else { part.records.len() }
    };
    let slots = || parts.iter().map(|part| (part, &part.scanner.slots[slot]));
    let mut frozen = Frozen {
        rows: checked_total(slots().map(|(part, slot)| rows_of(part, slot)))?,
        ..Frozen::default()
    };
    if slots().any(|(_, slot)| slot.key.is_list) {
        let lists = || slots().map(|(part, slot)| (&slot.lists[..], part.records.len()));
        frozen.steps = Some((offsets(lists(), |cell| cell.end, memory), validity(lists(), memory)));
    }
    for kind in Kind::ALL {
        if slots().any(|(_, slot)| !slot.kinds[kind as usize].cells.is_empty()) {
            let stretches = slots().map(|(part, slot)| Stretch {
                cells: &slot.kinds[kind as usize],
                records: part.records,
                rows: rows_of(part, slot),
            });
            frozen.kinds[kind as usize] =
                Some(column(&stretches.collect::<Vec<_>>(), kind, layout, memory)?);
        }
    }
    Ok(frozen)
}

fn checked_total(counts: impl Iterator<Item = usize>) -> Faulty<usize> {
    Some(counts.sum()).filter(|&total| total <= i32::MAX as usize).ok_or_else(Fault::too_large)
}

fn column(stretches: &[Stretch], kind: Kind, layout: Layout, memory: &Memory) -> Faulty<ArrayRef> {
    let cells = || stretches.iter().map(|stretch| (&stretch.cells.cells[..], stretch.rows));
    checked_total(stretches.iter().map(|stretch| stretch.cells.values as usize))?;
    let nulls = validity(cells(), memory);
    let width = if layout == Layout::List { None } else { common_count(stretches) };
    let values = |nulls| {
        let values = values(stretches, kind, nulls, memory)?;
        let bytes = values.as_binary_opt().filter(|_| layout == Layout::Inferred);
        Faulty::Ok(bytes.and_then(text::to_text).map_or(values, |strings| Arc::new(strings)))
    };
    if width == Some(1) {
        return values(nulls);
    }
    let values = values(None)?;
    Ok(match width {
        Some(width @ 2..) if nulls.is_none() => {
            arrays::fixed_list(values, width as usize, cells().map(|(_, rows)| rows).sum(), None)?
        }
        _ => arrays::list(offsets(cells(), |cell| cell.end, memory), values, nulls)?,
    })
}

fn common_count(stretches: &[Stretch]) -> Option<u32> {
    let width = stretches.iter().find_map(|stretch| stretch.cells.cells.first())?.end;
    let is_even = |cells: &Cells| {
        u64::from(cells.values) == cells.cells.len() as u64 * u64::from(width)
            && cells.count_range().is_none_or(|range| range == (width, width))
    };
    stretches.iter().all(|stretch| is_even(stretch.cells)).then_some(width)
}

/// The values end to end; with `nulls`, each cell has one value and it goes to the cell's row.
fn values(
    stretches: &[Stretch],
    kind: Kind,
    nulls: Option<NullBuffer>,
    memory: &Memory,
) -> Faulty<ArrayRef> {
    let by_row = nulls.is_some();
    Ok(match kind {
        Kind::Int64 => {
            let decode = |stretch: Stretch, out: &mut [i64], _| {
                stretch
                    .pieces()
                    .fold(0, |done, piece| done + varint::decode(piece, &mut out[done..]));
            };
            Arc::new(Int64Array::try_new(numbers(stretches, by_row, memory, decode), nulls)?)
        }
        Kind::Float => {
            Arc::new(Float32Array::try_new(numbers(stretches, by_row, memory, copy), nulls)?)
        }
        Kind::Bytes => {
            checked_total(stretches.iter().map(|stretch| stretch.cells.size() as usize))?;
            let bytes =
                gather(stretches, |stretch| stretch.cells.size() as usize, memory, copy::<u8>);
            let offsets = if by_row {
                offsets(
                    stretches.iter().map(|stretch| (&stretch.cells.cells[..], stretch.rows)),
                    |cell| cell.size,
                    memory,
                )
            } else {
                value_offsets(stretches, memory)
            };
            Arc::new(BinaryArray::try_new(offsets, bytes.into_inner(), nulls)?)
        }
    })
}

fn numbers<T: ArrowNativeType + Pod>(
    stretches: &[Stretch],
    by_row: bool,
    memory: &Memory,
    decode: impl Fn(Stretch, &mut [T], Copier) + Sync,
) -> ScalarBuffer<T> {
    let length =
        |stretch: &Stretch| if by_row { stretch.rows } else { stretch.cells.values as usize };
    gather(stretches, length, memory, |stretch, out, copier| {
        decode(stretch, &mut out[..stretch.cells.values as usize], copier);
        if by_row {
            out[stretch.cells.values as usize..].fill(T::default());
            // From the back, so that no value is overwritten before it has moved.
            for (index, cell) in stretch.cells.cells.iter().enumerate().rev() {
                out[cell.row as usize] = std::mem::take(&mut out[index]);
            }
        }
    })
}

fn copy<T: Pod>(stretch: Stretch, out: &mut [T], copier: Copier) {
    copier.join(stretch.pieces(), bytemuck::cast_slice_mut(out));
}

/// One buffer, of which each stretch fills its own share.
fn gather<T: ArrowNativeType + Pod>(
    stretches: &[Stretch],
    length: impl Fn(&Stretch) -> usize,
    memory: &Memory,
    fill: impl Fn(Stretch, &mut [T], Copier) + Sync,
) -> ScalarBuffer<T> {
    memory.filled_by_copying(stretches.iter().map(&length).sum(), |mut out: &mut [T], copier| {
        let is_worth_sharing = stretches.len() > 1 && size_of_val(out) >= 256 << 10;
        let shares = stretches
            .iter()
            .filter_map(|stretch| Some((*stretch, out.split_off_mut(..length(stretch))?)));
        if is_worth_sharing {
            threads::map(shares.collect(), |(stretch, out)| fill(stretch, out, copier));
        } else {
            shares.for_each(|(stretch, out)| fill(stretch, out, copier));
        }
    })
}

fn validity<'a>(
    parts: impl Iterator<Item = (&'a [Cell], usize)> + Clone,
    memory: &Memory,
) -> Option<NullBuffer> {
    let (present, rows) = parts
        .clone()
        .fold((0, 0), |(present, total), (cells, rows)| (present + cells.len(), total + rows));
    (present < rows).then(|| {
        let bits = memory.filled(rows.div_ceil(64), |words: &mut [u64]| {
            words.fill(0);
            // Keeping the current word in a register avoids waiting for each store to be read back.
            let (mut base, mut index, mut word) = (0, 0, 0);
            for (cells, rows) in parts {
                for row in cells.iter().map(|cell| base + cell.row as usize) {
                    word = std::hint::select_unpredictable(row / 64 == index, word, 0)
                        | 1 << (row % 64);
                    index = row / 64;
                    words[index] = word;
                }
                base += rows;
            }
        });
        NullBuffer::new(BooleanBuffer::new(bits.into_inner(), 0, rows))
    })
}

/// An offset for each row, from the running totals in the cells. Rows without a cell are empty.
fn offsets<'a>(
    parts: impl Iterator<Item = (&'a [Cell], usize)> + Clone,
    total: impl Fn(&Cell) -> u32,
    memory: &Memory,
) -> OffsetBuffer<i32> {
    let rows: usize = parts.clone().map(|(_, rows)| rows).sum();
    arrays::rising_offsets(memory.filled(rows + 1, |out: &mut [i32]| {
        out[0] = 0;
        let (mut out, mut base) = (&mut out[1..], 0);
        for (cells, rows) in parts {
            let Some(out) = out.split_off_mut(..rows) else { return };
            if cells.len() == rows {
                out.iter_mut()
                    .zip(cells)
                    .for_each(|(offset, cell)| *offset = base + total(cell) as i32);
            } else {
                let (mut row, mut offset) = (0, base);
                for cell in cells {
                    fill_gap(&mut out[row..], cell.row as usize - row, offset);
                    (row, offset) = (cell.row as usize, base + total(cell) as i32);
                }
                out[row..].fill(offset);
            }
            base += cells.last().map_or(0, &total) as i32;
        }
    }))
}

/// Writing too far, to be overwritten next, is cheaper than branching on the length of a short gap.
#[inline(always)]
fn fill_gap(out: &mut [i32], length: usize, offset: i32) {
    match out.first_chunk_mut::<24>() {
        Some(window) if length <= 24 => window.fill(offset),
        _ => out[..length].fill(offset),
    }
}

fn value_offsets(stretches: &[Stretch], memory: &Memory) -> OffsetBuffer<i32> {
    let values: usize = stretches.iter().map(|stretch| stretch.cells.values as usize).sum();
    arrays::rising_offsets(memory.filled(values + 1, |out: &mut [i32]| {
        out[0] = 0;
        let (mut done, mut base) = (1, 0);
        for Stretch { cells, .. } in stretches {
            cells.value_ends(base, &mut out[done..]);
            done += cells.values as usize;
            base += cells.size();
        }
    }))
}
