//! Borrowing the strings that an op is given, and running it without the GIL.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayAccessor, ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::FromPyArrow;
use arrow_schema::DataType;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::common::error::Result;
use crate::common::memory;
use crate::common::threads;
use crate::executor::options::POLL_INTERVAL;
use crate::ops::OpOptions;

/// Keeps the strings alive and unchanged while they are borrowed.
pub(super) enum Strings<'py> {
    Objects(Bound<'py, PyTuple>),
    Arrow(Vec<ArrayRef>),
}

impl<'py> Strings<'py> {
    /// A list or tuple of `bytes` or `str`, or a `pyarrow.ChunkedArray`.
    pub fn new(values: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(list) = values.cast::<PyList>() {
            return Ok(Self::Objects(list.to_tuple()));
        }
        if let Ok(tuple) = values.cast::<PyTuple>() {
            return Ok(Self::Objects(tuple.clone()));
        }
        Ok(Self::Arrow(
            Vec::<ArrayData>::from_pyarrow_bound(&values.getattr("chunks")?)?
                .into_iter()
                .map(make_array)
                .collect(),
        ))
    }

    pub fn slices(&self) -> PyResult<Vec<&[u8]>> {
        let mut slices = Vec::new();
        match self {
            Self::Objects(tuple) => {
                slices.reserve(tuple.len());
                // The objects lie far apart, and asking each for its size would wait for it in turn.
                let mut ahead = tuple.iter_borrowed().skip(16);
                for item in tuple.iter_borrowed() {
                    if let Some(upcoming) = ahead.next() {
                        memory::prefetch(upcoming.as_ptr().wrapping_add(1).cast());
                    }
                    slices.push(match item.extract::<&[u8]>() {
                        Ok(bytes) => bytes,
                        Err(_) => item
                            .extract::<&str>()
                            .map_err(|_| not_a_string(slices.len(), &item))?
                            .as_bytes(),
                    });
                }
            }
            Self::Arrow(chunks) => {
                chunks.iter().try_for_each(|chunk| append_arrow(chunk, &mut slices))?
            }
        }
        Ok(slices)
    }
}

#[cold]
fn not_a_string(index: usize, item: &Bound<PyAny>) -> PyErr {
    let found =
        item.get_type().name().map_or_else(|_| "something else".into(), |name| name.to_string());
    PyTypeError::new_err(format!("element {index} must be bytes or str, not {found}"))
}

fn append_arrow<'a>(array: &'a ArrayRef, slices: &mut Vec<&'a [u8]>) -> PyResult<()> {
    if let Some(row) = crate::common::arrays::first_null(array.logical_nulls().as_ref()) {
        return Err(PyValueError::new_err(format!("element {} is null", slices.len() + row)));
    }
    fn append<'a, T: AsRef<[u8]> + ?Sized + 'a>(
        array: impl ArrayAccessor<Item = &'a T>,
        slices: &mut Vec<&'a [u8]>,
    ) {
        slices.extend((0..array.len()).map(|row| array.value(row).as_ref()));
    }
    match array.data_type() {
        DataType::Binary => append(array.as_binary::<i32>(), slices),
        DataType::LargeBinary => append(array.as_binary::<i64>(), slices),
        DataType::BinaryView => append(array.as_binary_view(), slices),
        DataType::FixedSizeBinary(_) => append(array.as_fixed_size_binary(), slices),
        DataType::Utf8 => append(array.as_string::<i32>(), slices),
        DataType::LargeUtf8 => append(array.as_string::<i64>(), slices),
        DataType::Utf8View => append(array.as_string_view(), slices),
        _ if array.is_empty() => {}
        other => {
            return Err(PyTypeError::new_err(format!(
                "an Arrow array of binary or string values is needed, not {other}"
            )));
        }
    }
    Ok(())
}

/// Runs `op` on the strings: at once if they are few, else without the GIL, and if they are many,
/// on another thread while this one watches for Ctrl-C.
pub(super) fn run<T: Send>(
    values: &Bound<PyAny>,
    mut options: OpOptions,
    op: impl FnOnce(&[&[u8]], &OpOptions) -> Result<T> + Send,
) -> PyResult<T> {
    let (py, strings) = (values.py(), Strings::new(values)?);
    let slices = strings.slices()?;
    Ok(match threads::weight(&slices) {
        ..4096 => op(&slices, &options)?,
        4096..0x400_0000 => py.detach(|| op(&slices, &options))?,
        _ => py.detach(|| {
            let stop = options.stop.insert(Arc::new(AtomicBool::new(false))).clone();
            let (sender, receiver) = mpsc::channel();
            std::thread::scope(|scope| {
                scope.spawn(|| sender.send(threads::guarded(|| op(&slices, &options))));
                loop {
                    if let Ok(result) = receiver.recv_timeout(POLL_INTERVAL) {
                        return result;
                    }
                    Python::attach(|py| py.check_signals())
                        .inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
                }
            })
        })?,
    })
}
