//! Arrays hidden in bytes values: `RawFeature` and `TensorFeature`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, Int64Array};

use super::dense;
use crate::common::arrays::{self, Lists};
use crate::common::dtype::element_count;
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::common::limits::SizeBudget;

use crate::spec::{Codec, DType, Feature};
use crate::wire::elements::ElementsBuilder;
use crate::wire::{compression, raw, tensor_proto};

type Pattern = [Option<usize>];

pub(super) fn build(lists: Lists, feature: &Feature, budget: SizeBudget) -> FaultResult<ArrayRef> {
    let repeated = matches!(
        feature,
        Feature::Raw { repeated: true, .. } | Feature::Tensor { repeated: true, .. }
    );
    if !repeated {
        dense::require_count(&lists, 1)?;
    }
    let lists = lists.map_values(|values| match feature {
        Feature::Raw { dtype, shape, little_endian, fixed_length, compression, .. } => {
            let format = raw::Format {
                dtype: *dtype,
                little_endian: *little_endian,
                fixed_length: *fixed_length,
            };
            from_raw(
                values.as_binary(),
                format,
                *compression,
                shape.as_deref().unwrap_or(&[None]),
                budget,
            )
        }
        Feature::Tensor { dtype, shape, .. } => {
            from_tensors(values.as_binary(), *dtype, shape.as_deref(), budget)
        }
        _ => Ok(values),
    })?;
    if repeated {
        return lists.into_array();
    }
    dense::spread(lists.values, lists.nulls.as_ref(), None, budget)
}

fn from_raw(
    values: &BinaryArray,
    format: raw::Format,
    codec: Option<Codec>,
    pattern: &Pattern,
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    let mut elements = ElementsBuilder::new(format.dtype, values.value_data().len());
    let known = element_count(pattern.iter().flatten().copied()).unwrap_or(1);
    let (mut sizes, mut inflated) = (Vec::new(), Vec::new());
    for (row, mut value) in values.iter().flatten().enumerate() {
        let fault = |fault: Fault| fault.in_row(row);
        if let Some(codec) = codec {
            let end = compression::decompress(codec, value, budget.value_bytes, &mut inflated, 0)
                .map_err(fault)?;
            value = &inflated[..end];
        }
        let count = format.count(value, budget.value_bytes).map_err(fault)?;
        if count % known != 0 || count != known && !pattern.contains(&None) {
            return Err(Fault::at(
                ErrorKind::Shape,
                row,
                format!("its {count} elements do not fit the shape {}", show(pattern)),
            ));
        }
        budget.allow(elements.size() + format.fixed_length.unwrap_or(value.len()), 1)?;
        format.decode(value, elements.grow(count));
        sizes.extend(pattern.iter().map(|size| size.unwrap_or(count / known)));
    }
    nest(elements.finish().into_arrow()?, pattern, &sizes, budget)
}

fn from_tensors(
    values: &BinaryArray,
    dtype: DType,
    pattern: Option<&Pattern>,
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    let mut elements = ElementsBuilder::new(dtype, values.value_data().len());
    let (mut sizes, mut ranks, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for (row, value) in values.iter().flatten().enumerate() {
        let shape = tensor_proto::parse(value, budget.value_bytes, &mut elements)
            .map_err(|fault| fault.in_row(row))?;
        budget.allow(elements.size(), 1)?;
        if let Some(pattern) = pattern.filter(|pattern| !fits(&shape, pattern)) {
            return Err(Fault::at(
                ErrorKind::Shape,
                row,
                format!("the tensor has shape {shape:?}, but the spec expects {}", show(pattern)),
            ));
        }
        ranks.push(shape.len());
        counts.push(shape.iter().product());
        sizes.extend(shape);
    }
    let flat = elements.finish().into_arrow()?;
    if let Some(pattern) = pattern {
        return nest(flat, pattern, &sizes, budget);
    }
    let sizes = Arc::new(Int64Array::from_iter_values(sizes.into_iter().map(|size| size as i64)));
    let values = arrays::list(arrays::offsets_of(counts.into_iter())?, flat, None)?;
    arrays::structure(
        vec![
            ("values", values),
            ("shape", arrays::list(arrays::offsets_of(ranks.into_iter())?, sizes, None)?),
        ],
        None,
    )
}

/// A list for each unknown dimension and a fixed-size list for each known one. `sizes` holds the
/// actual shapes, end to end.
pub(super) fn nest(
    mut values: ArrayRef,
    pattern: &Pattern,
    sizes: &[usize],
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    for (depth, size) in pattern.iter().enumerate().rev() {
        let groups = || {
            sizes
                .chunks(pattern.len())
                .map(|shape| (shape[..depth].iter().product::<usize>(), shape[depth]))
        };
        let count = groups().map(|(count, _)| count).sum();
        values = match size {
            Some(width) => arrays::fixed_list(values, *width, count, None)?,
            None => {
                // A shape such as [1e9, 0] has no elements, but as many lists.
                budget.allow(count, 4)?;
                arrays::list(
                    arrays::offsets_of(
                        groups().flat_map(|(count, length)| std::iter::repeat_n(length, count)),
                    )?,
                    values,
                    None,
                )?
            }
        };
    }
    Ok(values)
}

pub(super) fn fits(shape: &[usize], pattern: &Pattern) -> bool {
    pattern.len() == shape.len()
        && pattern
            .iter()
            .zip(shape)
            .all(|(wanted, size)| wanted.is_none_or(|wanted| wanted == *size))
}

pub(super) fn show(pattern: &Pattern) -> String {
    let sizes: Vec<_> =
        pattern.iter().map(|size| size.map_or("None".into(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
