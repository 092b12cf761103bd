//! Writing files.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;

use super::callbacks::{PyFile, Watcher};
use super::from_json;
use super::reader::Stream;
use crate::error::{Error, Result};
use crate::output::{self, Output, WriteOptions};

/// `open_next()` returns a name for errors, and a local path or an object with `write`. The result
/// has each file's rows and bytes.
#[pyfunction]
pub(super) fn write(
    batches: &Bound<PyAny>,
    options: &str,
    open_next: Py<PyAny>,
    watcher: Option<Py<PyAny>>,
) -> PyResult<Vec<(u64, u64)>> {
    let options =
        WriteOptions { observer: Some(Arc::new(Watcher::new(watcher))), ..from_json(options)? };
    let stream = match batches.cast::<Stream>() {
        Ok(own) => own.get().take()?,
        Err(_) => Box::new(RecordBatchStreamReader::from_pyarrow_bound(batches)?),
    };
    let open = |py: Python| -> Result<Output> {
        let (name, target): (String, Bound<PyAny>) = open_next.bind(py).call0()?.extract()?;
        Ok(match target.extract::<PathBuf>() {
            Ok(path) => Output::new(
                &name,
                File::create_new(path)
                    .map_err(|source| Error::Io { path: name.as_str().into(), source })?,
            ),
            Err(_) => Output::new(&name, PyFile(target.unbind())),
        })
    };
    let written =
        batches.py().detach(|| output::write(stream, &options, || Python::attach(open)))?;
    Ok(written.iter().map(|file| (file.rows, file.bytes)).collect())
}
