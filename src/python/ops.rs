//! The ops of `tfarrow.io`, on flat input. Python restores the shapes.

use numpy::PyReadonlyArray1;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::numpy_arrays::dense;
use super::objects::objects;
use super::strings::{Strings, run};
use crate::common::literal::Literal;
use crate::wire::elements::{Dense, Elements};
use crate::wire::raw::Format;
use crate::wire::tensor_proto::{self, Content};

use crate::common::limits::Limits;
use crate::ops::{OpOptions, compressed, csv, json, number, raw};
use crate::spec::{Codec, DType};

type Object<'py> = Bound<'py, PyAny>;

fn options(max_value_bytes: Option<usize>) -> OpOptions {
    let usual = Limits::default();
    OpOptions {
        limits: Limits {
            max_value_bytes: max_value_bytes.unwrap_or(usual.max_value_bytes),
            ..usual
        },
        ..OpOptions::default()
    }
}

fn strings<'py>(py: Python<'py>, parts: &[Elements]) -> PyResult<Object<'py>> {
    objects(py, parts, &[parts.iter().map(Elements::len).sum()])
}

#[pyfunction]
pub(super) fn decode_raw<'py>(
    values: &Object<'py>,
    dtype: DType,
    little_endian: bool,
    fixed_length: Literal,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let fixed_length = fixed_length.optional(|length| length.size("fixed_length", 1))?;
    let format = Format { dtype, little_endian, fixed_length };
    dense(
        values.py(),
        run(values, options(max_value_bytes), |values, options| {
            raw::decode_raw(values, format, options)
        })?,
    )
}

#[pyfunction]
pub(super) fn decode_compressed<'py>(
    values: &Object<'py>,
    compression_type: Literal,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let codecs =
        [&[("", None)], &Codec::NAMED.map(|(name, codec)| (name, Some(codec)))[..]].concat();
    let codec = compression_type.choice("compression_type", &codecs)?;
    strings(
        values.py(),
        &run(values, options(max_value_bytes), |values, options| {
            compressed::decode_compressed(values, codec, options)
        })?,
    )
}

#[pyfunction]
pub(super) fn decode_json_example<'py>(values: &Object<'py>) -> PyResult<Object<'py>> {
    strings(values.py(), &run(values, OpOptions::default(), json::decode_json_example)?)
}

#[pyfunction]
pub(super) fn to_number<'py>(values: &Object<'py>, dtype: DType) -> PyResult<Object<'py>> {
    dense(
        values.py(),
        Dense::vector(run(values, OpOptions::default(), |values, options| {
            number::to_number(values, dtype, options)
        })?),
    )
}

#[pyfunction]
pub(super) fn decode_csv<'py>(
    records: &Object<'py>,
    columns: Vec<(DType, Option<Vec<u8>>)>,
    delimiter: u8,
    use_quotes: bool,
    na_value: Vec<u8>,
    select_cols: Literal,
) -> PyResult<Vec<Object<'py>>> {
    let columns: Vec<_> =
        columns.into_iter().map(|(dtype, default)| csv::Column { dtype, default }).collect();
    let select = select_cols
        .optional(|all| all.list("select_cols", |column| column.size("select_cols", 0)))?;
    let select = select.filter(|select| !select.is_empty());
    let dialect = csv::Dialect { delimiter, use_quotes, na_value, select };
    let decoded = run(records, OpOptions::default(), |records, options| {
        csv::decode_csv(records, &columns, &dialect, options)
    })?;
    decoded.into_iter().map(|column| dense(records.py(), Dense::vector(column))).collect()
}

/// `serialized` holds one value.
#[pyfunction]
pub(super) fn parse_tensor<'py>(
    serialized: &Object<'py>,
    dtype: DType,
    max_value_bytes: Option<usize>,
) -> PyResult<Object<'py>> {
    let parse = |values: &[&[u8]], options: &OpOptions| {
        tensor_proto::parse_tensor(
            values.first().copied().unwrap_or_default(),
            dtype,
            &options.limits,
        )
    };
    dense(serialized.py(), run(serialized, options(max_value_bytes), parse)?)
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
    dtype: DType,
    shape: Vec<usize>,
) -> PyResult<Bound<'py, PyBytes>> {
    serialize(bytes.py(), dtype, &shape, Content::Numbers(bytes.as_slice()?))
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
