//! Arrow columns seen as TensorFlow's dense, sparse and ragged tensors. Numbers are shared with the
//! column wherever the layouts agree.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use super::elements::{Elements, ElementsBuilder};
use crate::arrays::{self, Lists};
use crate::assemble::{Column, Room};
use crate::error::{Fault, Faulty};
use crate::memory;
use crate::spec::{DType, Feature};

pub struct Dense {
    pub shape: Vec<usize>,
    pub elements: Elements,
}

pub enum Tensor {
    Dense(Dense),
    /// A dense tensor, and each record's number of steps before padding.
    Padded(Dense, Dense),
    Sparse {
        indices: Dense,
        values: Dense,
        dense_shape: Dense,
    },
    /// The row splits are outermost first.
    Ragged {
        splits: Vec<Dense>,
        values: Dense,
    },
}

impl Dense {
    pub fn vector(elements: Elements) -> Self {
        Self { shape: vec![elements.len()], elements }
    }

    fn integers(values: Vec<i64>) -> Self {
        Self::vector(Elements::numbers(DType::Int64, values))
    }

    /// Of fixed-size lists, nested to any depth.
    fn of(mut array: &ArrayRef, dtype: DType) -> Self {
        let mut shape = vec![array.len()];
        while let Some(lists) = array.as_fixed_size_list_opt() {
            shape.push(lists.value_length() as usize);
            array = lists.values();
        }
        Self { shape, elements: Elements::from_arrow(array, dtype) }
    }

    fn unbatched(mut self, is_single: bool) -> Self {
        self.shape.drain(..usize::from(is_single));
        self
    }
}

pub(crate) fn from_column(
    column: &Column,
    array: &ArrayRef,
    is_single: bool,
    room: Room,
) -> Faulty<Tensor> {
    Ok(match column.entry.feature {
        Feature::FixedLen { dtype, nullable: false, .. }
            if !column.entry.key.is_list && dtype != DType::Null =>
        {
            Tensor::Dense(Dense::of(array, dtype).unbatched(is_single))
        }
        Feature::FixedLenSequence { dtype, .. } => {
            let lists = Lists::of(array)?;
            let lengths =
                Dense::integers(lists.offsets.lengths().map(|length| length as i64).collect());
            Tensor::Padded(
                pad(&lists, dtype, column.default.as_ref(), room)?.unbatched(is_single),
                lengths.unbatched(is_single),
            )
        }
        Feature::VarLen { dtype } => {
            let (levels, values) = peel(array)?;
            let levels = &levels[usize::from(is_single)..];
            let rows = levels.first().map_or(values.len(), |outer| outer.len() - 1);
            let longest = levels.iter().map(|level| level.lengths().max().unwrap_or(0));
            let dense_shape = Dense::integers(
                [rows].into_iter().chain(longest).map(|size| size as i64).collect(),
            );
            Tensor::Sparse {
                indices: coordinates(levels, values.len()),
                values: Dense::of(&values, dtype),
                dense_shape,
            }
        }
        Feature::Sparse { dtype, ref size, .. } if !column.entry.key.is_list => {
            sparse(array, dtype, size.as_slice(), is_single)?
        }
        Feature::Ragged { dtype, row_splits_dtype, .. } => {
            let (levels, values) = peel(array)?;
            let splits =
                levels.into_iter().skip(usize::from(is_single)).map(
                    |offsets| match row_splits_dtype {
                        Some(DType::Int64) => {
                            Dense::integers(offsets.iter().map(|&offset| offset.into()).collect())
                        }
                        _ => Dense::vector(Elements::numbers(DType::Int32, offsets.into_inner())),
                    },
                );
            let (splits, values) = (splits.collect::<Vec<_>>(), Dense::of(&values, dtype));
            if splits.is_empty() {
                Tensor::Dense(values)
            } else {
                Tensor::Ragged { splits, values }
            }
        }
        _ => return Err(Fault::fatal(0, "TensorFlow has no tensor for this spec")),
    })
}

