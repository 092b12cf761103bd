//! Nested lists from values and their partitions, each checked against its own record.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::OffsetBuffer;

use super::key_data::KeyData;
use crate::common::arrays::{self, Lists};
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::common::limits::SizeBudget;
use crate::spec::{DType, Partition};

/// `keyed` holds the data of the partitions that have a key, in order.
pub(super) fn partitioned(
    mut lists: Lists,
    partitions: &[Partition],
    keyed: &[KeyData],
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    let mut keyed = keyed.iter().rev();
    for partition in partitions.iter().rev() {
        lists = match (partition, partition.key().and_then(|_| keyed.next())) {
            (Partition::UniformRowLength { length }, _) => group_evenly(lists, &[*length])?,
            (_, Some(input)) => group(lists, partition, input.lists(DType::Int64)?, budget)?,
            (_, None) => lists,
        };
    }
    lists.into_array()
}

/// Makes each list's items into elements of `shape`.
pub(super) fn group_evenly(lists: Lists, shape: &[usize]) -> FaultResult<Lists> {
    let width: usize = shape.iter().product();
    if shape.is_empty() {
        return Ok(lists);
    }
    if let Some((row, length)) =
        lists.offsets.lengths().enumerate().find(|(_, length)| length % width != 0)
    {
        return Err(Fault::at(
            ErrorKind::Shape,
            row,
            format!("its {length} items do not divide into groups of {width}"),
        ));
    }
    let groups = lists.values.len() / width;
    let offsets = arrays::offsets_of(lists.offsets.lengths().map(|length| length / width))?;
    Ok(Lists {
        offsets,
        values: arrays::shaped(lists.values, shape, groups, None)?,
        nulls: lists.nulls,
    })
}

/// Cuts each list of `items` into rows, as the same record's list in `parts` says.
pub(super) fn group(
    items: Lists,
    partition: &Partition,
    parts: Lists,
    budget: SizeBudget,
) -> FaultResult<Lists> {
    let key = partition.key().unwrap_or_default();
    let numbers = parts.values.as_primitive::<Int64Type>().values();
    let (mut inner, mut outer) =
        (Vec::with_capacity(numbers.len() + 1), Vec::with_capacity(items.len() + 1));
    inner.push(0);
    outer.push(0);
    for row in 0..items.len() {
        let (range, numbers) = (items.range(row), &numbers[parts.range(row)]);
        if let (Partition::ValueRowIds { .. }, Some(&last @ 0..)) = (partition, numbers.last()) {
            if last as usize >= budget.value_bytes.min(i32::MAX as usize) / 4 {
                return Err(Fault::at(
                    ErrorKind::Limit,
                    row,
                    format!("the row id {last} in '{key}' is past the limit (max_value_bytes)"),
                ));
            }
            budget.allow(inner.len() + last as usize, 4)?;
        }
        let start = range.start as i32;
        if append_ends(partition, numbers, range.len() as i64, |end| inner.push(start + end as i32))
            .is_none()
        {
            let cause = format!(
                "the partition '{key}' does not divide this record's {} items into rows in order",
                range.len()
            );
            return Err(Fault::at(ErrorKind::Shape, row, cause));
        }
        outer.push(i32::try_from(inner.len() - 1).map_err(|_| Fault::too_large())?);
    }
    Ok(Lists {
        offsets: OffsetBuffer::new(outer.into()),
        nulls: arrays::present_in_any([items.nulls.as_ref(), parts.nulls.as_ref()].into_iter()),
        values: arrays::list(OffsetBuffer::new(inner.into()), items.values, None)?,
    })
}

/// Reports where each row ends. `None` unless the rows cover exactly `items`, in order.
fn append_ends(
    partition: &Partition,
    numbers: &[i64],
    items: i64,
    mut report: impl FnMut(i64),
) -> Option<()> {
    let mut last = 0;
    let mut end_at = |end: i64| {
        (last..=items).contains(&end).then(|| {
            last = end;
            report(end)
        })
    };
    match (partition, numbers) {
        (_, []) => {}
        (Partition::RowSplits { .. }, [0, ends @ ..]) | (Partition::RowLimits { .. }, ends) => {
            ends.iter().try_for_each(|&end| end_at(end))?
        }
        (Partition::RowStarts { .. }, [0, ends @ ..]) => {
            ends.iter().chain([&items]).try_for_each(|&end| end_at(end))?
        }
        (Partition::RowLengths { .. }, lengths) => {
            lengths.iter().try_fold(0i64, |start, &length| {
                start.checked_add(length).filter(|&end| end_at(end).is_some())
            })?;
        }
        (Partition::ValueRowIds { .. }, ids)
            if ids[0] >= 0 && ids.len() as i64 == items && ids.is_sorted() =>
        {
            let mut row = 0;
            for (index, &id) in ids.iter().enumerate() {
                (row..id).try_for_each(|_| end_at(index as i64))?;
                row = id;
            }
            end_at(items)?;
        }
        _ => return None,
    }
    (last == items).then_some(())
}
