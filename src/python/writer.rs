//! Writing files. Each function takes an object with `open_next(folder)`, which returns a name for errors
//! and a local path or an object with `write`, and with `discard()`.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_pyarrow::{FromPyArrow, PyArrowType};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyIterator, PyMemoryView};

use super::callbacks::{PyFile, Watcher};
use super::gil::pull;
use super::options::{PyWriteOptions, column_names, delimiter_of};
use super::plan::PyReadPlan;
use super::specs::PySpec;
use crate::common::arrays;
use crate::common::error::{Error, Result};
use crate::common::literal::Literal;
use crate::read::Batches;
use crate::sink::files::{self, Format, Output, WriteOptions, WriteSummary};
use crate::sink::{self, Destination};

/// Each file's rows and bytes, and the spec.
type Summary = (Vec<(u64, u64)>, Option<PySpec>);

fn summary(WriteSummary { files, spec }: WriteSummary) -> Summary {
    (files.iter().map(|file| (file.rows, file.bytes)).collect(), spec.map(PySpec))
}

struct PyDestination(Py<PyAny>);

impl PyDestination {
    fn open_in(&self, folder: &str) -> Result<Output> {
        Python::attach(|py| {
            let (name, target): (String, Bound<PyAny>) =
                self.0.bind(py).call_method1("open_next", (folder,))?.extract()?;
            let failure = |source| Error::Io { path: name.as_str().into(), source };
            Ok(match target.extract::<PathBuf>() {
                Ok(path) => Output::new(&name, File::create_new(path).map_err(failure)?),
                Err(_) => Output::new(&name, PyFile(target.unbind())),
            })
        })
    }
}

impl Destination for PyDestination {
    fn open_next(&mut self) -> Result<Output> {
        self.open_in("")
    }

    fn discard(&mut self) -> Result<()> {
        Ok(Python::attach(|py| self.0.call_method0(py, "discard").map(drop))?)
    }
}

#[pyfunction]
pub(super) fn convert(
    py: Python,
    plan: &PyReadPlan,
    watcher: Option<Py<PyAny>>,
    options: &PyWriteOptions,
    destination: Py<PyAny>,
) -> PyResult<Summary> {
    let observer = Watcher::new(watcher);
    let plan = plan.0.with_observer(observer.clone());
    let (keys, mut destination) = (&options.partition_by, PyDestination(destination));
    let options = WriteOptions {
        observer: Some(observer),
        concurrent_jobs: plan.options().concurrent_jobs,
        ..options.files.clone()
    };
    Ok(summary(py.detach(|| match keys.is_empty() {
        true => sink::convert(&plan, &options, &mut destination),
        false => {
            sink::convert_to_partitions(&plan, keys, &options, |folder| destination.open_in(folder))
        }
    })?))
}

/// Writes the batches that `next` makes of `items`. An exception from those is raised as it is.
fn write(
    items: Bound<PyIterator>,
    next: impl Fn(&Py<PyIterator>) -> PyResult<Option<RecordBatch>> + Send + 'static,
    schema: SchemaRef,
    rows: Option<u64>,
    options: WriteOptions,
    keys: &[String],
    destination: Py<PyAny>,
) -> PyResult<Summary> {
    let (py, items) = (items.py(), items.unbind());
    let batches = std::iter::from_fn(move || next(&items).map_err(Error::from).transpose());
    Ok(py.detach(|| write_all(Batches::new(schema, batches), rows, options, keys, destination))?)
}

fn write_all(
    batches: Batches,
    rows: Option<u64>,
    options: WriteOptions,
    keys: &[String],
    destination: Py<PyAny>,
) -> Result<Summary> {
    let mut destination = PyDestination(destination);
    let options = WriteOptions { observer: Some(Watcher::new(None)), ..options };
    match keys {
        [] => files::write(batches, rows, &options, || destination.open_next()),
        _ => sink::partitions::write(batches, keys, &options, |folder| destination.open_in(folder)),
    }
    .map(summary)
}

