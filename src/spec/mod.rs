//! What to read from each record, as a value. Its serde form is the body of a spec file.

mod check;
pub(crate) mod default;
mod dtype;
pub(crate) mod infer;
pub mod profile;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::check::{MAX_RANK, element_count};
pub use self::dtype::DType;
use crate::decode::{Key, Kind};
use crate::error::{Error, Result};
use crate::ops::compressed::Codec;

/// The schema metadata under which a table remembers its spec.
pub const METADATA_KEY: &str = "tfarrow.spec";
const VERSION: u32 = 1;
/// Before the name of a feature list whose own name a context feature has.
pub(crate) const LIST_PREFIX: &str = "feature_lists/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    #[serde(default)]
    pub features: IndexMap<String, Feature>,
    #[serde(default)]
    pub sequence_features: IndexMap<String, Feature>,
    /// Order the columns by name, as inference does, instead of as they are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sort_columns: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
#[non_exhaustive]
pub enum Feature {
    #[serde(rename = "FixedLenFeature")]
    FixedLen {
        shape: Vec<usize>,
        dtype: DType,
        #[serde(default, skip_serializing_if = "is_default")]
        default_value: Option<serde_json::Value>,
        #[serde(default, skip_serializing_if = "is_default")]
        nullable: bool,
    },
    #[serde(rename = "VarLenFeature")]
    VarLen { dtype: DType },
    #[serde(rename = "FixedLenSequenceFeature")]
    FixedLenSequence {
        shape: Vec<usize>,
        dtype: DType,
        #[serde(default, skip_serializing_if = "is_default")]
        allow_missing: bool,
        /// The one element that dense results are padded with.
        #[serde(default, skip_serializing_if = "is_default")]
        default_value: Option<serde_json::Value>,
    },
    #[serde(rename = "RaggedFeature")]
    Ragged {
        dtype: DType,
        #[serde(default, skip_serializing_if = "is_default")]
        value_key: Option<String>,
        /// Outermost first.
        #[serde(default, skip_serializing_if = "is_default")]
        partitions: Vec<Partition>,
        /// Of the NumPy results: int32 unless given. Arrow offsets are always int32.
        #[serde(default, skip_serializing_if = "is_default")]
        row_splits_dtype: Option<DType>,
        /// Accepted as TensorFlow takes it. Partitions are checked either way.
        #[serde(default, skip_serializing_if = "is_default")]
        validate: bool,
    },
    #[serde(rename = "SparseFeature")]
    Sparse {
        index_key: OneOrMany<String>,
        value_key: String,
        dtype: DType,
        size: OneOrMany<i64>,
        #[serde(default, skip_serializing_if = "is_default")]
        already_sorted: bool,
    },
    #[serde(rename = "RawFeature")]
    Raw {
        dtype: DType,
        /// At most one dimension may be unknown. No shape is one unknown dimension.
        #[serde(default)]
        shape: Option<Vec<Option<usize>>>,
        #[serde(default = "yes")]
        little_endian: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        fixed_length: Option<usize>,
        #[serde(default, skip_serializing_if = "is_default")]
        compression: Option<Codec>,
        /// Any number of bytes values in a record, not exactly one.
        #[serde(default, skip_serializing_if = "is_default")]
        repeated: bool,
    },
    #[serde(rename = "TensorFeature")]
    Tensor {
        dtype: DType,
        /// No shape is an unknown rank.
        #[serde(default)]
        shape: Option<Vec<Option<usize>>>,
        #[serde(default, skip_serializing_if = "is_default")]
        repeated: bool,
    },
    /// A feature whose kind differs from record to record: a struct with a list for each kind.
    #[serde(rename = "MixedFeature")]
    Mixed { dtypes: Vec<DType> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub enum Partition {
    RowSplits { key: String },
    RowLengths { key: String },
    RowStarts { key: String },
    RowLimits { key: String },
    ValueRowIds { key: String },
    UniformRowLength { length: usize },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn yes() -> bool {
    true
}

impl<T> OneOrMany<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

impl Partition {
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::RowSplits { key }
            | Self::RowLengths { key }
            | Self::RowStarts { key }
            | Self::RowLimits { key }
            | Self::ValueRowIds { key } => Some(key),
            Self::UniformRowLength { .. } => None,
        }
    }
}

impl Feature {
    pub fn fixed(shape: &[usize], dtype: DType, nullable: bool) -> Self {
        Self::FixedLen { shape: shape.to_vec(), dtype, default_value: None, nullable }
    }

    pub fn ragged(dtype: DType) -> Self {
        Self::Ragged {
            dtype,
            value_key: None,
            partitions: Vec::new(),
            row_splits_dtype: None,
            validate: false,
        }
    }

    /// The keys that it reads when it is called `name`: that of its values, then its partitions or indices.
    pub fn keys<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        match self {
            Self::Ragged { value_key, partitions, .. } => [value_key.as_deref().unwrap_or(name)]
                .into_iter()
                .chain(partitions.iter().filter_map(Partition::key))
                .collect(),
            Self::Sparse { index_key, value_key, .. } => {
                [value_key].into_iter().chain(index_key.as_slice()).map(String::as_str).collect()
            }
            _ => vec![name],
        }
    }

    /// The kinds that its values may have.
    pub(crate) fn kinds(&self) -> Vec<Kind> {
        self.stored_dtypes().iter().filter_map(|dtype| dtype.kind()).collect()
    }

    pub(crate) fn stored_dtypes(&self) -> &[DType] {
        match self {
            Self::FixedLen { dtype, .. }
            | Self::VarLen { dtype }
            | Self::FixedLenSequence { dtype, .. }
            | Self::Ragged { dtype, .. }
            | Self::Sparse { dtype, .. } => std::slice::from_ref(dtype),
            Self::Raw { .. } | Self::Tensor { .. } => &[DType::String],
            Self::Mixed { dtypes } => dtypes,
        }
    }
}

/// One entry of a spec, and the name of its column.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub column: String,
    pub key: Key,
    pub feature: Feature,
}

impl Spec {
    pub fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| Error::invalid(format!("invalid spec: {error}")))
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u32,
            #[serde(flatten)]
            spec: &'a Spec,
        }
        serde_json::to_string(&Versioned { version: VERSION, spec: self }).unwrap_or_default()
    }

    pub(crate) fn map_mut(&mut self, is_list: bool) -> &mut IndexMap<String, Feature> {
        if is_list { &mut self.sequence_features } else { &mut self.features }
    }

    /// In the order of their columns.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let mut renamed = HashSet::new();
        let mut entry = |is_list, (name, feature): (&String, &Feature)| {
            let mut column = name.clone();
            if is_list && self.features.contains_key(name) {
                while self.features.contains_key(&column)
                    || self.sequence_features.contains_key(&column)
                    || !renamed.insert(column.clone())
                {
                    column.insert_str(0, LIST_PREFIX);
                }
            }
            Entry { column, key: Key::new(name, is_list), feature: feature.clone() }
        };
        let all = self
            .features
            .iter()
            .map(|item| (false, item))
            .chain(self.sequence_features.iter().map(|item| (true, item)));
        let mut entries: Vec<_> = all.map(|(is_list, item)| entry(is_list, item)).collect();
        if self.sort_columns {
            entries.sort_by(|a, b| a.column.cmp(&b.column));
        }
        entries
    }
}
