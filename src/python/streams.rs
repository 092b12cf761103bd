//! Batches on their way to Python: as a table, as a pyarrow reader, or one by one.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use std::thread;

use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray,
};
use arrow_pyarrow::{IntoPyArrow, ToPyArrow};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use foldhash::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use super::gil::{call_unattached, try_with_gil};
use super::numpy_arrays;
use crate::common::error::{Error, Result};
use crate::common::threads::{guarded, lock};
use crate::read::{Batches, Order};
use crate::sink::tensors::Tensor;

type Object<'py> = Bound<'py, PyAny>;

/// pyarrow frees a reader with the GIL released, and the garbage collector can make it do so inside
/// any call of ours, where PyO3 believes that it holds the GIL. On a new thread PyO3 knows better,
/// and puts off freeing the Python objects.
struct DroppedElsewhere<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Drop for DroppedElsewhere<T> {
    fn drop(&mut self) {
        // If no thread can be started, the value is leaked.
        let Some(value) = self.0.take().map(ManuallyDrop::new) else { return };
        let thread = thread::Builder::new().spawn(|| drop(ManuallyDrop::into_inner(value)));
        let _ = thread.map(thread::JoinHandle::join);
    }
}

/// A `pyarrow.RecordBatchReader` for another library, of a plan whose threads do not call Python.
pub(super) fn reader(py: Python<'_>, batches: Batches) -> PyResult<Object<'_>> {
    let (schema, mut state) = (batches.schema(), DroppedElsewhere(Some(batches.results())));
    export(py, schema, move || {
        let Some(batches) = state.0.as_mut() else { return Ok(None) };
        let next = guarded(|| batches.next().transpose());
        if let Ok(None) = next {
            drop(DroppedElsewhere(state.0.take()));
        }
        next.map_err(|error| match error {
            // Such as Ctrl-C. Showing and freeing it take the GIL.
            Error::External(inner) if inner.is::<PyErr>() => {
                try_with_gil(|_| Error::External(inner).to_string()).unwrap_or_default()
            }
            own => own.to_string(),
        })
    })
}

/// A `pyarrow.Table`. pyarrow takes each batch without the GIL, while later ones are being decoded.
pub(super) fn table(py: Python<'_>, batches: Batches) -> PyResult<Object<'_>> {
    // Only an error's text crosses the C stream interface, so the error itself waits here.
    let (schema, state) = (batches.schema(), Arc::new(Mutex::new((batches.results(), None))));
    let lent = Arc::downgrade(&state);
    let reader = export(py, schema, move || {
        let state = lent.upgrade().ok_or("the table has been read")?;
        let (batches, kept) = &mut *lock(&state);
        guarded(|| batches.next().transpose()).map_err(|error| kept.insert(error).to_string())
    })?;
    let table = call_unattached(&reader.getattr(intern!(py, "read_all"))?);
    table.map_err(|text| lock(&state).1.take().map_or(text, PyErr::from))
}

fn export(
    py: Python<'_>,
    schema: SchemaRef,
    mut next: impl FnMut() -> Result<Option<RecordBatch>, String> + Send + 'static,
) -> PyResult<Object<'_>> {
    // The error is repeated, so that a consumer which asks again does not see a clean end.
    let mut failure = None;
    let items = std::iter::from_fn(move || {
        let item = failure.take().map_or_else(&mut next, Err);
        let item = item.inspect_err(|text| failure = Some(text.clone()));
        item.map_err(|text| ArrowError::ExternalError(text.into())).transpose()
    });
    let reader: Box<dyn RecordBatchReader + Send> =
        Box::new(RecordBatchIterator::new(items, schema));
    reader.into_pyarrow(py)
}

/// `schema` is that of `batch`. `ToPyArrow` would convert it again, which takes as long as the arrays.
pub(super) fn batch<'py>(batch: RecordBatch, schema: &Object<'py>) -> PyResult<Object<'py>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = schema.py();
    let class = CLASS.import(py, "pyarrow", "RecordBatch")?;
    if let Some(columns) = shared_columns(py, &batch)? {
        return class.call_method1("from_arrays", (columns, py.None(), schema));
    }
    let mut exported = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    class.call_method1(intern!(py, "_import_from_c"), (&raw mut exported as usize, schema))
}

