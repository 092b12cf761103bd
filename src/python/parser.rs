//! Compiled specs, and parsing records in memory with them.

use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{Array, StructArray};
use arrow_pyarrow::ToPyArrow;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::strings::run;
use super::{from_json, numpy_arrays};
use crate::assemble::Plan;
use crate::ops::Effort;
use crate::ops::parse::{self, Parser};
use crate::spec::Spec;

#[pyclass(frozen, name = "Plan", module = "tfarrow._native")]
pub(super) struct PyPlan {
    pub plan: Arc<Plan>,
    parser: Parser,
    /// Of each column, made once for all the dicts that will have it as a key.
    names: Vec<Py<PyString>>,
    schema: PyOnceLock<Py<PyAny>>,
}

impl PyPlan {
    fn effort(&self, threads: Option<usize>) -> Effort {
        Effort { threads, limits: self.plan.limits, stop: None }
    }
}

type Dict<'py> = Bound<'py, PyDict>;

#[pymethods]
impl PyPlan {
    #[new]
    fn new(py: Python, spec: &str, options: &str) -> PyResult<Self> {
        let plan = Arc::new(Plan::new(&Spec::from_json(spec)?, &from_json(options)?)?);
        let names = plan
            .columns
            .iter()
            .map(|column| PyString::new(py, &column.entry.key.name).unbind())
            .collect();
        Ok(Self { parser: Parser::new(plan.clone()), plan, names, schema: PyOnceLock::new() })
    }

    fn parse<'py>(
        &self,
        serialized: &Bound<'py, PyAny>,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = serialized.py();
        let batch = run(serialized, self.effort(threads), |records, effort| {
            self.parser.parse(records, effort)
        })?;
        // `ToPyArrow` would convert the schema again for every batch, which takes as long as the arrays.
        static BATCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let schema = self
            .schema
            .get_or_try_init(py, || self.plan.schema().to_pyarrow(py).map(Bound::unbind))?;
        let mut exported = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
        BATCH
            .import(py, "pyarrow", "RecordBatch")?
            .call_method1(intern!(py, "_import_from_c"), (&raw mut exported as usize, schema))
    }

    /// The features, the feature lists, and the lengths of the padded feature lists.
    fn parse_tensors<'py>(
        &self,
        serialized: &Bound<'py, PyAny>,
        is_single: bool,
    ) -> PyResult<(Dict<'py>, Dict<'py>, Dict<'py>)> {
        let py = serialized.py();
        let tensors = run(serialized, self.effort(None), |records, effort| {
            self.parser.parse_tensors(records, is_single, effort)
        })?;
        let (features, lists, lengths) = (PyDict::new(py), PyDict::new(py), PyDict::new(py));
        for ((column, name), tensor) in self.plan.columns.iter().zip(&self.names).zip(tensors) {
            let is_list = column.entry.key.is_list;
            let (value, steps) = numpy_arrays::tensor(py, tensor)?;
            if is_list { &lists } else { &features }.set_item(name, value)?;
            if let Some(steps) = steps.filter(|_| is_list) {
                lengths.set_item(name, numpy_arrays::dense(py, steps)?)?;
            }
        }
        Ok((features, lists, lengths))
    }
}

#[pyfunction]
pub(super) fn parse_inferred<'py>(
    serialized: &Bound<'py, PyAny>,
    options: &str,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let (inference, limits) = (from_json(options)?, from_json(options)?);
    let parse = |records: &[&[u8]], effort: &Effort| {
        Parser::new(Arc::new(parse::infer(records, &inference, effort)?)).parse(records, effort)
    };
    run(serialized, Effort { threads, limits, stop: None }, parse)?.to_pyarrow(serialized.py())
}

#[pyfunction]
pub(super) fn name_of(key: &[u8]) -> String {
    crate::decode::names::name_of(key)
}
