//! From the three stored types to the dtype that was asked for, without changing any value.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Int64Type};
use arrow_cast::cast;
use half::{bf16, f16};

use crate::decode::text;
use crate::error::{Fault, Faulty};
use crate::spec::DType;

/// `values` is as `dtype`'s kind is stored: int64, float32 or binary, which inference may have made
/// strings. Null slots hold zero.
pub(crate) fn to_dtype(values: ArrayRef, dtype: DType) -> Faulty<ArrayRef> {
    let within = |least: i64, most: i64| {
        all_fit(values.as_primitive::<Int64Type>().values(), dtype, |value| {
            (least..=most).contains(&value)
        })
    };
    let exact = |round: fn(f32) -> f32| {
        all_fit(values.as_primitive::<Float32Type>().values(), dtype, |value| {
            value.is_nan() || round(value) == value
        })
    };
    match dtype {
        // The cast below turns strings back into bytes, if need be.
        DType::String | DType::Utf8 if values.data_type().is_string() => {}
        DType::Int64 | DType::Float32 | DType::String => return Ok(values),
        DType::Utf8 => return Ok(Arc::new(text::to_strings(values.as_binary())?)),
        DType::Float16 => {
            exact(|value| f16::from_f32(value).into())?;
            return Ok(Arc::new(
                values.as_primitive::<Float32Type>().unary::<_, Float16Type>(f16::from_f32),
            ));
        }
        DType::BFloat16 => exact(|value| bf16::from_f32(value).into())?,
        DType::Bool => within(0, 1)?,
        DType::Int8 => within(i8::MIN.into(), i8::MAX.into())?,
        DType::Int16 => within(i16::MIN.into(), i16::MAX.into())?,
        DType::Int32 => within(i32::MIN.into(), i32::MAX.into())?,
        DType::UInt8 => within(0, u8::MAX.into())?,
        DType::UInt16 => within(0, u16::MAX.into())?,
        DType::UInt32 => within(0, u32::MAX.into())?,
        DType::UInt64 => within(0, i64::MAX)?,
        DType::Float64 | DType::Complex64 | DType::Complex128 | DType::Null => {}
    }
    Ok(cast(&values, &dtype.arrow())?)
}

fn all_fit<T: Copy + std::fmt::Display>(
    values: &[T],
    dtype: DType,
    fits: impl Fn(T) -> bool,
) -> Faulty<()> {
    match values.iter().position(|&value| !fits(value)) {
        None => Ok(()),
        Some(at) => Err(Fault::at(at, format!("the value {} does not fit {dtype}", values[at]))),
    }
}
