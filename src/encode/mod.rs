//! From Arrow columns back to Examples: the inverse of `decode` and `assemble`.

mod entries;
mod lower;
mod packing;
pub(crate) mod values;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema};
use foldhash::HashMap;

use self::entries::Entries;
use self::lower::{Leaf, Recipe};
use crate::decode::Key;
use crate::decode::wire::{self, FIELD_1, FIELD_2};
use crate::error::{Error, Fault, Faulty, Result};
use crate::framing::{self, HEADER, OVERHEAD};
use crate::spec::{Feature, METADATA_KEY, Spec};

pub(crate) struct ExampleEncoder {
    /// One for each column.
    recipes: Vec<Recipe>,
}

impl ExampleEncoder {
    /// A column is written as `given` says, else as the schema remembers, else by its type.
    pub fn new(schema: &Schema, given: &Spec) -> Result<Self> {
        let remembered = schema
            .metadata()
            .get(METADATA_KEY)
            .map(|json| Spec::from_json(json))
            .transpose()?
            .unwrap_or_default();
        let mut recipes = HashMap::default();
        for entry in remembered.entries() {
            // The user may have changed the column since, so its type decides wherever it can.
            let is_plain = match &entry.feature {
                Feature::Ragged { partitions, value_key, .. } => {
                    partitions.is_empty() && value_key.is_none()
                }
                other => matches!(
                    other,
                    Feature::FixedLen { .. }
                        | Feature::VarLen { .. }
                        | Feature::FixedLenSequence { .. }
                ),
            };
            recipes.insert(
                entry.column,
                Recipe {
                    key: entry.key,
                    feature: (!is_plain).then_some(entry.feature),
                    may_round: false,
                },
            );
        }
        for entry in given.entries() {
            entry.feature.check(entry.key.is_list, false).map_err(|problem| {
                Error::invalid(format!("feature '{}': {problem}", entry.key.name))
            })?;
            let prefixed = format!("{}{}", crate::spec::LIST_PREFIX, entry.column);
            let column = if entry.key.is_list && schema.index_of(&prefixed).is_ok() {
                prefixed
            } else {
                entry.column
            };
            if schema.index_of(&column).is_err() {
                return Err(Error::invalid(format!(
                    "the spec names '{column}', but there is no such column"
                )));
            }
            recipes.insert(
                column,
                Recipe { key: entry.key, feature: Some(entry.feature), may_round: true },
            );
        }
        let by_type = |name| Recipe { key: Key::new(name, false), feature: None, may_round: false };
        let encoder = Self {
            recipes: schema
                .fields()
                .iter()
                .map(|field| {
                    recipes.get(field.name()).cloned().unwrap_or_else(|| by_type(field.name()))
                })
                .collect(),
        };
        // A type that cannot be written shows without any rows.
        let trial = encoder.encode(&RecordBatch::new_empty(schema.clone().into()), &mut Vec::new());
        trial.map_err(|fault| Error::Data(Box::new(fault.placed(Default::default()))))?;
        Ok(encoder)
    }

    /// Appends a framed record for each row. Keys are sorted and lists packed, as protobuf writes them.
    pub fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Faulty<()> {
        let mut leaves: Vec<Leaf> = Vec::new();
        for (recipe, column) in self.recipes.iter().zip(batch.columns()) {
            recipe.lower(column, &mut leaves).map_err(|fault| fault.of(&recipe.key.name))?;
        }
        leaves.sort_by(|a, b| (a.key.is_list, &a.key.name).cmp(&(b.key.is_list, &b.key.name)));
        let mut maps = [Entries::default(), Entries::default()];
        for same_key in leaves.chunk_by(|a, b| a.key == b.key) {
            maps[usize::from(same_key[0].key.is_list)].add(same_key)?;
        }
        assemble_records(&maps, batch.num_rows(), leaves.iter().any(|leaf| !leaf.key.is_list), out)
    }
}

/// Moves the entries, which are in column order, into their records.
fn assemble_records(
    maps: &[Entries; 2],
    rows: usize,
    has_features: bool,
    out: &mut Vec<u8>,
) -> Faulty<()> {
    let sizes = maps.each_ref().map(|entries| entries.sizes(rows));
    let mut cursors = [Vec::with_capacity(rows), Vec::with_capacity(rows)];
    let mut starts = Vec::with_capacity(rows + 1);
    out.reserve(sizes.iter().flatten().sum::<usize>() + rows * (OVERHEAD + 12));
    for (row, (&features, &lists)) in sizes[0].iter().zip(&sizes[1]).enumerate() {
        if features + lists > i32::MAX as usize - 12 {
            return Err(Fault::at(row, "the row is larger than protobuf's limit of 2 GiB"));
        }
        starts.push(out.len());
        out.extend_from_slice(&[0; HEADER]);
        for (cursors, (tag, size)) in
            cursors.iter_mut().zip([(FIELD_1, features), (FIELD_2, lists)])
        {
            if size > 0 || tag == FIELD_1 && (has_features || lists == 0) {
                wire::write_header(tag, size, out);
            }
            cursors.push(out.len());
            out.resize(out.len() + size, 0);
        }
        out.extend_from_slice(&[0; OVERHEAD - HEADER]);
    }
    starts.push(out.len());
    maps.iter().zip(&mut cursors).for_each(|(entries, cursors)| entries.scatter(cursors, out));
    starts.windows(2).for_each(|frame| framing::seal(&mut out[frame[0]..frame[1]]));
    Ok(())
}

/// Appends a record for each value of the batch's one binary column.
pub(crate) fn frame_payloads(batch: &RecordBatch, out: &mut Vec<u8>) -> Faulty<()> {
    let [column] = batch.columns() else {
        return Err(Fault::fatal(0, "payloads must be a single column"));
    };
    if column.data_type().is_primitive() {
        return Err(Fault::fatal(0, format!("payloads must be bytes, not {}", column.data_type())));
    }
    let payloads = arrow_cast::cast(column, &DataType::LargeBinary)?;
    out.reserve(crate::arrays::size_of(&payloads) + payloads.len() * OVERHEAD);
    for (row, payload) in payloads.as_binary::<i64>().iter().enumerate() {
        framing::write_record(
            payload.ok_or_else(|| Fault::at(row, "a payload cannot be null"))?,
            out,
        );
    }
    Ok(())
}
