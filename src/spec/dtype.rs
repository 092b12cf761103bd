//! Element types.

use std::fmt;

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use crate::decode::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    /// Any bytes, as in TensorFlow.
    String,
    /// Validated text.
    Utf8,
    /// Of a feature that never has a kind.
    Null,
}

impl DType {
    /// The kind of list that an Example stores it in.
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Null | Self::Complex64 | Self::Complex128 => None,
            Self::String | Self::Utf8 => Some(Kind::Bytes),
            Self::Float16 | Self::BFloat16 | Self::Float32 | Self::Float64 => Some(Kind::Float),
            _ => Some(Kind::Int64),
        }
    }

    pub fn of_kind(kind: Kind) -> Self {
        [Self::String, Self::Float32, Self::Int64][kind as usize]
    }

    /// The size of an element, for numbers.
    pub fn size(self) -> Option<usize> {
        Some(match self {
            Self::Bool | Self::Int8 | Self::UInt8 => 1,
            Self::Int16 | Self::UInt16 | Self::Float16 | Self::BFloat16 => 2,
            Self::Int32 | Self::UInt32 | Self::Float32 => 4,
            Self::Int64 | Self::UInt64 | Self::Float64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
            Self::String | Self::Utf8 | Self::Null => return None,
        })
    }

    /// Two for complex numbers, which Arrow holds as pairs.
    pub fn components(self) -> usize {
        if matches!(self, Self::Complex64 | Self::Complex128) { 2 } else { 1 }
    }

    /// The Arrow type of a component. Arrow has no bfloat16, and float32 holds each one exactly.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float16 => DataType::Float16,
            Self::BFloat16 | Self::Float32 | Self::Complex64 => DataType::Float32,
            Self::Float64 | Self::Complex128 => DataType::Float64,
            Self::String => DataType::Binary,
            Self::Utf8 => DataType::Utf8,
            Self::Null => DataType::Null,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for DType {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}
