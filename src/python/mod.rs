//! `tfarrow._native`. Options and specs cross as JSON, so that each has one definition, in serde.

mod callbacks;
mod errors;
mod numpy_arrays;
mod objects;
mod ops;
mod parser;
mod reader;
mod strings;
mod writer;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::callbacks::{finish_callbacks, forget_callbacks};
    #[pymodule_export]
    use super::objects::to_objects;
    #[pymodule_export]
    use super::ops::{
        decode_compressed, decode_csv, decode_json_example, decode_raw, parse_tensor,
        serialize_numbers, serialize_strings, to_number,
    };
    #[pymodule_export]
    use super::parser::{PyPlan, name_of, parse_inferred};
    #[pymodule_export]
    use super::reader::{PyIndex, PyReader, Records, Stream, recognise, spec_from_profiles};
    #[pymodule_export]
    use super::writer::write;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const IS_DEBUG_BUILD: bool = cfg!(debug_assertions);
}
