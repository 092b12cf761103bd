//! What inference has seen of each feature. Profiles of parts of a dataset merge into that of the whole.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::common::error::Place;
use crate::payload::example::scan::cells::{Cell, Slot, count_range};
use crate::payload::example::scan::scanner::Scanner;
use crate::spec::{Key, Kind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub records: u64,
    #[serde(with = "as_pairs")]
    pub features: HashMap<Key, FeatureProfile>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FeatureProfile {
    /// By `Kind`.
    pub kinds: [Option<KindProfile>; 3],
    /// For a feature list: the records that have it, and their steps.
    pub lists: Option<Counts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KindProfile {
    /// The records or steps that have this kind, and their values.
    pub counts: Counts,
    /// It is bytes, and every value is UTF-8 without NUL.
    pub is_text: bool,
    /// It is bytes, and every value is UTF-8, perhaps with a NUL.
    pub is_utf8: bool,
    /// The first record that has it, counted over the whole profile.
    pub first_row: u64,
    pub first_place: Place,
}

/// How many containers there are, and how much they hold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub present: u64,
    pub total: u64,
    pub least: u32,
    pub most: u32,
}

impl Counts {
    pub(crate) fn merge(&mut self, other: Self) {
        self.present += other.present;
        self.total += other.total;
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
    }

    fn of(cells: &[Cell], range: Option<(u32, u32)>) -> Option<Self> {
        let (least, most) = range?;
        Some(Self { present: cells.len() as u64, total: cells.last()?.end.into(), least, most })
    }
}

impl FeatureProfile {
    /// `is_text` and `is_utf8` are of the slot's bytes values.
    pub(crate) fn of(slot: &Slot, is_text: bool, is_utf8: bool) -> Self {
        let kind_seen = |kind: Kind| {
            let cells = &slot.kinds[kind as usize];
            Some(KindProfile {
                counts: Counts::of(&cells.cells, cells.count_range())?,
                is_text: kind == Kind::Bytes && is_text,
                is_utf8: kind == Kind::Bytes && is_utf8,
                first_row: slot.record_of(&cells.cells[0]).into(),
                first_place: Place::default(),
            })
        };
        Self {
            kinds: Kind::ALL.map(kind_seen),
            lists: Counts::of(&slot.lists, count_range(&slot.lists)),
        }
    }
}

/// The profile of one run of records. It lacks the places, which only the executor can tell.
pub(crate) struct BlockProfile {
    pub records: usize,
    pub features: Vec<(Key, FeatureProfile)>,
}

impl BlockProfile {
    pub fn of(scanner: &Scanner, records: &[&[u8]]) -> Self {
        let seen = |(_, slot): (usize, &Slot)| {
            let bytes = &slot.kinds[Kind::Bytes as usize];
            let is_text = bytes.is_text(records, false);
            (
                slot.key.clone(),
                FeatureProfile::of(slot, is_text, is_text || bytes.is_text(records, true)),
            )
        };
        Self { records: records.len(), features: scanner.used_slots().map(seen).collect() }
    }
}

impl Profile {
    pub(crate) fn add(&mut self, block_profile: BlockProfile, place: impl Fn(usize) -> Place) {
        let features = block_profile.features.into_iter();
        self.append(block_profile.records as u64, features, |kind| place(kind.first_row as usize));
    }

    /// `later` is of the records that follow this profile's.
    pub fn merge(&mut self, later: Self) {
        self.append(later.records, later.features.into_iter(), |kind| kind.first_place.clone());
    }

    fn append(
        &mut self,
        records: u64,
        features: impl Iterator<Item = (Key, FeatureProfile)>,
        place: impl Fn(&KindProfile) -> Place,
    ) {
        for (key, later) in features {
            let seen = self.features.entry(key).or_default();
            for (known, later) in seen.kinds.iter_mut().zip(later.kinds) {
                match (known, later) {
                    (Some(known), Some(later)) => {
                        known.counts.merge(later.counts);
                        known.is_text &= later.is_text;
                        known.is_utf8 &= later.is_utf8;
                    }
                    (known, Some(later)) => {
                        *known = Some(KindProfile {
                            first_place: place(&later),
                            first_row: self.records + later.first_row,
                            ..later
                        })
                    }
                    (_, None) => {}
                }
            }
            match (&mut seen.lists, later.lists) {
                (Some(known), Some(later)) => known.merge(later),
                (known, later) => *known = known.or(later),
            }
        }
        self.records += records;
    }
}

/// JSON objects cannot have structured keys.
mod as_pairs {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        map: &HashMap<Key, FeatureProfile>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<HashMap<Key, FeatureProfile>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
