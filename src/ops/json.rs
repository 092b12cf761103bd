//! `decode_json_example`: protobuf's JSON mapping of an Example to its binary form.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use prost::Message;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{OpOptions, for_each_value, number};
use crate::common::error::{ErrorKind, Fault, Result, excerpt};
use crate::spec::DType;
use crate::wire::elements::{Elements, ElementsBuilder};
use crate::wire::example::{
    self, BytesList, FeatureEntry, FloatList, Int64List, SequenceExample, Values,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    features: Option<Object<Features>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Features {
    feature: Option<Entries>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Feature<'a> {
    #[serde(borrow, alias = "bytesList")]
    bytes_list: Option<Object<List<'a>>>,
    #[serde(borrow, alias = "floatList")]
    float_list: Option<Object<List<'a>>>,
    #[serde(borrow, alias = "int64List")]
    int64_list: Option<Object<List<'a>>>,
}

/// Values stay text until their kind is known, so that no integer passes through a float.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List<'a> {
    #[serde(borrow)]
    value: Option<Vec<&'a RawValue>>,
}

/// A struct that, unlike serde's own, cannot be written as an array.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

/// The features in their order, with no key twice.
#[derive(Default)]
struct Entries(Vec<FeatureEntry>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of features")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, Object(feature))) = map.next_entry::<String, Object<Feature>>()? {
            let kind = feature
                .values()
                .map_err(|cause| A::Error::custom(format!("feature '{key}': {cause}")))?;
            self.0.push(FeatureEntry {
                key: key.into_bytes(),
                value: Some(example::Feature { kind }),
            });
        }
        let mut keys =
            foldhash::HashSet::with_capacity_and_hasher(self.0.len(), Default::default());
        match self.0.iter().find(|entry| !keys.insert(&entry.key)) {
            Some(entry) => {
                Err(A::Error::custom(format!("the key {} appears twice", excerpt(&entry.key))))
            }
            None => Ok(self),
        }
    }
}

impl Feature<'_> {
    fn values(self) -> Result<Option<Values>, String> {
        Ok(Some(match (self.bytes_list, self.float_list, self.int64_list) {
            (None, None, None) => return Ok(None),
            (Some(list), None, None) => {
                Values::Bytes(BytesList { value: list.0.parse("base64 string", bytes)? })
            }
            (None, Some(list), None) => {
                Values::Float(FloatList { value: list.0.parse("float32", float)? })
            }
            (None, None, Some(list)) => {
                Values::Int64(Int64List { value: list.0.parse("int64", integer)? })
            }
            _ => return Err("it has several kinds of list".into()),
        }))
    }
}

impl List<'_> {
    fn parse<T>(self, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, String> {
        let each = |raw: &RawValue| {
            parse(raw.get())
                .ok_or_else(|| format!("{} is not a valid {what}", excerpt(raw.get().as_bytes())))
        };
        self.value.unwrap_or_default().into_iter().map(each).collect()
    }
}

fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str::<String>(json).ok().map(Cow::Owned)
    } else {
        Some(inside.into())
    }
}

fn bytes(json: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    const ENGINES: [GeneralPurpose; 2] = [
        GeneralPurpose::new(&alphabet::STANDARD, LENIENT),
        GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT),
    ];
    let text = string(json)?;
    ENGINES.iter().find_map(|engine| engine.decode(&*text).ok())
}

fn float(json: &str) -> Option<f32> {
    match &*string(json).unwrap_or(json.into()) {
        "NaN" => Some(f32::NAN),
        "Infinity" => Some(f32::INFINITY),
        "-Infinity" => Some(f32::NEG_INFINITY),
        // Through a double, as protobuf rounds it.
        text => fast_float2::parse::<f64, _>(text)
            .ok()
            .map(|value| value as f32)
            .filter(|value| value.is_finite()),
    }
}

fn integer(json: &str) -> Option<i64> {
    let text = string(json).unwrap_or(json.into());
    number::signed(text.as_bytes()).or_else(|| {
        // A whole number such as 1.0 or 1e3: move the point, and see that only zeros follow it.
        let (digits, power) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let shift = i64::from(power.parse::<i16>().ok()?) - fraction.len() as i64;
        let mut digits = [whole, fraction].concat().into_bytes();
        let kept = usize::try_from(digits.len() as i64 + shift)
            .ok()
            .filter(|_| whole.ends_with(|c: char| c.is_ascii_digit()))?;
        digits.iter().skip(kept).all(|&digit| digit == b'0').then_some(())?;
        digits.resize(kept, b'0');
        number::signed(&digits)
    })
}

/// The serialized Examples come in several parts, in order.
pub fn decode_json_example(values: &[&[u8]], options: &OpOptions) -> Result<Vec<Elements>> {
    options.map(values, 4.0, |values| {
        let mut out =
            ElementsBuilder::new(DType::String, values.iter().map(|json| json.len() / 2).sum());
        let mut encoded = Vec::new();
        for_each_value(values, |json| {
            let invalid = |error: &dyn fmt::Display| {
                Fault::new(ErrorKind::Message, format!("this is not an Example in JSON: {error}"))
            };
            let json = simdutf8::compat::from_utf8(json).map_err(|error| invalid(&error))?;
            let Object(Example { features }) =
                serde_json::from_str(json).map_err(|error| invalid(&error))?;
            let context = features.map(|Object(features)| example::Features {
                feature: features.feature.unwrap_or_default().0,
            });
            encoded.clear();
            SequenceExample { context, feature_lists: None }
                .encode(&mut encoded)
                .map_err(|error| invalid(&error))?;
            out.push(&encoded);
            Ok(())
        })?;
        Ok(out.finish())
    })
}
