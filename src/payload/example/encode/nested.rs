//! Takes structs and lists apart into the flat columns that they are stored as. `spec::nesting` has
//! the rules.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;

use super::packing;
use super::values::{
    as_lists, child, children, refuse_nulls, require_length, require_lists, to_dtype, unnest,
};
use crate::common::arrays::{self, Lists};
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::spec::DType;
use crate::spec::nesting::{Flat, Stored};

/// Each flat feature with its column.
pub(super) type FlatColumns<'a> = Vec<(&'a Flat, ArrayRef)>;

pub(super) fn flatten<'a>(
    stored: &'a Stored,
    column: ArrayRef,
    out: &mut FlatColumns<'a>,
) -> FaultResult<()> {
    match stored {
        Stored::Flat(flat) => out.push((flat, column)),
        Stored::Struct { name, depth, fields } => {
            let only_known = |structs: ArrayRef| {
                let is_unknown = |found: &&String| fields.iter().all(|(known, _)| known != *found);
                match children(&structs)?.iter().map(|(field, _)| field.name()).find(is_unknown) {
                    Some(extra) => Err(Fault::fatal(
                        ErrorKind::Type,
                        0,
                        format!("the spec has no place for the field '{extra}'"),
                    )),
                    None => Ok(structs.clone()),
                }
            };
            let column = inside(column, *depth, &only_known).map_err(|fault| fault.of(name))?;
            for (field_name, field) in fields {
                let own = inside(column.clone(), *depth, &|structs| child(&structs, field_name));
                flatten(field, own.map_err(|fault| fault.of(name))?, out)?;
            }
        }
        Stored::FixedLength { name, depth, length, lists } => {
            let checked =
                |lists: ArrayRef| require_length(&require_lists(&lists)?, *length).map(|()| lists);
            flatten(lists, inside(column, *depth, &checked).map_err(|fault| fault.of(name))?, out)?;
        }
        Stored::Rows { values, lengths } => {
            let mut lists = require_lists(&column)?;
            for flat in lengths {
                let (flatter, rows) = unnest(&lists)?;
                let numbers = Int64Array::from_iter_values(
                    rows.offsets.lengths().map(|length| length as i64),
                );
                out.push((flat, Lists { values: Arc::new(numbers), ..lists }.into_array()?));
                lists = flatter;
            }
            out.push((values, lists.into_array()?));
        }
        Stored::Unsigned(signed) => flatten(signed, as_signed(column)?, out)?,
        Stored::Shaped { name, depth, dtype, pattern, values, shapes } => {
            let take_apart =
                |arrays: &ArrayRef| packing::with_nested_shapes(arrays, Some(pattern), *dtype);
            let flat =
                inside(column.clone(), *depth, &|arrays| take_apart(&arrays)?.0.into_array());
            flatten(values, flat.map_err(|fault| fault.of(name))?, out)?;
            if let Some(shapes) = shapes {
                let shapes_of = |arrays: ArrayRef| {
                    let (flat, sizes) = take_apart(&arrays)?;
                    let sizes = Int64Array::from_iter_values(
                        sizes.into_iter().flatten().map(|size| size as i64),
                    );
                    arrays::fixed_list(Arc::new(sizes), pattern.len(), flat.len(), flat.nulls)
                };
                flatten(shapes, inside(column, *depth, &shapes_of)?, out)?;
            }
        }
    }
    Ok(())
}

/// Replaces the items that lie `depth` list levels down.
fn inside(
    array: ArrayRef,
    depth: usize,
    change: &dyn Fn(ArrayRef) -> FaultResult<ArrayRef>,
) -> FaultResult<ArrayRef> {
    if depth == 0 {
        return change(array);
    }
    let lists = require_lists(&array)?;
    refuse_nulls(&lists)?;
    lists.map_values(|items| inside(items, depth - 1, change))?.into_array()
}

/// The bits of uint64 values as int64, inside any levels of lists.
fn as_signed(array: ArrayRef) -> FaultResult<ArrayRef> {
    match as_lists(&array)? {
        Some(lists) => lists.map_values(as_signed)?.into_array(),
        None => arrays::reinterpreted(&to_dtype(&array, DType::UInt64, false)?, &DataType::Int64),
    }
}
