//! Default values, from their JSON form: numbers, `"nan"`, `"inf"`, text, or `{"base64": ...}`.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Float64Array, Int64Array, UInt64Array};
use base64::prelude::*;
use serde_json::Value;

use super::DType;
use crate::assemble::convert;
use crate::decode::Kind;

/// Exactly `count` elements of `dtype`. As in TensorFlow, a default is reshaped but never broadcast.
pub(crate) fn to_array(value: &Value, dtype: DType, count: usize) -> Result<ArrayRef, String> {
    let mut elements = Vec::new();
    flatten(value, &mut elements);
    if elements.len() != count {
        return Err(format!(
            "default_value has {} elements, but {count} are needed",
            elements.len()
        ));
    }
    let elements = elements.into_iter();
    let wrong_type = || format!("default_value does not fit {dtype}");
    let stored = match dtype.kind() {
        _ if dtype == DType::UInt64 => {
            return elements
                .map(Value::as_u64)
                .collect::<Option<Vec<_>>>()
                .map(|values| Arc::new(UInt64Array::from(values)) as _)
                .ok_or_else(wrong_type);
        }
        Some(Kind::Float) => {
            let values = Float64Array::from(
                elements.map(float).collect::<Option<Vec<_>>>().ok_or_else(wrong_type)?,
            );
            return crate::encode::values::to_dtype(&(Arc::new(values) as _), dtype, true)
                .map_err(|_| wrong_type());
        }
        Some(Kind::Int64) => elements
            .map(integer)
            .collect::<Option<Vec<_>>>()
            .map(|values| Arc::new(Int64Array::from(values)) as ArrayRef),
        _ => elements
            .map(bytes)
            .collect::<Option<Vec<_>>>()
            .map(|values| Arc::new(BinaryArray::from_iter_values(values)) as ArrayRef),
    };
    stored.and_then(|values| convert::to_dtype(values, dtype).ok()).ok_or_else(wrong_type)
}

fn flatten<'a>(value: &'a Value, elements: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, elements)),
        element => elements.push(element),
    }
}

fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or(value.as_bool().map(i64::from))
}

fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(word @ ("nan" | "inf" | "-inf")) => word.parse().ok(),
        _ => value.as_f64(),
    }
}

fn bytes(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.clone().into_bytes()),
        _ => BASE64_STANDARD.decode(value.get("base64")?.as_str()?).ok(),
    }
}
