//! The state of an object that is pickled, as text.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub(super) fn pickled(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

pub(super) fn unpickled<T: serde::de::DeserializeOwned>(state: &str) -> PyResult<T> {
    let advice = "this was pickled by another version of tfarrow";
    serde_json::from_str(state).map_err(|error| PyValueError::new_err(format!("{advice}: {error}")))
}