/// In very sparse data, most columns of a batch are one array of nulls. Each is handed over once.
fn shared_columns<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Option<Vec<Object<'py>>>> {
    let columns = batch.columns();
    if columns.iter().filter(|column| Arc::strong_count(column) > 1).count()
        <= columns.len() / 2 + 100
    {
        return Ok(None);
    }
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let import = CLASS.import(py, "pyarrow", "Array")?.getattr(intern!(py, "_import_from_c"))?;
    let (mut types, mut arrays) = (HashMap::default(), HashMap::default());
    let hand_over = |column: &'_ ArrayRef| {
        cached(&mut arrays, Arc::as_ptr(column).addr(), || {
            let data_type = cached(&mut types, column.data_type().clone(), || {
                column.data_type().to_pyarrow(py)
            })?;
            let mut exported = FFI_ArrowArray::new(&column.to_data());
            import.call1((&raw mut exported as usize, data_type))
        })
    };
    columns.iter().map(hand_over).collect::<PyResult<_>>().map(Some)
}

fn cached<'py, K: Hash + Eq>(
    known: &mut HashMap<K, Object<'py>>,
    key: K,
    make: impl FnOnce() -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    Ok(match known.entry(key) {
        Entry::Occupied(found) => found.get().clone(),
        Entry::Vacant(place) => place.insert(make()?).clone(),
    })
}

type Step = dyn FnMut(Python) -> PyResult<Option<Py<PyAny>>> + Send;

/// A Python iterator, which waits for each item without the GIL.
#[pyclass(frozen, module = "tfarrow._native")]
pub(super) struct Stream(Mutex<Box<Step>>);

fn next_of<T: Send>(
    py: Python,
    items: &mut (impl Iterator<Item = Result<T>> + Send),
) -> PyResult<Option<T>> {
    Ok(py.detach(|| guarded(|| items.next().transpose()))?)
}

impl Stream {
    fn new(step: impl FnMut(Python) -> PyResult<Option<Py<PyAny>>> + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(step)))
    }

    /// pyarrow cuts the batches from each of `runs`, since handing over a batch costs far more.
    pub fn of_arrow(py: Python, runs: Batches, order: Order) -> PyResult<Self> {
        let (schema, mut runs) = (runs.schema().to_pyarrow(py)?.unbind(), runs.results());
        let (mut run, mut left) = (py.None(), order.batches_in(0));
        Ok(Self::new(move |py| {
            loop {
                if let Some(rows) = left.next() {
                    return run
                        .call_method1(py, intern!(py, "slice"), (rows.start, rows.len()))
                        .map(Some);
                }
                let Some(next) = next_of(py, &mut runs)? else { return Ok(None) };
                if order.batch_rows.is_none() {
                    return batch(next, schema.bind(py)).map(|whole| Some(whole.unbind()));
                }
                left = order.batches_in(next.num_rows());
                run = batch(next, schema.bind(py))?.unbind();
            }
        }))
    }

    pub fn of_numpy(
        py: Python,
        mut batches: impl Iterator<Item = Result<Vec<Tensor>>> + Send + 'static,
        schema: &Schema,
        shares_blobs: bool,
    ) -> Self {
        let names: Vec<_> =
            schema.fields().iter().map(|field| PyString::new(py, field.name()).unbind()).collect();
        Self::new(move |py| {
            let Some(tensors) = next_of(py, &mut batches)? else { return Ok(None) };
            let dict = PyDict::new(py);
            for (name, tensor) in names.iter().zip(tensors) {
                dict.set_item(name, numpy_arrays::tensor_with(py, tensor, shares_blobs)?)?;
            }
            Ok(Some(dict.into_any().unbind()))
        })
    }

    pub fn of_payloads(
        mut chunks: impl Iterator<Item = Result<BinaryArray>> + Send + 'static,
    ) -> Self {
        Self::new(move |py| {
            let Some(payloads) = next_of(py, &mut chunks)? else { return Ok(None) };
            let list = PyList::new(
                py,
                payloads.iter().map(|payload| PyBytes::new(py, payload.unwrap_or_default())),
            )?;
            Ok(Some(list.into_any().unbind()))
        })
    }
}

#[pymethods]
impl Stream {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        // Waiting for the lock while holding the GIL would wait for ever.
        self.0.try_lock().map_err(|_| PyValueError::new_err("this iterator is already running"))?(
            py,
        )
    }
}
