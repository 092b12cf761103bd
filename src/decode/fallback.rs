//! The general path: prost decodes a record that the scanner did not recognise, into the same slots.

use prost::Message;

use super::cells::Slot;
use super::keys::Spelling;
use super::messages::{Feature, Features, SequenceExample, Values};
use super::record::Record;
use super::scanner::Scanner;
use super::wire::{self, Encoding, Field};
use super::{Kind, names};
use crate::error::{Fault, Faulty};

/// What a SequenceExample is to a reader that wants no feature lists.
#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

impl Scanner {
    #[cold]
    pub(super) fn decode_with_prost(&mut self, record: &Record) -> Faulty<()> {
        let row = record.index as usize;
        let decode = |bytes: &[u8]| match self.reads_lists {
            true => SequenceExample::decode(bytes),
            false => Example::decode(bytes)
                .map(|example| SequenceExample { context: example.features, feature_lists: None }),
        };
        // To protobuf, a known field with another wire type is an unknown field. To prost it is an error.
        let decoded = decode(record.bytes).or_else(|error| {
            known_fields(record.bytes, Level::Record).map_or(Err(error), |known| decode(&known))
        });
        let message = decoded.map_err(|error| {
            not_an_example(record, error.to_string().rsplit(": ").next().unwrap_or_default())
        })?;
        if self.is_strict {
            check_fields(record.bytes, Level::Record)
                .map_err(|detail| not_an_example(record, detail))?;
        }
        for entry in message.context.iter().flat_map(|features| &features.feature) {
            let Some(slot) = self
                .fresh_slot(&entry.key, false, record)
                .map_err(|cause| Fault::fatal(row, cause))?
            else {
                continue;
            };
            match &entry.value {
                Some(feature) if feature.kind.is_some() => add(slot, record.index, feature),
                _ => slot.kindless_from = slot.kindless_from.or(Some(record.index)),
            }
        }
        for entry in message.feature_lists.iter().flat_map(|lists| &lists.feature_list) {
            let Some(slot) = self
                .fresh_slot(&entry.key, true, record)
                .map_err(|cause| Fault::fatal(row, cause))?
            else {
                continue;
            };
            let mut step = slot.steps();
            for feature in entry.value.iter().flat_map(|list| &list.feature) {
                add(slot, step, feature);
                step += 1;
            }
            slot.end_list(record.index, step);
        }
        Ok(())
    }

    /// The key's slot, without what the scanner or an earlier duplicate put there for this record.
    fn fresh_slot(
        &mut self,
        key: &[u8],
        is_list: bool,
        record: &Record,
    ) -> Result<Option<&mut Slot>, String> {
        let mut slot = self.slot(&Spelling::new(key), is_list)?;
        if let Some(slot) = &mut slot {
            slot.forget(record.index);
            slot.stamp = record.index + 1;
        }
        Ok(slot)
    }
}

fn add(slot: &mut Slot, row: u32, feature: &Feature) {
    let kind = match &feature.kind {
        None => return,
        Some(Values::Bytes(list)) => {
            for (index, value) in list.value.iter().enumerate() {
                if index > 0 {
                    slot.of(Kind::Bytes).separate(row);
                }
                slot.of(Kind::Bytes).add_with(1, |out| out.extend_from_slice(value));
            }
            Kind::Bytes
        }
        Some(Values::Float(list)) => {
            slot.of(Kind::Float).add_with(list.value.len(), |out| {
                out.extend_from_slice(bytemuck::cast_slice(&list.value))
            });
            Kind::Float
        }
        Some(Values::Int64(list)) => {
            slot.of(Kind::Int64).add_with(list.value.len(), |out| {
                list.value.iter().for_each(|&value| wire::write_varint(value as u64, out))
            });
            Kind::Int64
        }
    };
    slot.of(kind).end_cell(row);
}

/// What a field is, by where it stands in a record.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Record,
    Map { is_list: bool },
    Entry { is_list: bool },
    Key,
    Steps,
    Feature,
    List(Kind),
    Values,
}

impl Level {
    /// `None` for a field that this message does not have.
    fn inner(self, field: &Field) -> Option<Self> {
        Some(match (self, field.number, field.encoding) {
            (Self::Record, 1 | 2, Encoding::Delimited) => Self::Map { is_list: field.number == 2 },
            (Self::Map { is_list }, 1, Encoding::Delimited) => Self::Entry { is_list },
            (Self::Entry { .. }, 1, Encoding::Delimited) => Self::Key,
            (Self::Entry { is_list: true }, 2, Encoding::Delimited) => Self::Steps,
            (Self::Entry { .. }, 2, Encoding::Delimited)
            | (Self::Steps, 1, Encoding::Delimited) => Self::Feature,
            (Self::Feature, 1..=3, Encoding::Delimited) => {
                Self::List(Kind::ALL[field.number as usize - 1])
            }
            (Self::List(_), 1, Encoding::Delimited)
            | (Self::List(Kind::Float), 1, Encoding::Fixed32)
            | (Self::List(Kind::Int64), 1, Encoding::Varint) => Self::Values,
            _ => return None,
        })
    }
}

/// Other messages often decode as an Example, since protobuf skips what it does not know.
fn check_fields(bytes: &[u8], level: Level) -> Result<(), &'static str> {
    let mut keys = 0;
    for field in wire::fields(bytes).flatten() {
        match level.inner(&field).ok_or("it has fields that an Example does not")? {
            Level::Key => keys += 1,
            Level::Values => {}
            inner => check_fields(field.contents, inner)?,
        }
    }
    if keys > 1 { Err("one of its map entries has several keys") } else { Ok(()) }
}

/// The message without its unknown fields, or `None` if it is malformed.
fn known_fields(bytes: &[u8], level: Level) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    for field in wire::fields(bytes) {
        let field = field.ok()?;
        match level.inner(&field) {
            None => {}
            Some(Level::Key | Level::Values) => kept.extend_from_slice(field.whole),
            Some(inner) => {
                let contents = known_fields(field.contents, inner)?;
                wire::write_header((field.number as u8) << 3 | 2, contents.len(), &mut kept);
                kept.extend(contents);
            }
        }
    }
    Some(kept)
}

fn not_an_example(record: &Record, detail: &str) -> Fault {
    // An Event opens with its time, a double, in field 1.
    let is_event = record.bytes.first() == Some(&0x09)
        && wire::fields(record.bytes).all(|field| field.is_ok());
    let what = if is_event {
        "it seems to be a TensorBoard event".into()
    } else {
        format!("it is damaged or some other message ({detail})")
    };
    let cause = format!(
        "this is not an Example or SequenceExample: {what}; tfarrow.read_records gives the raw payloads"
    );
    Fault { feature: damaged_feature(record.bytes), ..Fault::at(record.index as usize, cause) }
}

/// The first feature whose value does not decode, where the record around it does.
fn damaged_feature(record: &[u8]) -> Option<String> {
    let maps = wire::fields(record).flatten().filter(|map| map.number <= 2);
    let mut entries = maps.flat_map(|map| {
        wire::fields(map.contents).flatten().map(move |entry| (map.number, entry.contents))
    });
    entries.find_map(|(map, entry)| {
        let part = |number| {
            wire::fields(entry)
                .flatten()
                .find(|field| field.number == number)
                .map(|field| field.contents)
        };
        let (key, value) = (part(1)?, part(2)?);
        let is_damaged = if map == 1 {
            Feature::decode(value).is_err()
        } else {
            super::messages::FeatureList::decode(value).is_err()
        };
        (is_damaged && key.len() <= 200).then(|| names::name_of(key))
    })
}
