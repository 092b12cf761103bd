//! Lists as pandas holds them: a NumPy array in each cell. Each is a view of the Arrow values.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use numpy::{
    PyArray1, PyArrayDescrMethods, PyReadwriteArray1, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::numpy_arrays::{dense, view};
use crate::common::arrays::Lists;
use crate::common::error::Error;
use crate::spec::DType;
use crate::wire::elements::{Dense, Elements};

/// Sets the cell of each list that is not null. The innermost values must not be null either. The
/// cells can be written to, so nothing else may use `lists` afterwards.
#[pyfunction]
pub(super) fn fill_list_cells(
    mut cells: PyReadwriteArray1<Py<PyAny>>,
    lists: PyArrowType<ArrayData>,
) -> PyResult<()> {
    fill(cells.py(), cells.as_slice_mut()?, &make_array(lists.0))
}

fn fill(py: Python, cells: &mut [Py<PyAny>], lists: &ArrayRef) -> PyResult<()> {
    py.check_signals()?;
    let lists = Lists::of(lists).map_err(Error::from)?;
    let flat = flat(py, &lists.values)?.cast_into::<PyUntypedArray>()?;
    let (descriptor, length) = (flat.dtype(), flat.len());
    let item_size = descriptor.itemsize();
    // SAFETY: `flat` is a NumPy array.
    let start = unsafe { (*flat.as_array_ptr()).data }.cast::<u8>();
    let mut set = |row: usize| {
        let range = lists.range(row);
        assert!(range.start <= range.end && range.end <= length);
        let (data, base) = (start.wrapping_add(range.start * item_size), flat.clone().into_any());
        // SAFETY: `flat` is new and contiguous, and has these elements (asserted above).
        cells[row] =
            unsafe { view(descriptor.clone(), &mut [range.len() as _], data, base) }?.unbind();
        Ok(())
    };
    match &lists.nulls {
        Some(nulls) => nulls.valid_indices().try_for_each(set),
        None => (0..lists.len()).try_for_each(&mut set),
    }
}

/// An array with an element for each of `values`.
fn flat<'py>(py: Python<'py>, values: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    if values.data_type().is_nested() {
        let mut cells: Vec<_> = (0..values.len()).map(|_| py.None()).collect();
        fill(py, &mut cells, values)?;
        return Ok(PyArray1::from_vec(py, cells).into_any());
    }
    match DType::of_arrow(values.data_type()).filter(|dtype| *dtype != DType::Null) {
        Some(dtype) if values.null_count() == 0 => {
            dense(py, Dense::vector(Elements::from_arrow(values, dtype)))
        }
        _ => {
            Err(PyTypeError::new_err("only lists of numbers or strings, with no nulls, are taken"))
        }
    }
}
