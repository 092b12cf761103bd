//! Turns a slot's cells into Arrow arrays, writing each output byte once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, Float32Array, Int64Array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use bytemuck::Pod;

use super::cells::{Cell, Cells, Slot};
use super::scanner::Scanner;
use crate::common::arrays;
use crate::common::error::{Fault, FaultResult};
use crate::common::memory::{BufferWriter, Memory};
use crate::common::text;
use crate::spec::{Key, Kind};
use crate::wire::varint;

/// A scanner and the records that it has scanned. One batch may be scanned in several parts.
pub(crate) struct ScannedRecords<'a> {
    pub scanner: &'a Scanner,
    pub records: &'a [&'a [u8]],
}

/// One feature over a batch of records.
#[derive(Clone, Default)]
pub(crate) struct FeatureArrays {
    /// By [`Kind`], for those that occur: an element for each row, which is null where the row has
    /// no list of that kind. See [`Layout`] for the types.
    pub kinds: [Option<ArrayRef>; 3],
    /// Records, or the steps of all records for a feature list.
    pub rows: usize,
    /// For a feature list, the rows of each record. Absent lists are null.
    pub steps: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
}

impl FeatureArrays {
    /// Of a key that none of the records has.
    pub fn absent(key: &Key, records: usize) -> Self {
        let steps = key
            .is_list
            .then(|| (OffsetBuffer::new_zeroed(records), Some(NullBuffer::new_null(records))));
        Self { rows: if key.is_list { 0 } else { records }, steps, ..Self::default() }
    }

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
struct CellRun<'a> {
    cells: &'a Cells,
    records: &'a [&'a [u8]],
    rows: usize,
}

impl<'a> CellRun<'a> {
    fn pieces(self) -> impl Iterator<Item = &'a [u8]> {
        self.cells.pieces(self.records)
    }
}

pub(crate) fn to_arrays(
    parts: &[ScannedRecords],
    slot: usize,
    layout: Layout,
    memory: &Memory,
) -> FaultResult<FeatureArrays> {
    let rows_of = |part: &ScannedRecords, slot: &Slot| {
        if slot.key.is_list { slot.steps() as usize } else { part.records.len() }
    };
    let slots = || parts.iter().map(|part| (part, &part.scanner.slots[slot]));
    let mut arrays = FeatureArrays {
        rows: checked_total(slots().map(|(part, slot)| rows_of(part, slot)))?,
        ..FeatureArrays::default()
    };
    if slots().any(|(_, slot)| slot.key.is_list) {
        let lists = || slots().map(|(part, slot)| (&slot.lists[..], part.records.len()));
        arrays.steps =
            Some((offsets(lists(), |cell| cell.end, memory)?, validity(lists(), memory)));
    }
    for kind in Kind::ALL {
        if slots().any(|(_, slot)| !slot.kinds[kind as usize].cells.is_empty()) {
            let runs = slots().map(|(part, slot)| CellRun {
                cells: &slot.kinds[kind as usize],
                records: part.records,
                rows: rows_of(part, slot),
            });
            arrays.kinds[kind as usize] =
                Some(column(&runs.collect::<Vec<_>>(), kind, layout, memory)?);
        }
    }
    Ok(arrays)
}

fn checked_total(counts: impl Iterator<Item = usize>) -> FaultResult<usize> {
    Some(counts.sum()).filter(|&total| total <= i32::MAX as usize).ok_or_else(Fault::too_large)
}

fn column(runs: &[CellRun], kind: Kind, layout: Layout, memory: &Memory) -> FaultResult<ArrayRef> {
    let cells = || runs.iter().map(|run| (&run.cells.cells[..], run.rows));
    checked_total(runs.iter().map(|run| run.cells.values as usize))?;
    let nulls = validity(cells(), memory);
    let width = if layout == Layout::List { None } else { common_count(runs) };
    let values = |nulls| {
        let values = values(runs, kind, nulls, memory)?;
        let bytes = values.as_binary_opt().filter(|_| layout == Layout::Inferred);
        FaultResult::Ok(bytes.and_then(text::to_text).map_or(values, |strings| Arc::new(strings)))
    };
    if width == Some(1) {
        return values(nulls);
    }
    let values = values(None)?;
    Ok(match width {
        Some(width @ 2..) if nulls.is_none() => {
            arrays::fixed_list(values, width as usize, cells().map(|(_, rows)| rows).sum(), None)?
        }
        _ => arrays::list(offsets(cells(), |cell| cell.end, memory)?, values, nulls)?,
    })
}

fn common_count(runs: &[CellRun]) -> Option<u32> {
    let width = runs.iter().find_map(|run| run.cells.cells.first())?.end;
    let is_even = |cells: &Cells| {
        u64::from(cells.values) == cells.cells.len() as u64 * u64::from(width)
            && cells.count_range().is_none_or(|range| range == (width, width))
    };
    runs.iter().all(|run| is_even(run.cells)).then_some(width)
}

