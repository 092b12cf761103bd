//! Rows by their positions.

use pyo3::prelude::*;

use super::callbacks::Watcher;
use super::options::seed_of;
use super::pickling::pickled;
use super::streams;
use crate::common::error::Result;
use crate::common::literal::Literal;
use crate::read::{Batches, RowAccess};

#[pyclass(frozen, name = "RowAccess", module = "tfarrow._native")]
pub(super) struct PyRowAccess(pub RowAccess);

impl PyRowAccess {
    fn read<'py>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&RowAccess) -> Result<Batches> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rows = self.0.clone().with_observer(Watcher::new(None));
        streams::table(py, py.detach(|| work(&rows))?)
    }
}

#[pymethods]
impl PyRowAccess {
    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    /// For `ReadPlan.assume_index`.
    fn index(&self, py: Python) -> PyResult<String> {
        py.detach(|| pickled(&self.0.index()))
    }

    fn take<'py>(&self, py: Python<'py>, indices: Literal) -> PyResult<Bound<'py, PyAny>> {
        let positions = indices.list("indices", |index| match *index {
            Literal::Int(position) => Ok(position),
            _ => Err(index.mismatch("each of indices", "an integer")),
        })?;
        self.read(py, |rows| rows.take(&positions))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        n: Literal,
        seed: Literal,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (count, seed) = (n.size("n", 0)? as u64, seed_of(&seed, "seed")?);
        self.read(py, |rows| rows.sample(count, seed))
    }
}
