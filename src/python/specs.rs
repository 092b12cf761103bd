//! Features and specs. The Python classes only hold their arguments, and one of these.

use indexmap::IndexMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyMapping;

use crate::common::error::Error;
use crate::common::literal::Literal;
use crate::spec::tfds::Description;
use crate::spec::{Feature, Partition, Spec};

/// A feature or partition whose arguments have been checked.
#[pyclass(frozen, eq, hash, module = "tfarrow._native")]
#[derive(PartialEq, Hash)]
pub(super) struct Checked(Value);

#[derive(PartialEq, Hash)]
enum Value {
    Feature(Feature),
    Partition(Partition),
}

#[pymethods]
impl Checked {
    #[new]
    fn new(value: Literal) -> PyResult<Self> {
        Ok(Self(match &value {
            Literal::Object(class, _) if Partition::is_class(class) => {
                Value::Partition(Partition::from_literal(&value)?)
            }
            _ => Value::Feature(Feature::from_literal(&value)?),
        }))
    }

    /// In their plain forms. Unless `is_full`, those with their usual values are left out.
    fn arguments(&self, is_full: bool, except: Vec<String>) -> Literal {
        let literal = match &self.0 {
            Value::Feature(feature) => feature.to_literal(is_full),
            Value::Partition(partition) => partition.to_literal(),
        };
        match literal {
            Literal::Object(_, mut arguments) => {
                arguments.retain(|(name, _)| !except.contains(name));
                Literal::Map(arguments)
            }
            other => other,
        }
    }
}

fn feature(value: &Bound<PyAny>) -> PyResult<Result<Feature, Error>> {
    let own = value.getattr_opt(intern!(value.py(), "_checked"))?;
    Ok(match own.as_ref().and_then(|own| Some(&own.cast::<Checked>().ok()?.get().0)) {
        Some(Value::Feature(feature)) => Ok(feature.clone()),
        _ => match value.extract()? {
            // Only a file may spell a feature as a dict.
            Literal::Map(_) => Feature::from_literal(&Literal::Other(value.repr()?.to_string())),
            literal => Feature::from_literal(&literal),
        },
    })
}

/// Names, each with one of our feature objects or one of TensorFlow's. `what` is the argument's name.
pub(super) fn feature_map(
    features: &Bound<PyAny>,
    what: &str,
) -> PyResult<IndexMap<String, Feature>> {
    let Ok(map) = features.cast::<PyMapping>() else {
        let found = features.get_type().name()?;
        return Err(Error::ArgumentType(format!(
            "{what} must be a dict of names to features, not {found}"
        ))
        .into());
    };
    let entry = |item: Bound<PyAny>| {
        let (name, value): (Literal, Bound<PyAny>) = item.extract()?;
        let name = name.name("a feature's name")?;
        let feature =
            feature(&value)?.map_err(|error| error.within(format!("{what}['{name}']")))?;
        Ok((name, feature))
    };
    map.items()?.iter().map(entry).collect()
}

/// `features` is a spec or a dict, and `lists` adds feature lists to it. `None` if there is neither.
pub(super) fn spec_of(
    features: Option<&Bound<PyAny>>,
    lists: Option<&Bound<PyAny>>,
) -> PyResult<Option<Spec>> {
    let mut spec = match features {
        None if lists.is_none() => return Ok(None),
        None => Spec::default(),
        Some(features) => match features
            .getattr_opt(intern!(features.py(), "_checked"))?
            .as_ref()
            .unwrap_or(features)
            .cast::<PySpec>()
        {
            Ok(own) => own.get().0.clone(),
            Err(_) => Spec::of(feature_map(features, "features")?),
        },
    };
    if let Some(lists) = lists {
        spec.sequence_features.extend(feature_map(lists, "sequence_features")?);
        spec.sort_columns = false;
    }
    Ok(Some(spec))
}

#[pyclass(frozen, name = "Spec", module = "tfarrow._native")]
pub(super) struct PySpec(pub Spec);

#[pymethods]
impl PySpec {
    #[new]
    fn new(
        features: Option<&Bound<PyAny>>,
        lists: Option<&Bound<PyAny>>,
        sort_columns: Literal,
    ) -> PyResult<Self> {
        let spec = spec_of(features, lists)?.unwrap_or_default();
        Ok(Self(Spec {
            sort_columns: spec.sort_columns || sort_columns.flag("sort_columns")?,
            ..spec
        }))
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        Ok(Self(Spec::from_json(text)?))
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn check(&self) -> PyResult<()> {
        Ok(self.0.check()?)
    }

    #[getter]
    fn sort_columns(&self) -> bool {
        self.0.sort_columns
    }

    /// The features, or with `is_list` the feature lists, as Python's objects.
    fn features(&self, is_list: bool) -> Literal {
        let map = if is_list { &self.0.sequence_features } else { &self.0.features };
        Literal::Map(
            map.iter().map(|(name, feature)| (name.clone(), feature.to_literal(false))).collect(),
        )
    }
}

/// What the `features.json` of a TensorFlow Datasets folder says.
#[pyclass(frozen, eq, name = "Description", module = "tfarrow._native")]
#[derive(PartialEq)]
pub(super) struct PyDescription(pub Description);

#[pymethods]
impl PyDescription {
    /// `class_names(path)` gives the names of a class label.
    #[new]
    fn new(text: &str, class_names: &Bound<PyAny>) -> PyResult<Self> {
        let mut description = Description::from_json(text)?;
        for (path, names) in &mut description.labels {
            *names = class_names.call1((path,))?.extract()?;
        }
        Ok(Self(description))
    }
}
