//! Parsing records in memory.

use std::sync::{Arc, Mutex};

use arrow_pyarrow::ToPyArrow;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::options::PyReadOptions;
use super::specs::spec_of;
use super::strings::run;
use super::{numpy_arrays, streams};
use crate::common::error::Error;
use crate::common::threads::try_lock;
use crate::ops::OpOptions;
use crate::ops::parse::{Parser, infer};
use crate::payload::example::{DecoderOptions, ExampleDecoder};
use crate::sink::tensors::Tensor;
use crate::spec::{Spec, Target};

type Object<'py> = Bound<'py, PyAny>;
type Dict<'py> = Bound<'py, PyDict>;

struct Compiled {
    spec: Spec,
    options: DecoderOptions,
    parser: Parser,
    /// Of each column, made once for all the dicts that will have it as a key.
    names: Vec<Py<PyString>>,
    schema: PyOnceLock<Py<PyAny>>,
}

/// The objects that the two maps of a spec were made of. While they are the same objects, and none
/// of them can change, it is the same spec.
type Ingredients = [Vec<Py<PyAny>>; 2];

/// Spares a loop of small batches from compiling its spec on every call. The latest comes last.
static RECENT: Mutex<Vec<(Option<Ingredients>, Arc<Compiled>)>> = Mutex::new(Vec::new());
const MOST_RECENT: usize = 16;

/// Visits a dict's names and features, or else the object itself, until `visit` refuses one.
fn all_ingredients(map: Option<&Object>, mut visit: impl FnMut(&Object) -> bool) -> bool {
    match map.map(|map| (map, map.cast_exact::<PyDict>())) {
        Some((_, Ok(dict))) => dict.iter().all(|(name, feature)| visit(&name) && visit(&feature)),
        Some((spec, Err(_))) => visit(spec),
        None => true,
    }
}

fn consists_of(map: Option<&Object>, ingredients: &[Py<PyAny>]) -> bool {
    let mut rest = ingredients.iter();
    all_ingredients(map, |object| rest.next().is_some_and(|own| own.is(object))) && rest.len() == 0
}

/// `None` if one of them can change, as the shapes in TensorFlow's feature objects can.
fn immutable_ingredients(map: Option<&Object>) -> Option<Vec<Py<PyAny>>> {
    let mut all = Vec::new();
    let keep = |object: &Object| {
        all.push(object.clone().unbind());
        object.is_instance_of::<PyString>() || object.hasattr("_checked").unwrap_or(false)
    };
    all_ingredients(map, keep).then_some(all)
}

fn compiled(
    py: Python,
    features: Option<&Object>,
    lists: Option<&Object>,
    options: DecoderOptions,
) -> PyResult<Arc<Compiled>> {
    let find = |is_match: &dyn Fn(&Option<Ingredients>, &Compiled) -> bool| {
        let recent = try_lock(&RECENT)?;
        let found = recent
            .iter()
            .rev()
            .find(|(ingredients, known)| known.options == options && is_match(ingredients, known));
        found.map(|(_, known)| known.clone())
    };
    let same_objects = find(&|ingredients, _| {
        ingredients.as_ref().is_some_and(|[own, own_lists]| {
            consists_of(features, own) && consists_of(lists, own_lists)
        })
    });
    if let Some(known) = same_objects {
        return Ok(known);
    }
    let spec = spec_of(features, lists)?.unwrap_or_default();
    let is_equal = |known: &Spec| {
        known.sort_columns == spec.sort_columns
            && known.features.iter().eq(&spec.features)
            && known.sequence_features.iter().eq(&spec.sequence_features)
    };
    let made = match find(&|_, known| is_equal(&known.spec)) {
        Some(known) => known,
        None => {
            let decoder = ExampleDecoder::new(&spec.clone().into(), &options)?;
            let names = decoder
                .columns
                .iter()
                .map(|column| PyString::new(py, &column.entry.key.name).unbind())
                .collect();
            Arc::new(Compiled {
                spec,
                options,
                parser: Parser::new(decoder.into()),
                names,
                schema: PyOnceLock::new(),
            })
        }
    };
    let ingredients =
        immutable_ingredients(features).zip(immutable_ingredients(lists)).map(Into::into);
    if let Some(mut recent) = try_lock(&RECENT) {
        let is_full = recent.len() == MOST_RECENT;
        let outdated =
            recent.iter().position(|(_, known)| Arc::ptr_eq(known, &made)).or(is_full.then_some(0));
        outdated.map(|index| recent.remove(index));
        recent.push((ingredients, made.clone()));
    }
    Ok(made)
}

/// A `RecordBatch`. With neither `features` nor `lists`, the spec is inferred.
#[pyfunction]
pub(super) fn parse<'py>(
    serialized: &Object<'py>,
    features: Option<&Object<'py>>,
    lists: Option<&Object<'py>>,
    keywords: &Dict<'py>,
) -> PyResult<Object<'py>> {
    let py = serialized.py();
    let PyReadOptions { inference, read, .. } = if keywords.is_empty() {
        PyReadOptions::default()
    } else {
        PyReadOptions::new(None, keywords)?
    };
    let options = OpOptions { threads: read.threads, limits: read.limits, stop: None };
    if features.is_none() && lists.is_none() {
        let inferring = |records: &[&[u8]], options: &OpOptions| {
            Parser::new(infer(records, &inference, options)?.into()).parse(records, options)
        };
        return run(serialized, options, inferring)?.to_pyarrow(py);
    }
    if !inference.overrides.is_empty() {
        return Err(super::options::overrides_with_a_spec().into());
    }
    let compiled = compiled(
        py,
        features,
        lists,
        DecoderOptions {
            columns: inference.columns,
            limits: read.limits,
            ..DecoderOptions::default()
        },
    )?;
    let batch =
        run(serialized, options, |records, options| compiled.parser.parse(records, options))?;
    let schema =
        compiled.schema.get_or_try_init(py, || batch.schema().to_pyarrow(py).map(Bound::unbind))?;
    streams::batch(batch, schema.bind(py))
}

/// The features, the feature lists, and the lengths of the padded feature lists, as TensorFlow gives them.
#[pyfunction]
pub(super) fn parse_tensors<'py>(
    serialized: &Object<'py>,
    features: Option<&Object<'py>>,
    lists: Option<&Object<'py>>,
    is_sequence_example: bool,
    is_single: bool,
) -> PyResult<(Dict<'py>, Dict<'py>, Dict<'py>)> {
    let py = serialized.py();
    let target = if is_sequence_example { Target::SequenceTensors } else { Target::ExampleTensors };
    let compiled = compiled(
        py,
        features,
        lists,
        DecoderOptions { target, skips_unknown_fields: true, ..DecoderOptions::default() },
    )?;
    if compiled.names.is_empty() {
        return Err(Error::invalid("at least one feature is needed").into());
    }
    let tensors = run(serialized, OpOptions::default(), |records, options| {
        compiled.parser.parse_tensors(records, is_single, options)
    })?;
    let (features, lists, lengths) = (PyDict::new(py), PyDict::new(py), PyDict::new(py));
    for ((column, name), mut tensor) in
        compiled.parser.decoder().columns.iter().zip(&compiled.names).zip(tensors)
    {
        let is_list = column.entry.key.is_list;
        if is_list && let Tensor::Padded(values, steps) = tensor {
            lengths.set_item(name, numpy_arrays::dense(py, steps)?)?;
            tensor = Tensor::Dense(values);
        }
        if is_list { &lists } else { &features }
            .set_item(name, numpy_arrays::tensor(py, tensor)?)?;
    }
    Ok((features, lists, lengths))
}
