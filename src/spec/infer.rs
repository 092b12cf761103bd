//! From a profile to the tightest spec that loses nothing.

use foldhash::HashSet;
use indexmap::IndexMap;
use serde::Deserialize;

use super::profile::{KindSeen, Profile, Seen};
use super::{DType, Feature, LIST_PREFIX, Spec};
use crate::decode::scanner::{Selection, TooManyKeys};
use crate::decode::{Key, Kind};
use crate::error::{Error, Place, Result};

/// What to do about a feature whose kind differs from record to record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mixed {
    #[default]
    Raise,
    Struct,
}

/// How to arrive at a spec when none is given.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Inference {
    /// Look at these columns only.
    pub columns: Option<Vec<String>>,
    /// Specs to use as they are, by column name.
    pub overrides: IndexMap<String, Feature>,
    /// Read the overrides even if the data never has their keys, instead of suspecting a typo.
    pub trust_overrides: bool,
    pub mixed: Mixed,
    /// Look at this many records only. A later one that does not fit is then an error.
    pub infer_records: Option<u64>,
}

/// The keys that a column of this name may come from.
fn candidates(column: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(column), |name| name.strip_prefix(LIST_PREFIX))
}

impl Inference {
    pub(crate) fn selection(&self, max_features: usize) -> Selection {
        let Some(columns) = &self.columns else {
            return Selection {
                keys: Vec::new(),
                discover_up_to: Some(max_features),
                is_strict: true,
            };
        };
        let overridden =
            columns.iter().filter_map(|column| Some(self.overrides.get(column)?.keys(column)));
        let names =
            columns.iter().map(String::as_str).chain(overridden.flatten()).flat_map(candidates);
        let keys: HashSet<_> =
            names.flat_map(|name| [Key::new(name, false), Key::new(name, true)]).collect();
        Selection { keys: keys.into_iter().collect(), discover_up_to: None, is_strict: true }
    }

    /// Where each override belongs, and whether the data has any of its keys.
    fn placed_overrides<'a>(
        &'a self,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (Key, &'a Feature, bool)> {
        let is_wanted =
            |column: &String| self.columns.as_ref().is_none_or(|columns| columns.contains(column));
        self.overrides.iter().filter(move |(column, _)| is_wanted(column)).map(
            |(column, feature)| {
                let places = [Key::new(column, false)]
                    .into_iter()
                    .chain(candidates(column).map(|name| Key::new(name, true)));
                let is_seen = |place: &Key| {
                    feature
                        .keys(&place.name)
                        .iter()
                        .any(|name| profile.features.contains_key(&Key::new(name, place.is_list)))
                };
                let found = places.into_iter().find(is_seen);
                (found.clone().unwrap_or_else(|| Key::new(column, false)), feature, found.is_some())
            },
        )
    }

    /// The features that inference decides: those that no override reads or replaces.
    fn open_features<'a>(
        &self,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (&'a Key, &'a Seen)> + use<'a> {
        let mut taken = HashSet::default();
        for (place, feature, _) in self.placed_overrides(profile) {
            taken
                .extend(feature.keys(&place.name).iter().map(|name| Key::new(name, place.is_list)));
            taken.insert(place);
        }
        profile.features.iter().filter(move |(key, _)| !taken.contains(key))
    }

    /// Fails as soon as no later record could make the profile acceptable.
    pub(crate) fn check(
        &self,
        profile: &Profile,
        max_features: usize,
        latest: impl FnOnce() -> Place,
    ) -> Result<()> {
        if profile.features.len() > max_features {
            return Err(Error::data(latest(), None, TooManyKeys(max_features)));
        }
        let is_returned = |key: &Key| {
            let is_shadowed = key.is_list
                && profile.features.contains_key(&Key { is_list: false, ..key.clone() });
            let column = if is_shadowed {
                format!("{LIST_PREFIX}{}", key.name)
            } else {
                key.name.to_string()
            };
            self.columns.as_ref().is_none_or(|columns| columns.contains(&column))
        };
        let changes = self.open_features(profile).filter(|(key, seen)| {
            self.mixed == Mixed::Raise && kinds(seen).count() > 1 && is_returned(key)
        });
        let ordered = changes.map(|(key, seen)| {
            let mut kinds: Vec<_> = kinds(seen).collect();
            kinds.sort_by_key(|(_, seen)| seen.first_row);
            (key, kinds[0], kinds[1])
        });
        let Some((key, (old, before), (new, after))) =
            ordered.min_by_key(|(key, _, (_, after))| (after.first_row, *key))
        else {
            return Ok(());
        };
        let cause = format!(
            "it holds {} values here but {} values at {}; leave it out with columns=, or keep both with mixed=\"struct\"",
            new.name(),
            old.name(),
            before.first_place
        );
        Err(Error::data(after.first_place.clone(), Some(key.name.to_string()), cause))
    }

    pub fn spec(&self, profile: &Profile) -> Result<Spec> {
        let mut spec = Spec { sort_columns: true, ..Spec::default() };
        for (key, seen) in self.open_features(profile) {
            spec.map_mut(key.is_list).insert(key.name.to_string(), tightest(seen, profile.records));
        }
        for (place, feature, is_seen) in self.placed_overrides(profile) {
            let may_be_absent = matches!(
                feature,
                Feature::FixedLen { default_value: Some(_), .. }
                    | Feature::FixedLen { nullable: true, .. }
            );
            if !is_seen && !may_be_absent && !self.trust_overrides && profile.records > 0 {
                return Err(Error::invalid(format!(
                    "overrides names '{}', but inference saw no such feature",
                    place.name
                )));
            }
            spec.map_mut(place.is_list).insert(place.name.to_string(), feature.clone());
        }
        spec.features.sort_keys();
        spec.sequence_features.sort_keys();
        Ok(spec)
    }
}

fn kinds(seen: &Seen) -> impl Iterator<Item = (Kind, &KindSeen)> {
    Kind::ALL.into_iter().zip(&seen.kinds).filter_map(|(kind, seen)| Some((kind, seen.as_ref()?)))
}

fn tightest(seen: &Seen, records: u64) -> Feature {
    let dtype = |(kind, seen): (Kind, &KindSeen)| {
        if seen.is_text { DType::Utf8 } else { DType::of_kind(kind) }
    };
    let found: Vec<_> = kinds(seen).collect();
    let (dtype, counts) = match found[..] {
        [] => return Feature::fixed(&[], DType::Null, true),
        [only] => (dtype(only), only.1.counts),
        _ => return Feature::Mixed { dtypes: found.into_iter().map(dtype).collect() },
    };
    let has_gaps = counts.present < seen.lists.map_or(records, |lists| lists.total);
    let shape = match (counts.least, counts.most) {
        (1, 1) => vec![],
        (width @ 2.., most) if width == most && !has_gaps => vec![width as usize],
        _ => return Feature::ragged(dtype),
    };
    match seen.lists {
        Some(lists) if !has_gaps => Feature::FixedLenSequence {
            shape,
            dtype,
            allow_missing: lists.present < records,
            default_value: None,
        },
        _ => Feature::fixed(&shape, dtype, has_gaps),
    }
}
