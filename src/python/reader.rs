//! Reading files.

use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_array::{LargeBinaryArray, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_pyarrow::IntoPyArrow;
use arrow_schema::ArrowError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::callbacks::{PySource, Watcher};
use super::from_json;
use super::parser::PyPlan;
use crate::error::{Error, Place, Result};
use crate::framing;
use crate::input::compression::Compression;
use crate::input::{Input, Source, Span};
use crate::options::{Limits, ReadOptions};
use crate::reader::{Index, Reader};
use crate::spec::infer::Inference;
use crate::spec::profile::Profile;
use crate::threads::{guarded, lock};

/// Start, end and first record.
type SpanTuple = (u64, u64, u64);
/// Name, a local path or an opener, size, spans and expected records.
type InputTuple<'py> = (String, Bound<'py, PyAny>, u64, Option<Vec<SpanTuple>>, Option<u64>);

fn input((name, source, size, spans, expected_records): InputTuple) -> Input {
    let source: Arc<dyn Source> = match source.extract::<PathBuf>() {
        Ok(path) => Arc::new(path),
        Err(_) => Arc::new(PySource(source.unbind())),
    };
    let spans = spans.map(|spans| {
        spans
            .into_iter()
            .map(|(start, end, first_record)| Span { start, end, first_record })
            .collect()
    });
    Input { name: name.into(), source, size, spans, expected_records }
}

#[pyclass(frozen, name = "Reader", module = "tfarrow._native")]
pub(super) struct PyReader {
    reader: Reader,
    /// The settings of inference, among others.
    options: String,
}

#[pyclass(frozen, name = "Index", module = "tfarrow._native")]
pub(super) struct PyIndex(Index);

#[pymethods]
impl PyIndex {
    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows()
    }
}

#[pymethods]
impl PyReader {
    #[new]
    fn new(inputs: Vec<InputTuple>, options: String, watcher: Option<Py<PyAny>>) -> PyResult<Self> {
        let read_options =
            ReadOptions { observer: Some(Arc::new(Watcher::new(watcher))), ..from_json(&options)? };
        Ok(Self {
            reader: Reader::new(inputs.into_iter().map(input).collect(), read_options),
            options,
        })
    }

    fn records(&self) -> PyResult<Records> {
        Ok(Records(Mutex::new(Box::new(self.reader.records()?))))
    }

    fn count(&self, py: Python) -> PyResult<Vec<u64>> {
        Ok(py.detach(|| self.reader.count())?)
    }

    fn profile(&self, py: Python) -> PyResult<String> {
        let inference = from_json(&self.options)?;
        let profile = py.detach(|| self.reader.profile(&inference))?;
        serde_json::to_string(&profile).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn guess(&self, py: Python) -> PyResult<Option<String>> {
        let inference = from_json(&self.options)?;
        Ok(py.detach(|| self.reader.guess(&inference))?.map(|spec| spec.to_json()))
    }

    fn batches(
        &self,
        plan: &PyPlan,
        keeps_all: bool,
        source_column: Option<&str>,
    ) -> PyResult<Stream> {
        let mut batches = if keeps_all {
            self.reader.all_batches(plan.plan.clone())
        } else {
            self.reader.batches(plan.plan.clone())
        }?;
        if let Some(name) = source_column {
            batches = batches.with_origin(name)?;
        }
        Ok(Stream::new(batches))
    }

    /// The spec as JSON, and the batches.
    fn read_inferred(&self, py: Python) -> PyResult<(String, Stream)> {
        let inference = from_json(&self.options)?;
        let (spec, schema, batches) = py.detach(|| self.reader.read_inferred(&inference))?;
        Ok((
            spec.to_json(),
            Stream::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema)),
        ))
    }

    fn index(&self, py: Python, plan: &PyPlan) -> PyResult<PyIndex> {
        Ok(PyIndex(py.detach(|| self.reader.index(plan.plan.clone()))?))
    }

    fn select(&self, index: &PyIndex, rows: Vec<u64>) -> PyResult<Self> {
        Ok(Self { reader: self.reader.select(&index.0, &rows)?, options: self.options.clone() })
    }

    fn cut(&self, py: Python, fractions: Vec<Vec<f64>>) -> PyResult<Vec<Vec<SpanTuple>>> {
        let files = py.detach(|| self.reader.cut(&fractions))?;
        Ok(files
            .iter()
            .map(|spans| {
                spans.iter().map(|span| (span.start, span.end, span.first_record)).collect()
            })
            .collect())
    }
}

