//! Python's `File` objects as inputs.

use std::any::Any;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::callbacks::PySource;
use super::pickling::{pickled, unpickled};
use crate::container::tfrecord;
use crate::source::{Input, Snapshot, Source};

/// Keeps the `File` with its source, so that any part of a plan can name its files and be pickled.
struct FileSource {
    file: Arc<Py<PyAny>>,
    inner: Arc<dyn Source>,
}

impl Source for FileSource {
    fn open_at(&self, offset: u64, expected: u64) -> io::Result<Box<dyn Read + Send>> {
        self.inner.open_at(offset, expected)
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }

    fn snapshot(&self) -> io::Result<Option<Snapshot>> {
        let wrap = |inner: Snapshot| Snapshot {
            source: Arc::new(Self { file: self.file.clone(), inner: inner.source }),
            ..inner
        };
        Ok(self.inner.snapshot()?.map(wrap))
    }
}

#[derive(FromPyObject)]
struct FileFields {
    name: String,
    path: PathBuf,
    folders: Vec<(String, Option<Vec<u8>>)>,
    expected_records: Option<u64>,
}

/// A file, or some of its records.
#[pyclass(frozen, from_py_object, name = "Input", module = "tfarrow._native")]
#[derive(Clone)]
pub(super) struct PyInput(pub Input);

#[pymethods]
impl PyInput {
    /// `state` is from a pickle.
    #[new]
    #[pyo3(signature = (file, state = None))]
    fn new(file: Bound<PyAny>, state: Option<&str>) -> PyResult<Self> {
        let FileFields { name, path, folders, expected_records } = file.extract()?;
        let remote: Option<(Py<PyAny>, (u64, i64))> = file.call_method0("remote")?.extract()?;
        let (inner, (size, modified)): (Arc<dyn Source>, _) = match remote {
            Some((opener, listed)) => (Arc::new(PySource(opener)), listed),
            None => (Arc::new(path), (0, 0)),
        };
        let source = FileSource { file: file.unbind().into(), inner };
        let mut input = Input {
            modified,
            folders: folders.into(),
            expected_records,
            ..Input::new(&name, source, size)
        };
        if let Some(state) = state {
            (input.spans, input.size, input.modified, input.share) = unpickled(state)?;
        }
        Ok(Self(input))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, impl IntoPyObject<'py> + use<'py>)> {
        let Input { spans, size, modified, share, .. } = &self.0;
        Ok((py.get_type::<Self>(), (self.file(py), pickled(&(spans, size, modified, share))?)))
    }

    #[getter]
    pub fn file(&self, py: Python) -> Option<Py<PyAny>> {
        (&*self.0.source as &dyn Any)
            .downcast_ref::<FileSource>()
            .map(|source| source.file.clone_ref(py))
    }

    /// The file's size and time, when it was last looked at.
    #[getter]
    fn version(&self) -> (u64, i64) {
        (self.0.size, self.0.modified)
    }

    #[getter]
    fn covered_bytes(&self) -> f64 {
        self.0.covered_bytes()
    }
}

/// What a file that starts with `head` holds once it is decompressed, and whether that has any TFRecords.
#[pyfunction]
pub(super) fn look_into<'py>(py: Python<'py>, head: &[u8]) -> (Bound<'py, PyBytes>, bool) {
    let start = tfrecord::uncompressed_start(head);
    (PyBytes::new(py, &start), tfrecord::has_a_header(&start))
}
