//! A value as Python or JSON spells it, before it has been given a meaning.

use std::fmt;

use base64::prelude::*;
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::dtype::DType;
use super::error::{Error, Result};
use super::names;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    DType(DType),
    List(Vec<Literal>),
    Map(Vec<(String, Literal)>),
    /// A class's name and its constructor's arguments.
    Object(String, Vec<(String, Literal)>),
    /// Anything else, as it prints.
    Other(String),
}

/// Each method reads an argument of one type. `what` is its name, for the error.
impl Literal {
    pub(crate) fn mismatch(&self, what: &str, wanted: &str) -> Error {
        Error::ArgumentType(format!("{what} must be {wanted}, not {:.60}", self.to_string()))
    }

    pub(crate) fn flag(&self, what: &str) -> Result<bool> {
        match *self {
            Self::Bool(flag) => Ok(flag),
            Self::Int(number @ 0..=1) => Ok(number == 1),
            _ => Err(self.mismatch(what, "true or false")),
        }
    }

    pub(crate) fn size(&self, what: &str, least: usize) -> Result<usize> {
        let &Self::Int(number) = self else { return Err(self.mismatch(what, "an integer")) };
        usize::try_from(number)
            .ok()
            .filter(|size| (least..=isize::MAX as usize).contains(size))
            .ok_or_else(|| {
                Error::invalid(format!("{what} must be from {least} to 2**63 - 1, not {number}"))
            })
    }

    /// Bytes that cannot be in a column's name are escaped, as the reader escapes them.
    pub(crate) fn name(&self, what: &str) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.replace('\0', r"\x00")),
            Self::Bytes(bytes) => Ok(names::name_of(bytes)),
            _ => Err(self.mismatch(what, "a string")),
        }
    }

    pub(crate) fn dtype(&self, what: &str) -> Result<DType> {
        match self {
            Self::DType(dtype) => Ok(*dtype),
            Self::Text(name) => name.parse(),
            _ => Err(self.mismatch(what, "a dtype")),
        }
    }

    pub(crate) fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let chosen =
            choices.iter().find(|(name, _)| matches!(self, Self::Text(text) if text == name));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
            Error::invalid(format!("{what} must be {}, not {self}", names.join(" or ")))
        })
    }

    pub(crate) fn list<T>(&self, what: &str, item: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        match self {
            Self::List(items) => items.iter().map(item).collect(),
            _ => Err(self.mismatch(what, "a list")),
        }
    }

    pub(crate) fn entries(&self, what: &str) -> Result<&[(String, Self)]> {
        match self {
            Self::Map(entries) => Ok(entries),
            _ => Err(self.mismatch(what, "an object")),
        }
    }

    pub(crate) fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        (*self != Self::None).then(|| read(self)).transpose()
    }
}

macro_rules! literal_from {
    ($($from:ty: $value:pat => $literal:expr;)*) => {$(
        impl From<$from> for Literal {
            fn from($value: $from) -> Self {
                $literal
            }
        }
    )*};
}

literal_from! {
    bool: flag => Self::Bool(flag);
    usize: size => Self::Int(size as i128);
    u64: count => Self::Int(count.into());
    i64: number => Self::Int(number.into());
    f64: number => Self::Float(number);
    &str: text => Self::Text(text.into());
    String: text => Self::Text(text);
    DType: dtype => Self::DType(dtype);
}

impl<T: Into<Literal>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Literal>> From<Vec<T>> for Literal {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// As JSON on one line. What JSON lacks is spelled as spec files spell it.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        let pair = |(name, value): &(String, Self)| format!("{}: {value}", quoted(name));
        let joined = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        match self {
            Self::None => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) if number.is_finite() => write!(f, "{number:?}"),
            Self::Float(number) => quoted(&number.to_string().to_lowercase()).fmt(f),
            Self::Text(text) => quoted(text).fmt(f),
            Self::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => quoted(text).fmt(f),
                Err(_) => write!(f, r#"{{"base64": "{}"}}"#, BASE64_STANDARD.encode(bytes)),
            },
            Self::DType(dtype) => write!(f, r#""{dtype}""#),
            Self::List(items) => write!(f, "[{}]", joined(&mut items.iter().map(Self::to_string))),
            Self::Map(entries) => write!(f, "{{{}}}", joined(&mut entries.iter().map(pair))),
            Self::Object(class, arguments) => {
                let class = [("type".to_owned(), Self::from(&**class))];
                write!(f, "{{{}}}", joined(&mut class.iter().chain(arguments).map(pair)))
            }
            Self::Other(shown) => f.write_str(shown),
        }
    }
}

/// Unlike `serde_json::Value`, it keeps the order of keys and refuses one that appears twice.
impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyJson)
    }
}

struct AnyJson;

impl<'de> Visitor<'de> for AnyJson {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Literal, E> {
        Ok(Literal::None)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Literal, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Literal, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Literal, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Literal, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Literal, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Literal, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Literal::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Literal, A::Error> {
        let mut entries = indexmap::IndexMap::new();
        while let Some((name, value)) = map.next_entry::<String, Literal>()? {
            if entries.insert(name.clone(), value).is_some() {
                return Err(A::Error::custom(format!("'{name}' appears twice")));
            }
        }
        Ok(Literal::Map(entries.into_iter().collect()))
    }
}
