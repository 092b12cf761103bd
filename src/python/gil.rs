//! Taking the GIL where PyO3 alone would go wrong.
//!
//! Users' code can run inside any call of ours: an iterator, a filesystem, a signal handler. If it
//! reads one of our streams through pyarrow, that releases the GIL and calls us again, while PyO3
//! goes on believing that this thread holds it.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::thread;
use std::time::Duration;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::common::threads;

/// Holds the GIL without telling PyO3.
struct Gil(ffi::PyGILState_STATE);

impl Gil {
    fn take() -> Self {
        // SAFETY: the interpreter is running. Each caller is inside a call from Python, or has just
        // checked that as PyO3 does.
        Self(unsafe { ffi::PyGILState_Ensure() })
    }
}

impl Drop for Gil {
    fn drop(&mut self) {
        // SAFETY: this undoes the one `PyGILState_Ensure` above, on the same thread.
        unsafe { ffi::PyGILState_Release(self.0) };
    }
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CALLS_UNDER_WAY: AtomicIsize = AtomicIsize::new(0);

/// As `Python::try_attach`, but also where another library has released the GIL.
pub(super) fn try_with_gil<T>(call: impl FnOnce(Python) -> T) -> Option<T> {
    // SAFETY: both may be called at any time, without the GIL.
    let is_running = unsafe { ffi::Py_IsInitialized() != 0 && ffi::Py_IsFinalizing() == 0 };
    let _gil = is_running.then(Gil::take)?;
    Python::try_attach(call)
}

/// A call that the interpreter waits for before it exits.
pub(super) fn with_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    CALLS_UNDER_WAY.fetch_add(1, SeqCst);
    let result = match IS_EXITING.load(SeqCst) {
        true => None,
        false => threads::call_out(|| try_with_gil(call)),
    };
    CALLS_UNDER_WAY.fetch_sub(1, SeqCst);
    result
        .ok_or_else(|| io::Error::other("the interpreter is shutting down"))?
        .map_err(io::Error::other)
}

/// For `atexit`. An interpreter that is shutting down kills any thread that is in a call to it, and
/// that aborts the process if the thread is one of ours.
#[pyfunction]
pub(super) fn finish_callbacks(py: Python) -> PyResult<()> {
    IS_EXITING.store(true, SeqCst);
    while CALLS_UNDER_WAY.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(Duration::from_millis(5)));
        py.check_signals()?;
    }
    Ok(())
}

/// For a forked child, which has none of the threads that were making calls.
#[pyfunction]
pub(super) fn forget_callbacks() {
    CALLS_UNDER_WAY.store(0, SeqCst);
}

/// Calls a function that reads one of our streams, while PyO3 takes this thread to be detached.
pub(super) fn call_unattached<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, function) = (function.py(), function.as_unbound());
    let result = py.detach(|| {
        let _gil = Gil::take();
        // SAFETY: the GIL is held, and `function` keeps the object alive.
        let result = unsafe { ffi::PyObject_CallNoArgs(function.as_ptr()) };
        // SAFETY: that is a new reference, or null with an error set.
        Python::attach(|py| unsafe { Bound::from_owned_ptr_or_err(py, result) }.map(Bound::unbind))
    });
    Ok(result?.into_bound(py))
}

/// Gives items of `iterator` to `take` until that returns false or they end. The caller is detached,
/// and to PyO3 it stays so while the iterator runs.
pub(super) fn pull(
    iterator: &Py<PyIterator>,
    mut take: impl FnMut(Bound<PyAny>) -> PyResult<bool>,
) -> PyResult<()> {
    let _gil = Gil::take();
    loop {
        // SAFETY: the GIL is held, and `iterator` keeps an iterator alive.
        let item = unsafe { ffi::PyIter_Next(iterator.as_ptr()) };
        let goes_on = Python::attach(|py| {
            // SAFETY: `PyIter_Next` returns a new reference or null.
            match unsafe { Bound::from_owned_ptr_or_opt(py, item) } {
                Some(item) => take(item),
                None => PyErr::take(py).map_or(Ok(false), Err),
            }
        });
        if !goes_on? {
            return Ok(());
        }
    }
}
