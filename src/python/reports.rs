//! Profiles and statistics, as the dicts that the command line prints.

use arrow_array::RecordBatch;
use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::pickling::{pickled, unpickled};
use crate::common::literal::Literal;
use crate::payload::example::profile::{Counts, Profile};
use crate::sink::statistics::{self, FeatureStatistics, Statistics, Summary};

macro_rules! dict {
    ($($name:literal: $value:expr),* $(,)?) => {
        Literal::Map(vec![$(($name.into(), $value.into())),*])
    };
}

#[pyclass(frozen, from_py_object, name = "Profile", module = "tfarrow._native")]
#[derive(Clone)]
pub(super) struct PyProfile(pub Profile);

#[pymethods]
impl PyProfile {
    #[new]
    fn unpickle(state: &str) -> PyResult<Self> {
        unpickled(state).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((py.get_type::<Self>(), (pickled(&self.0)?,)))
    }

    #[getter]
    fn records(&self) -> u64 {
        self.0.records
    }

    /// How many records have a key, and the range of its values and steps. `None` if none has it.
    fn counts(&self, name: &str, is_list: bool) -> Option<Literal> {
        let seen = self.0.features.get(&crate::spec::Key::new(name, is_list))?;
        let range =
            |counts: Counts| dict!("min": u64::from(counts.least), "max": u64::from(counts.most));
        let values =
            seen.kinds.iter().flatten().map(|kind| kind.counts).reduce(|mut all, counts| {
                all.merge(counts);
                all
            });
        let present = seen.lists.or(values).map_or(0, |counts| counts.present);
        Some(dict!("present": present, "values": values.map(range), "steps": seen.lists.map(range)))
    }
}

#[pyfunction]
pub(super) fn leaves(batch: PyArrowType<RecordBatch>) -> PyResult<PyArrowType<RecordBatch>> {
    Ok(PyArrowType(statistics::leaves(&batch.0)?))
}

pub(super) fn statistics(Statistics { records, sample_size, features }: Statistics) -> Literal {
    let features: Vec<_> = features.into_iter().map(|each| feature(each, records)).collect();
    dict!("records": records, "sample_size": sample_size, "features": features)
}

fn feature(found: FeatureStatistics, records: u64) -> Literal {
    let summary = |Summary { min, max, mean }| dict!("min": min, "max": max, "mean": mean);
    let (numbers, sizes) =
        if found.is_bytes { (None, found.numbers) } else { (found.numbers, None) };
    let approximate = [("common", found.is_common_exact), ("histogram", found.is_histogram_exact)];
    dict!(
        "name": found.name,
        "missing": found.missing,
        "missing_share": found.missing as f64 / records.max(1) as f64,
        "values": found.values,
        "lengths": found.lengths.map(summary),
        "min": numbers.as_ref().map(|numbers| numbers.min.clone()),
        "max": numbers.as_ref().map(|numbers| numbers.max.clone()),
        "mean": numbers.map(|numbers| numbers.mean),
        "not_finite": found.not_finite,
        "value_bytes": sizes.map(summary),
        "common": Vec::from_iter(found.common.into_iter().map(|(value, count)| dict!("value": value, "count": count))),
        "histogram": found.histogram.map(|histogram| dict!("edges": histogram.edges, "counts": histogram.counts)),
        "approximate": Vec::from_iter(approximate.into_iter().filter(|(_, is_exact)| !is_exact).map(|(name, _)| name)),
        "blobs": Vec::from_iter(found.blobs.into_iter().map(Literal::Bytes)),
    )
}