/// The offsets of each level down to the innermost list of varying length, and that list's items.
fn peel(array: &ArrayRef) -> Faulty<(Vec<OffsetBuffer<i32>>, ArrayRef)> {
    fn varies(data_type: &DataType) -> bool {
        matches!(data_type, DataType::List(_))
            || matches!(data_type, DataType::FixedSizeList(item, _) if varies(item.data_type()))
    }
    let (mut levels, mut array) = (Vec::new(), array.clone());
    while varies(array.data_type()) {
        let lists = Lists::of(&array)?;
        levels.push(lists.offsets);
        array = lists.values;
    }
    Ok((levels, array))
}

fn pad(lists: &Lists, dtype: DType, padding: Option<&ArrayRef>, room: Room) -> Faulty<Dense> {
    let Dense { mut shape, elements } = Dense::of(&lists.values, dtype);
    let (width, longest) =
        (shape[1..].iter().product::<usize>(), lists.offsets.lengths().max().unwrap_or(0));
    shape.splice(..1, [lists.len(), longest]);
    if lists.len() * longest == lists.values.len() {
        return Ok(Dense { shape, elements });
    }
    let item_size =
        dtype.size().unwrap_or(8 + padding.map_or(0, |padding| arrays::size_of(padding)));
    room.allow(lists.len() * longest, width * item_size)?;
    let padding = padding.map(|padding| Elements::from_arrow(padding, dtype));
    let mut out = ElementsBuilder::new(
        dtype,
        dtype.size().map_or(elements.bytes.len(), |size| lists.len() * longest * width * size),
    );
    for range in (0..lists.len()).map(|row| lists.range(row)) {
        out.extend(&elements, range.start * width..range.end * width);
        let missing = (longest - range.len()) * width;
        match &padding {
            None if dtype.size().is_some() => drop(out.grow(missing)),
            _ => (0..missing)
                .for_each(|_| out.push(padding.as_ref().map_or(&[], |padding| &padding.bytes))),
        }
    }
    Ok(Dense { shape, elements: out.finish() })
}

/// For each of `count` values under `levels`, its position at every depth.
fn coordinates(levels: &[OffsetBuffer<i32>], count: usize) -> Dense {
    fn visit(
        levels: &[OffsetBuffer<i32>],
        items: std::ops::Range<usize>,
        path: &mut Vec<i64>,
        out: &mut std::slice::ChunksExactMut<i64>,
    ) {
        let Some((offsets, inner)) = levels.split_first() else {
            for (position, index) in (0..items.len()).zip(out) {
                index
                    .iter_mut()
                    .zip(path.iter().chain([&(position as i64)]))
                    .for_each(|(slot, &value)| *slot = value);
            }
            return;
        };
        for (position, item) in items.enumerate() {
            path.push(position as i64);
            visit(inner, offsets[item] as usize..offsets[item + 1] as usize, path, out);
            path.pop();
        }
    }
    let rank = levels.len() + 1;
    let mut indices = memory::zeros(count * rank);
    visit(
        levels,
        0..levels.first().map_or(count, |outer| outer.len() - 1),
        &mut Vec::new(),
        &mut indices.chunks_exact_mut(rank),
    );
    Dense { shape: vec![count, rank], ..Dense::integers(indices) }
}

fn sparse(array: &ArrayRef, dtype: DType, size: &[i64], is_single: bool) -> Faulty<Tensor> {
    let (indices, values) =
        (Lists::of(array.as_struct().column(0))?, Lists::of(array.as_struct().column(1))?);
    let flat =
        indices.values.as_fixed_size_list_opt().map_or(&indices.values, |lists| lists.values());
    let mut own = flat.as_primitive::<Int64Type>().values().chunks_exact(size.len());
    let batch = (!is_single).then_some(array.len() as i64);
    let dense_shape: Vec<_> = batch.into_iter().chain(size.iter().copied()).collect();
    let mut all = Vec::with_capacity(values.values.len() * dense_shape.len());
    for (row, length) in indices.offsets.lengths().enumerate() {
        own.by_ref().take(length).for_each(|index| {
            all.extend(batch.map(|_| row as i64).into_iter().chain(index.iter().copied()))
        });
    }
    let indices =
        Dense { shape: vec![values.values.len(), dense_shape.len()], ..Dense::integers(all) };
    Ok(Tensor::Sparse {
        indices,
        values: Dense::of(&values.values, dtype),
        dense_shape: Dense::integers(dense_shape),
    })
}
