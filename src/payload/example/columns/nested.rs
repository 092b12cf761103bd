//! Structs and lists from the flat columns that they are stored as. `spec::nesting` has the rules.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::{dense, embedded, ragged};
use crate::common::arrays::{self, Lists};
use crate::common::dtype::element_count;
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::common::limits::SizeBudget;
use crate::spec::Partition;
use crate::spec::nesting::{Flat, Stored};

/// The columns of [`Stored::flat`], each built when it is taken.
type FlatColumns<'a> = dyn Iterator<Item = FaultResult<ArrayRef>> + 'a;

pub(super) fn build(
    stored: &Stored,
    columns: &mut FlatColumns,
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    match stored {
        Stored::Flat(flat) => take(flat, columns),
        Stored::Struct { name, depth, fields } => {
            let children = fields.iter().map(|(_, field)| build(field, columns, budget));
            let structure = |children: Vec<ArrayRef>| {
                arrays::structure(
                    fields.iter().map(|(name, _)| &**name).zip(children).collect(),
                    None,
                )
            };
            inside(children.collect::<FaultResult<_>>()?, *depth, &structure)
                .map_err(|fault| fault.of(name))
        }
        Stored::FixedLength { name, depth, length, lists } => {
            let fixed = |lists: Vec<ArrayRef>| with_length(Lists::of(&lists[0])?, *length);
            inside(vec![build(lists, columns, budget)?], *depth, &fixed)
                .map_err(|fault| fault.of(name))
        }
        Stored::Rows { values, lengths } => {
            let mut lists = Lists::of(&take(values, columns)?)?;
            let levels = lengths.iter().map(|flat| Ok((flat.name.clone(), take(flat, columns)?)));
            for (key, numbers) in levels.collect::<FaultResult<Vec<_>>>()?.into_iter().rev() {
                lists = ragged::group(
                    lists,
                    &Partition::RowLengths { key },
                    Lists::of(&numbers)?,
                    budget,
                )
                .map_err(|fault| fault.of(&values.name))?;
            }
            lists.into_array()
        }
        Stored::Unsigned(signed) => {
            arrays::reinterpreted(&build(signed, columns, budget)?, &DataType::UInt64)
        }
        Stored::Shaped { name, depth, pattern, values, shapes, .. } => {
            let parts = [values].into_iter().chain(shapes).map(|part| build(part, columns, budget));
            let shaped = |parts: Vec<ArrayRef>| {
                with_shapes(Lists::of(&parts[0])?, parts.get(1), pattern, budget)
            };
            inside(parts.collect::<FaultResult<_>>()?, *depth, &shaped)
                .map_err(|fault| fault.of(name))
        }
    }
}

fn take(flat: &Flat, columns: &mut FlatColumns) -> FaultResult<ArrayRef> {
    let column = columns.next().expect("there is a column for each flat feature");
    let check = |array: ArrayRef| {
        dense::require(array.nulls().filter(|_| flat.is_required), "it is missing").map(|()| array)
    };
    column.and_then(check).map_err(|fault| fault.of(&flat.name))
}

/// Combines the items that lie `depth` list levels down in each of `parts`, whose levels must agree.
fn inside(
    parts: Vec<ArrayRef>,
    depth: usize,
    combine: &dyn Fn(Vec<ArrayRef>) -> FaultResult<ArrayRef>,
) -> FaultResult<ArrayRef> {
    if depth == 0 {
        return combine(parts);
    }
    let all = parts.iter().map(Lists::of).collect::<FaultResult<Vec<_>>>()?;
    let offsets = all[0].offsets.clone();
    for other in all[1..].iter().filter(|other| other.offsets != offsets) {
        let mut pairs = offsets.lengths().zip(other.offsets.lengths()).enumerate();
        if let Some((row, (ours, theirs))) = pairs.find(|(_, (a, b))| a != b) {
            let cause = format!(
                "the fields of this list differ in length: one has {ours} items, and another {theirs}"
            );
            return Err(Fault::at(ErrorKind::Shape, row, cause));
        }
    }
    let nulls = arrays::present_in_any(all.iter().map(|lists| lists.nulls.as_ref()));
    let items = inside(all.into_iter().map(|lists| lists.values).collect(), depth - 1, combine);
    arrays::list(offsets.clone(), items.map_err(|fault| fault.within(&offsets))?, nulls)
}

fn with_length(lists: Lists, length: usize) -> FaultResult<ArrayRef> {
    match lists.offsets.lengths().enumerate().find(|&(_, found)| found != length) {
        None => arrays::fixed_list(lists.values.clone(), length, lists.len(), None),
        Some((row, found)) => Err(Fault::at(
            ErrorKind::Shape,
            row,
            format!("a list has {found} items, but its length should be {length}"),
        )),
    }
}

/// Without `shapes`, the one unknown dimension of `pattern` is whatever the values call for.
fn with_shapes(
    lists: Lists,
    shapes: Option<&ArrayRef>,
    pattern: &[Option<usize>],
    budget: SizeBudget,
) -> FaultResult<ArrayRef> {
    let stated = shapes
        .map(|shapes| shapes.as_fixed_size_list().values().as_primitive::<Int64Type>().values());
    let known: usize = pattern.iter().flatten().product();
    let mut sizes = Vec::with_capacity(lists.len() * pattern.len());
    for row in (0..lists.len()).filter(|&row| lists.is_present(row)) {
        let (count, start) = (lists.range(row).len(), sizes.len());
        match stated {
            Some(stated) => sizes.extend(
                stated[row * pattern.len()..][..pattern.len()].iter().map(|&size| size as usize),
            ),
            None => sizes.extend(pattern.iter().map(|size| size.unwrap_or(count / known))),
        }
        let shape = &sizes[start..];
        if element_count(shape.iter().copied()) != Some(count) || !embedded::fits(shape, pattern) {
            let cause = format!(
                "its {count} values do not fit their shape, or that does not fit {}",
                embedded::show(pattern)
            );
            return Err(Fault::at(ErrorKind::Shape, row, cause));
        }
    }
    let present = embedded::nest(lists.values, pattern, &sizes, budget)?;
    dense::spread(present, lists.nulls.as_ref(), None, budget)
}
