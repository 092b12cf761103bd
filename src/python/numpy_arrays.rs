//! Tensors as NumPy arrays that share their memory.

use std::ptr;

use arrow_buffer::Buffer;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::objects::objects;
use crate::ops::tensors::{Dense, Tensor};
use crate::spec::DType;

/// The base object of an array, which keeps its memory alive.
#[pyclass(frozen, module = "tfarrow._native")]
struct Owner(#[allow(dead_code)] Buffer);

fn descriptor(py: Python, dtype: DType) -> PyResult<Bound<PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::Null as usize] =
        [const { PyOnceLock::new() }; _];
    let look_up = || match dtype {
        DType::BFloat16 => {
            PyArrayDescr::new(py, py.import("ml_dtypes")?.getattr("bfloat16")?).map(Bound::unbind)
        }
        _ => PyArrayDescr::new(py, dtype.to_string()).map(Bound::unbind),
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, look_up)?.bind(py).clone())
}

pub(super) fn dense(py: Python, Dense { shape, elements }: Dense) -> PyResult<Bound<PyAny>> {
    let Some(item_size) = elements.dtype.size() else { return objects(py, &[elements], &shape) };
    let descriptor = descriptor(py, elements.dtype)?;
    assert_eq!(shape.iter().product::<usize>() * item_size, elements.bytes.len());
    let mut sizes: Vec<_> = shape.iter().map(|&size| size as npyffi::npy_intp).collect();
    let data = elements.bytes.as_ptr().cast_mut().cast();
    let owner = Bound::new(py, Owner(elements.bytes))?;
    // SAFETY: `data` holds exactly the elements of the shape (asserted above) and lives as long as
    // `owner`, which becomes the array's base. The buffer was made for this result and Rust never
    // reads it again, so the array may be written to. Both calls take over the references passed.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            descriptor.into_dtype_ptr(),
            sizes.len() as i32,
            sizes.as_mut_ptr(),
            ptr::null_mut(),
            data,
            NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr());
        Ok(array)
    }
}

/// The tensor, and the lengths if it is padded.
pub(super) fn tensor(py: Python, tensor: Tensor) -> PyResult<(Bound<PyAny>, Option<Dense>)> {
    static SPARSE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static RAGGED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    const MODULE: &str = "tfarrow.io._tensors";
    Ok(match tensor {
        Tensor::Dense(values) => (dense(py, values)?, None),
        Tensor::Padded(values, lengths) => (dense(py, values)?, Some(lengths)),
        Tensor::Sparse { indices, values, dense_shape } => {
            let parts = (dense(py, indices)?, dense(py, values)?, dense(py, dense_shape)?);
            (SPARSE.import(py, MODULE, "SparseTensor")?.call1(parts)?, None)
        }
        Tensor::Ragged { splits, values } => {
            let class = RAGGED.import(py, MODULE, "RaggedTensor")?;
            (
                splits.into_iter().try_rfold(dense(py, values)?, |values, splits| {
                    class.call1((values, dense(py, splits)?))
                })?,
                None,
            )
        }
    })
}
