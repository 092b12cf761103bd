//! Any Arrow layout to plain lists, and any element type to the one wanted, refusing every loss.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use half::bf16;

use crate::arrays::{self, Lists};
use crate::decode::Kind;
use crate::error::{Fault, Faulty};
use crate::spec::DType;

/// `None` unless `array` is some kind of list. The result starts at zero, ends with its values, and
/// has nothing under its nulls.
pub(super) fn as_lists(array: &ArrayRef) -> Faulty<Option<Lists>> {
    let (offsets, values) = match array.data_type() {
        DataType::List(_) | DataType::FixedSizeList(..) => {
            let Lists { offsets, values, .. } = Lists::of(array)?;
            let (start, end) = (offsets[0] as usize, offsets[array.len()] as usize);
            (
                if start == 0 { offsets } else { arrays::offsets_of(offsets.lengths())? },
                values.slice(start, end - start),
            )
        }
        DataType::LargeList(_) => {
            let (offsets, values) =
                (array.as_list::<i64>().offsets(), array.as_list::<i64>().values());
            (
                arrays::offsets_of(offsets.lengths())?,
                values.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize),
            )
        }
        DataType::ListView(item) | DataType::LargeListView(item) => {
            return as_lists(&cast(array, &DataType::LargeList(item.clone()))?);
        }
        _ => return Ok(None),
    };
    let lists = Lists {
        offsets,
        values,
        nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(),
    };
    let Some(nulls) = &lists.nulls else { return Ok(Some(lists)) };
    if nulls.valid_indices().map(|row| lists.range(row).len()).sum::<usize>() == lists.values.len()
    {
        return Ok(Some(lists));
    }
    let kept: BooleanArray = lists
        .offsets
        .lengths()
        .zip(nulls)
        .flat_map(|(length, is_valid)| std::iter::repeat_n(Some(is_valid), length))
        .collect();
    let offsets = arrays::offsets_of(
        lists
            .offsets
            .lengths()
            .zip(nulls)
            .map(|(length, is_valid)| if is_valid { length } else { 0 }),
    )?;
    Ok(Some(Lists {
        offsets,
        values: arrow_select::filter::filter(&lists.values, &kept)?,
        nulls: lists.nulls,
    }))
}

pub(super) fn require_lists(array: &ArrayRef) -> Faulty<Lists> {
    match as_lists(array)? {
        Some(lists) => Ok(lists),
        None if *array.data_type() == DataType::Null => {
            Ok(Lists::absent(&DataType::Null, array.len()))
        }
        None => Err(Fault::fatal(
            0,
            format!("the spec calls for a list here, but the column has {}", array.data_type()),
        )),
    }
}

/// Each row as a list of itself alone, or of nothing if it is null.
pub(super) fn singletons(array: &ArrayRef) -> Faulty<Lists> {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Lists {
            offsets: arrays::offsets_of(std::iter::repeat_n(1, array.len()))?,
            values: array.clone(),
            nulls: None,
        });
    };
    let rows = UInt32Array::from_iter_values(nulls.inner().set_indices_u32());
    Ok(Lists {
        offsets: arrays::offsets_of(nulls.iter().map(usize::from))?,
        values: arrow_select::take::take(array, &rows, None)?,
        nulls: Some(nulls),
    })
}

pub(super) fn refuse_nulls(lists: &Lists) -> Faulty<()> {
    match arrays::first_null(lists.values.logical_nulls().as_ref()) {
        None => Ok(()),
        Some(at) => Err(Fault::at(
            at,
            "a list holds a null, which an Example cannot; fill or drop the nulls first",
        )
        .within(&lists.offsets)),
    }
}

/// Takes one level off lists of lists. Returns the inner lists too.
pub(super) fn unnest(outer: &Lists) -> Faulty<(Lists, Lists)> {
    refuse_nulls(outer)?;
    let inner = require_lists(&outer.values)?;
    let offsets = arrays::rising_offsets(
        outer.offsets.iter().map(|&at| inner.offsets[at as usize]).collect(),
    );
    Ok((Lists { offsets, values: inner.values.clone(), nulls: outer.nulls.clone() }, inner))
}

/// Takes off one level for each dimension, checking its size.
pub(super) fn flatten(mut lists: Lists, shape: &[usize]) -> Faulty<Lists> {
    for &size in shape {
        let (flatter, inner) = unnest(&lists)?;
        if let Some((at, found)) =
            inner.offsets.lengths().enumerate().find(|&(_, found)| found != size)
        {
            return Err(Fault::at(
                at,
                format!("a list has {found} values, but the spec expects {size}"),
            )
            .within(&lists.offsets));
        }
        lists = flatter;
    }
    Ok(lists)
}

