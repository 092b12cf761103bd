//! Python's filters, which pyarrow or polars evaluate.

use std::any::Any;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use arrow_schema::Schema;
use indexmap::IndexSet;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::gil::with_python;
use crate::common::error::{Error, Result};
use crate::read::{Filter, ReadPlan};

/// A `tfarrow._filters.Filter`.
struct PyFilter {
    object: Py<PyAny>,
    columns: Vec<String>,
}

pub(super) fn filter_of(object: Bound<PyAny>) -> PyResult<Arc<dyn Filter>> {
    Ok(Arc::new(PyFilter {
        columns: object.getattr("columns")?.extract()?,
        object: object.unbind(),
    }))
}

pub(super) fn filter_objects(py: Python, plan: &ReadPlan) -> Vec<Py<PyAny>> {
    let own =
        plan.filters().iter().filter_map(|each| (&**each as &dyn Any).downcast_ref::<PyFilter>());
    own.map(|filter| filter.object.clone_ref(py)).collect()
}

/// A `ValueError` is how a filter says that it does not suit its columns or their values.
fn verdicts(
    call: impl for<'py> FnOnce(Python<'py>) -> PyResult<Bound<'py, PyAny>>,
) -> Result<BooleanArray> {
    let outcome = with_python(|py| {
        Ok(match call(py).and_then(|mask| ArrayData::from_pyarrow_bound(&mask)) {
            Err(error) if error.is_instance_of::<PyValueError>(py) => {
                Err(Error::invalid(error.value(py).to_string()))
            }
            outcome => outcome.map_err(Error::from),
        })
    });
    let mask = make_array(outcome??);
    let mismatch =
        || Error::invalid(format!("it must give true or false, not {}", mask.data_type()));
    mask.as_boolean_opt().cloned().ok_or_else(mismatch)
}

impl Filter for PyFilter {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn mask(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        verdicts(|py| self.object.bind(py).call_method1("mask", (without_metadata(py, batch)?,)))
    }

    fn may_pass(&self, known: &RecordBatch, schema: &Schema) -> Result<BooleanArray> {
        verdicts(|py| {
            self.object
                .bind(py)
                .call_method1("may_pass", (without_metadata(py, known)?, schema.to_pyarrow(py)?))
        })
    }
}

/// The spec in the metadata would be copied for each block.
fn without_metadata<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Bound<'py, PyAny>> {
    let schema = Arc::new(Schema::new(batch.schema_ref().fields().clone()));
    let bare =
        crate::common::arrays::batch(schema.clone(), batch.columns().to_vec(), batch.num_rows());
    super::streams::batch(bare.map_err(Error::from)?, &schema.to_pyarrow(py)?)
}

/// The columns that a serialized `pyarrow.compute.Expression` names. That is an Arrow file whose
/// metadata lists the expression's nodes, under repeated keys that Python's dicts would lose.
#[pyfunction]
pub(super) fn expression_columns(serialized: &[u8]) -> PyResult<Vec<String>> {
    let nodes = || {
        let (rest, trailer) = serialized.split_last_chunk()?;
        let size = arrow_ipc::reader::read_footer_length(*trailer).ok()?;
        let footer = arrow_ipc::root_as_footer(rest.get(rest.len().checked_sub(size)?..)?).ok()?;
        footer.schema()?.custom_metadata()
    };
    let nodes = nodes().ok_or_else(|| PyValueError::new_err("the filter cannot be understood"))?;
    let (mut columns, mut path_length, mut inner_names) = (IndexSet::new(), 1, 0);
    for node in nodes {
        match node.key().zip(node.value()) {
            // So many names follow: the column's, and then those of its fields.
            Some(("nested_field_ref", count)) => path_length = count.parse().unwrap_or(1),
            Some(("field_ref", _)) if inner_names > 0 => inner_names -= 1,
            Some(("field_ref", name)) => {
                columns.insert(name.to_owned());
                inner_names = std::mem::replace(&mut path_length, 1) - 1;
            }
            _ => {}
        }
    }
    Ok(columns.into_iter().collect())
}
