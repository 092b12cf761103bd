//! The tensors that TensorFlow's parsing ops give for each kind of feature.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::OffsetBuffer;

use super::tensors::{Form, Tensor, integers};
use crate::common::arrays::{self, Lists};
use crate::common::error::FaultResult;
use crate::common::limits::SizeBudget;
use crate::common::memory;
use crate::spec::{DType, Feature, default};
use crate::wire::elements::{Dense, Elements, ElementsBuilder};

/// The feature must have passed the check for tensors. `is_single` drops the batch dimension.
pub(crate) fn from_column(
    feature: &Feature,
    array: &ArrayRef,
    is_single: bool,
    budget: SizeBudget,
) -> FaultResult<Tensor> {
    let unbatched = |mut dense: Dense| {
        dense.shape.drain(..usize::from(is_single));
        dense
    };
    Ok(match *feature {
        Feature::FixedLenSequence { dtype, ref default_value, .. } => {
            let lists = Lists::of(array)?;
            let lengths = integers(lists.offsets.lengths().map(|length| length as i64).collect());
            let padding =
                default_value.as_ref().and_then(|value| default::to_array(value.as_slice(), dtype));
            Tensor::Padded(
                unbatched(pad(&lists, dtype, padding.as_ref(), budget)?),
                unbatched(lengths),
            )
        }
        Feature::VarLen { dtype } => {
            let (mut levels, mut values) = (Vec::new(), array.clone());
            while let Some(lists) = values.as_list_opt::<i32>() {
                levels.push(lists.offsets().clone());
                values = lists.values().clone();
            }
            let levels = &levels[usize::from(is_single)..];
            let rows = levels.first().map_or(values.len(), |outer| outer.len() - 1);
            let longest = levels.iter().map(|level| level.lengths().max().unwrap_or(0));
            Tensor::Sparse {
                indices: coordinates(levels, values.len()),
                values: Dense::of(&values, dtype),
                dense_shape: integers(
                    [rows].into_iter().chain(longest).map(|size| size as i64).collect(),
                ),
            }
        }
        Feature::Sparse { dtype, ref size, .. } => {
            sparse(array, dtype, size.as_slice(), is_single)?
        }
        _ => match Tensor::of(array, &Form::for_tensorflow(feature))? {
            Tensor::Dense(values) => Tensor::Dense(unbatched(values)),
            Tensor::Ragged { values, .. } if is_single => *values,
            other => other,
        },
    })
}

fn pad(
    lists: &Lists,
    dtype: DType,
    padding: Option<&ArrayRef>,
    budget: SizeBudget,
) -> FaultResult<Dense> {
    let Dense { mut shape, elements } = Dense::of(&lists.values, dtype);
    let (width, longest) =
        (shape[1..].iter().product::<usize>(), lists.offsets.lengths().max().unwrap_or(0));
    shape.splice(..1, [lists.len(), longest]);
    if lists.len() * longest == lists.values.len() {
        return Ok(Dense { shape, elements });
    }
    let item_size =
        dtype.size().unwrap_or(8 + padding.map_or(0, |padding| arrays::size_of(padding)));
    budget.allow(lists.len() * longest, width * item_size)?;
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
    Dense { shape: vec![count, rank], ..integers(indices) }
}

fn sparse(array: &ArrayRef, dtype: DType, size: &[i64], is_single: bool) -> FaultResult<Tensor> {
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
    let indices = Dense { shape: vec![values.values.len(), dense_shape.len()], ..integers(all) };
    Ok(Tensor::Sparse {
        indices,
        values: Dense::of(&values.values, dtype),
        dense_shape: integers(dense_shape),
    })
}
