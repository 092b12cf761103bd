//! The ops of `tfarrow.io`, on flat input. Python restores the shapes.

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::numpy_arrays::dense;
use super::objects::objects;
use super::strings::{Strings, run};
use crate::ops::elements::Elements;
use crate::ops::tensor_proto::{self, Content};
use crate::ops::tensors::Dense;
use crate::ops::{Effort, compressed, csv, json, number, raw};
use crate::options::Limits;
use crate::spec::DType;

type Object<'py> = Bound<'py, PyAny>;

fn dtype(name: &str) -> PyResult<DType> {
    name.parse().map_err(|error| PyValueError::new_err(format!("{error}")))
}

fn effort(max_value_bytes: Option<usize>) -> Effort {
    let usual = Limits::default();
    Effort {
        limits: Limits {
            max_value_bytes: max_value_bytes.unwrap_or(usual.max_value_bytes),
            ..usual
        },
        ..Effort::default()
    }
}

fn strings<'py>(py: Python<'py>, parts: &[Elements]) -> PyResult<Object<'py>> {
    objects(py, parts, &[parts.iter().map(Elements::len).sum()])
}

#[pyfunction]
pub(super) fn decode_raw<'py>(
    values: &Object<'py>,
    out_type: &str,
    little_endian: bool,
    fixed_length: Option<usize>,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let format = raw::Format { dtype: dtype(out_type)?, little_endian, fixed_length };
    dense(
        values.py(),
        run(values, effort(max_value_bytes), |values, effort| {
            raw::decode_raw(values, format, effort)
        })?,
    )
}

#[pyfunction]
pub(super) fn decode_compressed<'py>(
    values: &Object<'py>,
    codec: Option<&str>,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let codec = codec.map(|name| super::from_json(&format!("{name:?}"))).transpose()?;
    strings(
        values.py(),
        &run(values, effort(max_value_bytes), |values, effort| {
            compressed::decode_compressed(values, codec, effort)
        })?,
    )
}

#[pyfunction]
pub(super) fn decode_json_example<'py>(values: &Object<'py>) -> PyResult<Object<'py>> {
    strings(values.py(), &run(values, Effort::default(), json::decode_json_example)?)
}

#[pyfunction]
pub(super) fn to_number<'py>(values: &Object<'py>, out_type: &str) -> PyResult<Object<'py>> {
    let dtype = dtype(out_type)?;
    dense(
        values.py(),
        Dense::vector(run(values, Effort::default(), |values, effort| {
            number::to_number(values, dtype, effort)
        })?),
    )
}

#[pyfunction]
pub(super) fn decode_csv<'py>(
    records: &Object<'py>,
    columns: Vec<(String, Option<Vec<u8>>)>,
    delimiter: u8,
    use_quotes: bool,
    na_value: Vec<u8>,
    select: Option<Vec<usize>>,
) -> PyResult<Vec<Object<'py>>> {
    let columns = columns
        .into_iter()
        .map(|(name, default)| Ok(csv::Column { dtype: dtype(&name)?, default }))
        .collect::<PyResult<Vec<_>>>()?;
    let dialect = csv::Dialect { delimiter, use_quotes, na_value, select };
    let decoded = run(records, Effort::default(), |records, effort| {
        csv::decode_csv(records, &columns, &dialect, effort)
    })?;
    decoded.into_iter().map(|column| dense(records.py(), Dense::vector(column))).collect()
}

/// `serialized` holds one value.
#[pyfunction]
pub(super) fn parse_tensor<'py>(
    serialized: &Object<'py>,
    out_type: &str,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let dtype = dtype(out_type)?;
    let parse = |values: &[&[u8]], effort: &Effort| {
        tensor_proto::parse_tensor(
            values.first().copied().unwrap_or_default(),
            dtype,
            &effort.limits,
        )
    };
    dense(serialized.py(), run(serialized, effort(max_value_bytes), parse)?)
}

fn serialize<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    content: Content,
) -> PyResult<Bound<'py, PyBytes>> {
    let (head, tail) = tensor_proto::serialize_tensor(dtype, shape, content);
    PyBytes::new_with(py, head.len() + tail.len(), |out| {
        out[..head.len()].copy_from_slice(&head);
        out[head.len()..].copy_from_slice(tail);
        Ok(())
    })
}

#[pyfunction]
pub(super) fn serialize_numbers<'py>(
    bytes: PyReadonlyArray1<'py, u8>,
    of_type: &str,
    shape: Vec<usize>,
) -> PyResult<Bound<'py, PyBytes>> {
    serialize(bytes.py(), dtype(of_type)?, &shape, Content::Numbers(bytes.as_slice()?))
}

#[pyfunction]
pub(super) fn serialize_strings<'py>(
    values: &Object<'py>,
    shape: Vec<usize>,
) -> PyResult<Bound<'py, PyBytes>> {
    serialize(
        values.py(),
        DType::String,
        &shape,
        Content::Strings(&Strings::new(values)?.slices()?),
    )
}