fn kind_of(data_type: &DataType) -> Faulty<Kind> {
    use DataType::*;
    Ok(match data_type {
        Dictionary(_, values) => kind_of(values)?,
        RunEndEncoded(_, values) => kind_of(values.data_type())?,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) | Utf8 | LargeUtf8 | Utf8View => {
            Kind::Bytes
        }
        other if other.is_floating() => Kind::Float,
        other if other.is_integer() || *other == Boolean => Kind::Int64,
        List(_) | LargeList(_) | ListView(_) | LargeListView(_) | FixedSizeList(..) => {
            return Err(Fault::fatal(
                0,
                "it holds nested lists; name it in sequence_features=, or in features= as a RaggedFeature with partitions or a TensorFeature",
            ));
        }
        other => {
            return Err(Fault::fatal(
                0,
                format!(
                    "an Example has no counterpart for {other}; cast it to an integer, float or string, or leave it out"
                ),
            ));
        }
    })
}

/// The lists with values as an Example stores them. Without a dtype, their own type decides.
pub(super) fn to_stored(lists: Lists, dtype: Option<DType>, may_round: bool) -> Faulty<Lists> {
    refuse_nulls(&lists)?;
    let dtype = match dtype {
        Some(dtype) => dtype,
        None if *lists.values.data_type() != DataType::Null => {
            DType::of_kind(kind_of(lists.values.data_type())?)
        }
        None => match (0..lists.len()).find(|&row| lists.is_present(row)) {
            Some(row) => {
                return Err(Fault::at(
                    row,
                    "its lists are all empty and have no type; give it one with features=",
                ));
            }
            None => DType::Int64,
        },
    };
    let stored = DType::of_kind(dtype.kind().unwrap_or(Kind::Int64));
    lists.map_values(|values| to_dtype(&to_dtype(&values, dtype, may_round)?, stored, false))
}

/// `values` has no nulls. Only a float dtype that the user has named may round.
pub(crate) fn to_dtype(values: &ArrayRef, dtype: DType, may_round: bool) -> Faulty<ArrayRef> {
    let (from, to) = (values.data_type(), dtype.arrow());
    if *from == DataType::Null || *from == to && dtype != DType::BFloat16 {
        return Ok(cast(values, &to)?);
    }
    let kinds = (kind_of(from)?, kind_of(&to)?);
    if kinds.0 != kinds.1 && !(kinds == (Kind::Int64, Kind::Float) && may_round) {
        return Err(Fault::fatal(0, format!("the spec says {dtype}, but the column has {from}")));
    }
    let mut converted = cast(values, &to)?;
    if dtype == DType::BFloat16 {
        converted = Arc::new(
            converted
                .as_primitive::<arrow_array::types::Float32Type>()
                .unary::<_, arrow_array::types::Float32Type>(|value| bf16::from_f32(value).into()),
        );
    }
    let lost = match kinds.1 {
        Kind::Float => {
            let (before, after) =
                (cast(values, &DataType::Float64)?, cast(&converted, &DataType::Float64)?);
            let mut pairs = before
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .zip(after.as_primitive::<Float64Type>().values());
            pairs.position(|(before, after)| {
                before != after && !before.is_nan() && !(may_round && after.is_finite())
            })
        }
        Kind::Int64 if dtype == DType::Bool => {
            let wide = cast(values, &DataType::Float64)?;
            wide.as_primitive::<Float64Type>()
                .values()
                .iter()
                .position(|&value| value != 0.0 && value != 1.0)
        }
        _ => arrays::first_null(converted.nulls()),
    };
    let Some(at) = lost else { return Ok(converted) };
    let value = arrow_cast::display::array_value_to_string(&values.slice(at, 1), 0)?;
    let way_out = match kinds.1 {
        Kind::Float if !may_round => {
            "; to round it, give the column a float32 spec (features=, --spec); to keep it, a TensorFeature"
        }
        Kind::Float | Kind::Int64 => "; a TensorFeature or RawFeature can hold it",
        Kind::Bytes => "",
    };
    Err(Fault::at(at, format!("the value {value:.40} does not fit {dtype}{way_out}")))
}

/// A struct's children, each null where the struct is.
pub(super) fn children(array: &ArrayRef) -> Faulty<Vec<(&Field, ArrayRef)>> {
    let parent = array.as_struct_opt().ok_or_else(|| {
        Fault::fatal(
            0,
            format!("the spec calls for a struct, but the column has {}", array.data_type()),
        )
    })?;
    let masked = |child: &ArrayRef| match parent.nulls() {
        Some(nulls) if *child.data_type() != DataType::Null => {
            arrow_select::nullif::nullif(child, &BooleanArray::new(!nulls.inner(), None))
        }
        _ => Ok(child.clone()),
    };
    parent
        .fields()
        .iter()
        .zip(parent.columns())
        .map(|(field, child)| Ok((&**field, masked(child)?)))
        .collect()
}

pub(super) fn child(array: &ArrayRef, name: &str) -> Faulty<ArrayRef> {
    let found = children(array)?.into_iter().find(|(field, _)| field.name() == name);
    found.map(|(_, child)| child).ok_or_else(|| {
        Fault::fatal(0, format!("the spec calls for a struct with the field '{name}'"))
    })
}