/// The spec, as JSON, for the records of all these profiles in turn.
#[pyfunction]
pub(super) fn spec_from_profiles(profiles: Vec<String>, options: &str) -> PyResult<String> {
    let (inference, limits): (Inference, Limits) = (from_json(options)?, from_json(options)?);
    let mut merged = Profile::default();
    for profile in &profiles {
        merged.merge(from_json(profile)?);
        inference.check(&merged, limits.max_features, Place::default)?;
    }
    Ok(inference.spec(&merged)?.to_json())
}

/// Whether a file that starts with `head` is compressed, and whether it holds any TFRecords.
#[pyfunction]
pub(super) fn recognise(head: &[u8]) -> (bool, bool) {
    let compression = Compression::detect(head);
    let mut start = Vec::new();
    // The head ends in the middle of any stream, so what matters is only how far it gets.
    let _ =
        compression.reader(head).and_then(|reader| reader.take(1 << 20).read_to_end(&mut start));
    (compression != Compression::Plain, framing::salvage::next_header(&start).is_some())
}

/// Yields lists of payloads.
#[pyclass(frozen, module = "tfarrow._native")]
pub(super) struct Records(Mutex<Box<dyn Iterator<Item = Result<LargeBinaryArray>> + Send>>);

#[pymethods]
impl Records {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyList>>> {
        let Some(payloads) = py.detach(|| lock(&self.0).next()).transpose()? else {
            return Ok(None);
        };
        PyList::new(
            py,
            payloads.iter().map(|payload| PyBytes::new(py, payload.unwrap_or_default())),
        )
        .map(Some)
    }
}

type Batches = Box<dyn RecordBatchReader + Send>;

/// Batches that can be taken once, by pyarrow or by the writer.
#[pyclass(frozen, module = "tfarrow._native")]
pub(super) struct Stream {
    batches: Mutex<Option<Batches>>,
    /// Only an error's text crosses the C stream interface, so the error itself waits here.
    error: Arc<Mutex<Option<Error>>>,
}

impl Stream {
    fn new(batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self { batches: Mutex::new(Some(Box::new(batches))), error: Arc::default() }
    }

    pub fn take(&self) -> PyResult<Batches> {
        lock(&self.batches)
            .take()
            .ok_or_else(|| PyValueError::new_err("the stream has already been taken"))
    }
}

#[pymethods]
impl Stream {
    fn to_pyarrow<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (mut batches, kept) = (self.take()?, self.error.clone());
        let schema = batches.schema();
        let mut failure = None;
        // The error is repeated, so that a consumer which asks again does not see a clean end.
        let next = move || -> Option<Result<RecordBatch, ArrowError>> {
            if failure.is_none() {
                match guarded(|| Ok(batches.next().transpose()?)) {
                    Ok(batch) => return batch.map(Ok),
                    Err(error) => failure = Some(lock(&kept).insert(error).to_string()),
                }
            }
            failure.clone().map(|text| Err(ArrowError::ExternalError(text.into())))
        };
        (Box::new(RecordBatchIterator::new(std::iter::from_fn(next), schema)) as Batches)
            .into_pyarrow(py)
    }

    /// Raises the error that ended the stream, if one did.
    fn raise_error(&self) -> PyResult<()> {
        let error = lock(&self.error).take();
        Ok(error.map_or(Ok(()), Err)?)
    }
}
