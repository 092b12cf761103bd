//! Sparse columns: `struct<indices, values, dense_shape>`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, UInt32Array};
use arrow_select::take::take;

use super::key_data::KeyData;
use crate::common::arrays::{self, Lists};
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::spec::{DType, OneOrMany};

pub(super) fn build(
    mut values: Lists,
    inputs: &[KeyData],
    index_key: &OneOrMany<String>,
    size: &[i64],
    already_sorted: bool,
) -> FaultResult<ArrayRef> {
    let axes =
        inputs.iter().map(|input| input.lists(DType::Int64)).collect::<FaultResult<Vec<_>>>()?;
    for (axis, input) in axes.iter().zip(inputs) {
        if let Some(row) =
            (0..values.len()).find(|&row| axis.offsets[row + 1] != values.offsets[row + 1])
        {
            let (values, indices) = (values.range(row).len(), axis.range(row).len());
            return Err(Fault::at(
                ErrorKind::Shape,
                row,
                format!("it has {values} values, but '{}' has {indices} indices", input.name),
            ));
        }
    }
    let nulls =
        arrays::present_in_any(axes.iter().chain([&values]).map(|lists| lists.nulls.as_ref()));
    let mut indices = match &axes[..] {
        [only] => only.values.clone(),
        _ => {
            let axes: Vec<_> =
                axes.iter().map(|axis| axis.values.as_primitive::<Int64Type>().values()).collect();
            Arc::new(Int64Array::from_iter_values(
                (0..values.values.len()).flat_map(|entry| axes.iter().map(move |axis| axis[entry])),
            ))
        }
    };
    let order = if already_sorted {
        None
    } else {
        sorted_order(&values, indices.as_primitive::<Int64Type>().values(), axes.len())
    };
    if matches!(index_key, OneOrMany::Many(_)) {
        indices = arrays::fixed_list(indices, axes.len(), values.values.len(), None)?;
    }
    if let Some(order) = order {
        indices = take(&indices, &order, None)?;
        values.values = take(&values.values, &order, None)?;
    }
    let shapes = Arc::new(Int64Array::from(size.repeat(values.len())));
    let children = vec![
        ("indices", arrays::list(values.offsets.clone(), indices, None)?),
        ("values", arrays::list(values.offsets.clone(), values.values.clone(), None)?),
        (
            "dense_shape",
            arrays::list(
                arrays::offsets_of(std::iter::repeat_n(size.len(), values.len()))?,
                shapes,
                None,
            )?,
        ),
    ];
    arrays::structure(children, nulls)
}

/// The entries in order of their indices within each row, or `None` if they already are.
fn sorted_order(rows: &Lists, indices: &[i64], rank: usize) -> Option<UInt32Array> {
    let index = |entry: usize| &indices[entry * rank..][..rank];
    let is_sorted = |row| {
        if rank == 1 {
            indices[rows.range(row)].is_sorted()
        } else {
            rows.range(row).map(index).is_sorted()
        }
    };
    let first = (0..rows.len()).find(|&row| !is_sorted(row))?;
    let mut order: Vec<u32> = (0..rows.values.len() as u32).collect();
    // Small indices sort fastest as plain numbers, with the entry in the low half to keep ties in order.
    let is_small = rank == 1 && indices.iter().all(|&index| u32::try_from(index).is_ok());
    let mut packed = Vec::new();
    for row in first..rows.len() {
        let entries = &mut order[rows.range(row)];
        if is_small {
            packed.extend(
                entries
                    .iter()
                    .map(|&entry| (indices[entry as usize] as u64) << 32 | u64::from(entry)),
            );
            packed.sort_unstable();
            entries.iter_mut().zip(packed.drain(..)).for_each(|(entry, both)| *entry = both as u32);
        } else {
            entries.sort_by_key(|&entry| index(entry as usize));
        }
    }
    Some(order.into())
}
