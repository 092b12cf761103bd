//! `tfarrow._native`: Python's objects as the crate's types, and back.

mod blob_cells;
mod callbacks;
mod errors;
mod filters;
mod gil;
mod inputs;
mod list_cells;
mod literals;
mod messages;
mod numpy_arrays;
mod objects;
mod ops;
mod options;
mod parser;
mod pickling;
mod plan;
mod reports;
mod rows;
mod specs;
mod streams;
mod strings;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::blob_cells::blob_cells;
    #[pymodule_export]
    use super::filters::expression_columns;
    #[pymodule_export]
    use super::gil::{finish_callbacks, forget_callbacks};
    #[pymodule_export]
    use super::inputs::{PyInput, look_into};
    #[pymodule_export]
    use super::list_cells::fill_list_cells;
    #[pymodule_export]
    use super::literals::{dtype_name, dtype_names, name_of, suggestion};
    #[pymodule_export]
    use super::messages::{PyMessageType, sketch};
    #[pymodule_export]
    use super::numpy_arrays::values_and_mask;
    #[pymodule_export]
    use super::ops::{
        decode_compressed, decode_csv, decode_json_example, decode_raw, parse_tensor,
        serialize_numbers, serialize_strings, to_number,
    };
    #[pymodule_export]
    use super::options::{PyReadOptions, PyWriteOptions};
    #[pymodule_export]
    use super::parser::{parse, parse_tensors};
    #[pymodule_export]
    use super::plan::{PyReadPlan, PySplitter};
    #[pymodule_export]
    use super::reports::{PyProfile, PyStatistics, leaves};
    #[pymodule_export]
    use super::rows::PyRowAccess;
    #[pymodule_export]
    use super::specs::{Checked, PyDescription, PySpec};
    #[pymodule_export]
    use super::writer::{convert, convert_csv, write_batches, write_payloads};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const IS_DEBUG_BUILD: bool = cfg!(debug_assertions);

    /// A cap that is misspelt must not pass for one that was obeyed.
    #[pymodule_init]
    fn check_environment(_: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        Ok(crate::common::simd::Simd::from_environment().map(drop)?)
    }
}
