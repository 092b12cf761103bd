//! A spec, compiled once for any number of batches.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use foldhash::HashMap;
use indexmap::IndexSet;
use serde::Deserialize;

use super::{Column, Room};
use crate::arrays;
use crate::decode::cells::Slot;
use crate::decode::freeze::{Frozen, Layout, Part, freeze};
use crate::decode::scanner::{Scanner, Selection};
use crate::decode::{Key, Kind, text};
use crate::error::{Error, Fault, Faulty, Result, Severity};
use crate::memory::Memory;
use crate::options::Limits;
use crate::spec::{self, DType, Entry, Feature, METADATA_KEY, Spec, element_count};
use crate::threads;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlanOptions {
    /// The columns to return, in order. The rest are not decoded.
    pub columns: Option<Vec<String>>,
    /// The spec claims to describe the data in full, so a new feature is an error, as is a record
    /// that is some other message.
    pub is_inferred: bool,
    /// The spec was inferred from the first records only, and whatever would have changed it is an
    /// error. Beyond `is_inferred`, that is a NUL in a string.
    pub is_guess: bool,
    /// The results will become NumPy arrays, which unlike Arrow columns may have no elements.
    pub for_tensors: bool,
    #[serde(flatten)]
    pub limits: Limits,
}

pub struct Plan {
    pub(crate) columns: Vec<Column>,
    pub(crate) selection: Selection,
    pub(crate) limits: Limits,
    /// What a row takes even if all its features are absent.
    pub(crate) row_bytes: usize,
    schema: SchemaRef,
    is_inferred: bool,
    /// The slots whose bytes may not hold a NUL.
    guessed_text: Vec<usize>,
}

