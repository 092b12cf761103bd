//! Spec files, which are also the form in which a table remembers its spec.

use indexmap::IndexMap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::constructors::feature_map;
use super::{Feature, Spec};
use crate::common::error::{Error, Result, suggestion};
use crate::common::literal::Literal;

const VERSION: i128 = 1;
const FIELDS: [&str; 4] = ["version", "sort_columns", "features", "sequence_features"];

impl Spec {
    pub fn from_json(text: &str) -> Result<Self> {
        let parsed = serde_json::from_str(text)
            .map_err(|error| Error::invalid(format!("the spec is not valid JSON: {error}")))?;
        // In a file, a value of the wrong type is a mistake like any other.
        Self::from_literal(&parsed).map_err(|error| Error::invalid(error.to_string()))
    }

    fn from_literal(parsed: &Literal) -> Result<Self> {
        let entries = parsed.entries("the spec")?;
        let field =
            |wanted: &str| entries.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        if let Some(version) = field("version").filter(|version| **version != Literal::Int(VERSION))
        {
            return Err(Error::invalid(format!(
                "the spec has version {version}, but this tfarrow reads version {VERSION}"
            )));
        }
        if let Some((name, _)) = entries.iter().find(|(name, _)| !FIELDS.contains(&&**name)) {
            return Err(Error::invalid(format!(
                "the spec: unknown field '{name}'; {}",
                suggestion(name, &FIELDS)
            )));
        }
        if field("features").or(field("sequence_features")).is_none() {
            return Err(Error::invalid("the spec has neither 'features' nor 'sequence_features'"));
        }
        let map = |name| field(name).map_or(Ok(Vec::new()), |value| feature_map(value, name));
        Ok(Self {
            features: map("features")?.into_iter().collect(),
            sequence_features: map("sequence_features")?.into_iter().collect(),
            sort_columns: field("sort_columns")
                .map_or(Ok(false), |flag| flag.flag("sort_columns"))?,
        })
    }

    /// The text of a spec file, with a line for each feature.
    pub fn to_json(&self) -> String {
        // Wide specs repeat a few features many times.
        let mut texts = foldhash::HashMap::default();
        let mut map = |name: &str, features: &IndexMap<String, Feature>| {
            let line = |(name, feature): (&String, &Feature)| {
                if !texts.contains_key(feature) {
                    texts.insert(feature.clone(), feature.to_literal(false).to_string());
                }
                format!("\n    {}: {}", Literal::from(&**name), texts[feature])
            };
            format!(
                "\"{name}\": {{{}\n  }}",
                features.iter().map(line).collect::<Vec<_>>().join(",")
            )
        };
        let parts = [
            Some(format!("\"version\": {VERSION}")),
            self.sort_columns.then(|| "\"sort_columns\": true".into()),
            Some(map("features", &self.features)),
            (!self.sequence_features.is_empty())
                .then(|| map("sequence_features", &self.sequence_features)),
        ];
        format!("{{\n  {}\n}}\n", parts.into_iter().flatten().collect::<Vec<_>>().join(",\n  "))
    }
}

/// Inside another serialized value, a spec is the text of its file.
impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Spec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl Serialize for Feature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.to_literal(false))
    }
}

impl<'de> Deserialize<'de> for Feature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let literal =
            serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Self::from_literal(&literal).map_err(D::Error::custom)
    }
}