/// As [`convert`], for a plan whose files are CSV.
#[pyfunction]
pub(super) fn convert_csv(
    py: Python,
    plan: &PyReadPlan,
    columns: Literal,
    delimiter: Literal,
    watcher: Option<Py<PyAny>>,
    options: &PyWriteOptions,
    destination: Py<PyAny>,
) -> PyResult<Summary> {
    let delimiter = delimiter.optional(|given| delimiter_of(given, "delimiter"))?;
    let columns = columns.optional(|names| column_names(names, "columns"))?;
    let plan = plan.0.with_observer(Watcher::new(watcher));
    let PyWriteOptions { files, partition_by } = options;
    Ok(py.detach(|| {
        let (batches, rows) = plan.csv_batches(columns.as_deref(), delimiter, &files.spec)?;
        write_all(batches, Some(rows), files.clone(), partition_by, destination)
    })?)
}

#[pyfunction]
pub(super) fn write_batches(
    schema: PyArrowType<Schema>,
    batches: &Bound<PyAny>,
    rows: Option<u64>,
    options: &PyWriteOptions,
    destination: Py<PyAny>,
) -> PyResult<Summary> {
    let next = |batches: &Py<PyIterator>| next_item(batches, RecordBatch::from_pyarrow_bound);
    write(
        batches.try_iter()?,
        next,
        schema.0.into(),
        rows,
        options.files.clone(),
        &options.partition_by,
        destination,
    )
}

/// `records` is a `pyarrow.ChunkedArray` if `is_arrow`, and otherwise any iterable of bytes.
#[pyfunction]
pub(super) fn write_payloads(
    records: &Bound<PyAny>,
    is_arrow: bool,
    rows: Option<u64>,
    options: &PyWriteOptions,
    destination: Py<PyAny>,
) -> PyResult<Summary> {
    let schema =
        Arc::new(Schema::new([Arc::new(Field::new("payload", DataType::LargeBinary, true))]));
    let own_schema = schema.clone();
    let next = move |items: &Py<PyIterator>| {
        let column =
            if is_arrow { next_item(items, payload_array)? } else { next_payloads(items)? };
        let batch = |column: ArrayRef| {
            arrays::batch(own_schema.clone(), vec![column.clone()], column.len())
        };
        Ok(column.map(batch).transpose().map_err(Error::from)?)
    };
    let items =
        if is_arrow { records.getattr("chunks")?.try_iter()? } else { records.try_iter()? };
    write(
        items,
        next,
        schema,
        rows,
        WriteOptions { format: Format::Records, ..options.files.clone() },
        &[],
        destination,
    )
}

fn not_bytes(found: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("a payload must be bytes, not {found}"))
}

fn next_item<T>(
    items: &Py<PyIterator>,
    convert: impl Fn(&Bound<PyAny>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    let mut found = None;
    pull(items, |item| {
        found = Some(convert(&item)?);
        Ok(false)
    })?;
    Ok(found)
}

fn payload_array(chunk: &Bound<PyAny>) -> PyResult<ArrayRef> {
    let chunk = arrow_array::make_array(arrow_data::ArrayData::from_pyarrow_bound(chunk)?);
    let payloads = arrow_cast::cast(&chunk, &DataType::LargeBinary)
        .ok()
        .filter(|_| !chunk.data_type().is_primitive());
    payloads.ok_or_else(|| not_bytes(chunk.data_type()))
}

/// A few MiB of them.
fn next_payloads(records: &Py<PyIterator>) -> PyResult<Option<ArrayRef>> {
    let (mut payloads, mut size) = (LargeBinaryBuilder::new(), 0);
    pull(records, |mut record| {
        if record.is_instance_of::<PyByteArray>() || record.is_instance_of::<PyMemoryView>() {
            record = record.py().get_type::<PyBytes>().call1((record,))?;
        }
        let Ok(bytes) = record.cast::<PyBytes>() else {
            return Err(not_bytes(record.get_type().name()?));
        };
        payloads.append_value(bytes.as_bytes());
        size += bytes.as_bytes().len() + 64;
        Ok(size < 8 << 20)
    })?;
    Ok((size > 0).then(|| Arc::new(payloads.finish()) as _))
}