impl Plan {
    pub fn new(spec: &Spec, options: &PlanOptions) -> Result<Self> {
        let mut keys = IndexSet::new();
        let entries = choose(spec.entries(), options.columns.as_deref())?;
        let columns = entries
            .into_iter()
            .map(|entry| compile(entry, &mut keys, options))
            .collect::<Result<Vec<_>>>()?;
        let is_closed = options.is_inferred && options.columns.is_none();
        if is_closed {
            keys.extend(columns.iter().map(|column| column.entry.key.clone()));
        }
        let selection = Selection {
            discover_up_to: is_closed
                .then(|| keys.len().saturating_add(options.limits.max_features)),
            keys: keys.into_iter().collect(),
            is_strict: options.is_inferred,
        };
        let schema = schema(spec, &columns)?;
        let row_bytes =
            schema.fields().iter().map(|field| arrays::null_size(field.data_type())).sum();
        let is_guessed_text = |column: &&Column| {
            options.is_guess && column.entry.feature.stored_dtypes().contains(&DType::Utf8)
        };
        Ok(Self {
            guessed_text: columns
                .iter()
                .filter(is_guessed_text)
                .map(|column| column.keys[0].1)
                .collect(),
            row_bytes,
            schema,
            columns,
            selection,
            limits: options.limits,
            is_inferred: options.is_inferred,
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The columns of scanned records. The scanners must have been made from this plan's selection.
    pub(crate) fn build(
        &self,
        parts: &[Part],
        memory: &Memory,
        room: Room,
    ) -> Faulty<Vec<ArrayRef>> {
        let mut rows = 0;
        let built = parts.iter().try_for_each(|part| {
            self.refuse_new_features(part.scanner)
                .and_then(|()| self.refuse_nul(part))
                .map_err(|fault| Fault { row: rows + fault.row, ..fault })?;
            rows += part.records.len();
            Ok(())
        });
        let built = built.and_then(|()| {
            self.build_from(rows, room, parts.len() > 1, |_, slot, layout| {
                freeze(parts, slot, layout, memory).map(Some)
            })
        });
        built.map_err(|mut fault| {
            if self.is_inferred && fault.severity == Severity::BadRecord {
                fault.cause += " (an override does not fit, or the spec was inferred without this record: see infer_records)";
            }
            fault
        })
    }

    /// The columns of features that were frozen before the spec was known.
    pub(crate) fn build_frozen(
        &self,
        rows: usize,
        features: &HashMap<Key, Frozen>,
    ) -> Faulty<RecordBatch> {
        let room = Room::new(self.limits.max_value_bytes, false);
        self.batch(
            self.build_from(rows, room, false, |key, _, _| Ok(features.get(key).cloned()))?,
            rows,
        )
    }

    fn build_from(
        &self,
        rows: usize,
        room: Room,
        in_parallel: bool,
        fetch: impl Fn(&Key, usize, Layout) -> Faulty<Option<Frozen>> + Sync,
    ) -> Faulty<Vec<ArrayRef>> {
        let build = |column: &Column| column.build(rows, room, &fetch);
        match in_parallel {
            true => threads::map(self.columns.iter().collect(), build).into_iter().collect(),
            false => self.columns.iter().map(build).collect(),
        }
    }

    pub(crate) fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Faulty<RecordBatch> {
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }

    fn refuse_nul(&self, part: &Part) -> Faulty<()> {
        let has_nul = |slot: &&Slot| {
            !slot.kinds[Kind::Bytes as usize].pieces(part.records).all(text::has_no_nul)
        };
        let found = self.guessed_text.iter().map(|&slot| &part.scanner.slots[slot]).find(has_nul);
        found.map_or(Ok(()), |slot| {
            Err(Fault::at(0, "a value here or soon after has a NUL").of(&slot.key.name))
        })
    }

    fn refuse_new_features(&self, scanner: &Scanner) -> Faulty<()> {
        let new = scanner.slots[self.selection.keys.len()..]
            .iter()
            .filter_map(|slot| Some((slot.first_record()?, &slot.key.name)));
        new.min().map_or(Ok(()), |(row, name)| {
            Err(Fault::at(row as usize, "this feature is not in the spec").of(name))
        })
    }
}

fn choose(entries: Vec<Entry>, columns: Option<&[String]>) -> Result<Vec<Entry>> {
    let Some(columns) = columns else { return Ok(entries) };
    let mut left: HashMap<_, _> = entries.iter().map(|entry| (&entry.column, entry)).collect();
    let take = |column| match left.remove(column) {
        Some(entry) => Ok(entry.clone()),
        None if entries.iter().any(|entry| entry.column == *column) => {
            Err(Error::invalid(format!("columns names '{column}' twice")))
        }
        None => Err(Error::invalid(format!("there is no column named '{column}'"))),
    };
    columns.iter().map(take).collect()
}

fn compile(entry: Entry, keys: &mut IndexSet<Key>, options: &PlanOptions) -> Result<Column> {
    let invalid =
        |problem: String| Error::invalid(format!("feature '{}': {problem}", entry.key.name));
    entry.feature.check(entry.key.is_list, options.for_tensors).map_err(invalid)?;
    let default = match &entry.feature {
        Feature::FixedLen { shape, dtype, default_value: Some(value), .. } => {
            Some(spec::default::to_array(
                value,
                *dtype,
                element_count(shape.iter().copied()).unwrap_or(0),
            ))
        }
        Feature::FixedLenSequence { dtype, default_value: Some(value), .. } => {
            Some(spec::default::to_array(value, *dtype, 1))
        }
        _ => None,
    };
    let default = default.transpose().map_err(invalid)?;
    let names = entry.feature.keys(&entry.key.name);
    if names.iter().chain([&&*entry.column]).any(|name| name.contains('\0')) {
        return Err(invalid("write a NUL in a name as \\x00".into()));
    }
    let slots = names
        .into_iter()
        .map(|name| Key::new(name, entry.key.is_list))
        .map(|key| (key.clone(), keys.insert_full(key).0));
    Ok(Column { keys: slots.collect(), default, entry })
}

/// The types are those of an empty batch, so they cannot differ from what is built.
fn schema(spec: &Spec, columns: &[Column]) -> Result<SchemaRef> {
    let mut remembered = Spec { sort_columns: spec.sort_columns, ..Spec::default() };
    let mut fields = Vec::with_capacity(columns.len());
    for column in columns {
        let Entry { column: name, key, feature } = &column.entry;
        let empty = column.build(0, Room::new(usize::MAX, false), |_, _, _| Ok(None))?;
        fields.push(Field::new(name, empty.data_type().clone(), true));
        remembered.map_mut(key.is_list).insert(key.name.to_string(), feature.clone());
    }
    Ok(Arc::new(
        Schema::new(fields).with_metadata([(METADATA_KEY.to_owned(), remembered.to_json())]),
    ))
}