/// The values end to end; with `nulls`, each cell has one value and it goes to the cell's row.
fn values(
    runs: &[CellRun],
    kind: Kind,
    nulls: Option<NullBuffer>,
    memory: &Memory,
) -> FaultResult<ArrayRef> {
    let by_row = nulls.is_some();
    Ok(match kind {
        Kind::Int64 => {
            let decode = |run: &CellRun, out: &mut BufferWriter<i64>| {
                run.pieces().for_each(|piece| out.extend_with(|free| varint::decode(piece, free)));
            };
            Arc::new(Int64Array::try_new(numbers(runs, by_row, memory, decode), nulls)?)
        }
        Kind::Float => Arc::new(Float32Array::try_new(numbers(runs, by_row, memory, copy), nulls)?),
        Kind::Bytes => {
            let size = |run: &CellRun| run.cells.size() as usize;
            let bytes = memory.filled(checked_total(runs.iter().map(size))?, |out| {
                out.extend_in_parts(runs, size, copy::<u8>)
            });
            let offsets = if by_row {
                offsets(
                    runs.iter().map(|run| (&run.cells.cells[..], run.rows)),
                    |cell| cell.size,
                    memory,
                )?
            } else {
                value_offsets(runs, memory)?
            };
            Arc::new(BinaryArray::try_new(offsets, bytes.into_inner(), nulls)?)
        }
    })
}

fn numbers<T: ArrowNativeType + Pod>(
    runs: &[CellRun],
    by_row: bool,
    memory: &Memory,
    decode: impl Fn(&CellRun, &mut BufferWriter<T>) + Sync,
) -> ScalarBuffer<T> {
    let length = |run: &CellRun| if by_row { run.rows } else { run.cells.values as usize };
    let fill = |run: &CellRun, out: &mut BufferWriter<T>| {
        decode(run, out);
        if by_row {
            out.repeat(T::default(), run.rows - run.cells.values as usize);
            let out = out.written();
            // From the back, so that no value is overwritten before it has moved.
            for (index, cell) in run.cells.cells.iter().enumerate().rev() {
                out[cell.row as usize] = std::mem::take(&mut out[index]);
            }
        }
    };
    memory.filled(runs.iter().map(length).sum(), |out| out.extend_in_parts(runs, length, fill))
}

fn copy<T: Pod + Send>(run: &CellRun, out: &mut BufferWriter<T>) {
    out.extend_from_bytes(run.pieces());
}

fn validity<'a>(
    parts: impl Iterator<Item = (&'a [Cell], usize)> + Clone,
    memory: &Memory,
) -> Option<NullBuffer> {
    let (present, rows) = parts
        .clone()
        .fold((0, 0), |(present, total), (cells, rows)| (present + cells.len(), total + rows));
    (present < rows).then(|| {
        let bits = memory.filled(rows.div_ceil(64), |out: &mut BufferWriter<u64>| {
            out.repeat(0, rows.div_ceil(64));
            let words = out.written();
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
) -> FaultResult<OffsetBuffer<i32>> {
    checked_total(parts.clone().map(|(cells, _)| cells.last().map_or(0, &total) as usize))?;
    let rows: usize = parts.clone().map(|(_, rows)| rows).sum();
    let offsets = memory.filled(rows + 1, |out| {
        out.push(0);
        let mut base = 0;
        for (cells, rows) in parts {
            if cells.len() == rows {
                out.extend(cells.iter().map(|cell| base + total(cell) as i32));
            } else {
                let (mut row, mut offset) = (0, base);
                for cell in cells {
                    out.repeat(offset, cell.row as usize - row);
                    (row, offset) = (cell.row as usize, base + total(cell) as i32);
                }
                out.repeat(offset, rows - row);
            }
            base += cells.last().map_or(0, &total) as i32;
        }
    });
    // SAFETY: they start at zero and are the cells' running totals, whose sum was checked above.
    Ok(unsafe { arrays::unchecked_offsets(offsets) })
}

/// An offset for each bytes value.
fn value_offsets(runs: &[CellRun], memory: &Memory) -> FaultResult<OffsetBuffer<i32>> {
    checked_total(runs.iter().map(|run| run.cells.size() as usize))?;
    let values: usize = runs.iter().map(|run| run.cells.values as usize).sum();
    let offsets = memory.filled(values + 1, |out| {
        out.push(0);
        let mut base = 0;
        for CellRun { cells, .. } in runs {
            cells.value_ends(base, out);
            base += cells.size();
        }
    });
    // SAFETY: they start at zero and are running totals of sizes, whose sum was checked above.
    Ok(unsafe { arrays::unchecked_offsets(offsets) })
}
