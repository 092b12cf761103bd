//! `parse_example` and `parse_sequence_example`: records in memory to one batch.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::tensors::{self, Tensor};
use super::{Effort, Share};
use crate::assemble::{Plan, PlanOptions, Room};
use crate::decode::freeze::Part;
use crate::decode::scanner::{Scanner, Selection};
use crate::error::{Error, Faulty, Place, Result};
use crate::memory::Memory;
use crate::spec::infer::Inference;
use crate::spec::profile::{Profile, Sightings};
use crate::threads::{self, Spares};

/// A scanner that has held more than this is not kept for the next call.
const KEPT_BYTES: usize = 16 << 20;

/// Parses with one plan, any number of times and from any number of threads.
pub struct Parser {
    plan: Arc<Plan>,
    scanners: Spares<Scanner>,
}

impl Parser {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, scanners: Spares::default() }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn parse(&self, records: &[&[u8]], effort: &Effort) -> Result<RecordBatch> {
        self.with_columns(records, effort, |columns, rows| self.plan.batch(columns, rows))
    }

    /// The results as TensorFlow shapes them. `is_single` drops the batch dimension of one record.
    pub fn parse_tensors(
        &self,
        records: &[&[u8]],
        is_single: bool,
        effort: &Effort,
    ) -> Result<Vec<Tensor>> {
        let room = Room::new(effort.limits.max_value_bytes, false);
        self.with_columns(records, effort, |arrays, _| {
            let convert = |(column, array): (&crate::assemble::Column, ArrayRef)| {
                tensors::from_column(column, &array, is_single, room)
                    .map_err(|fault| fault.of(&column.entry.column))
            };
            threads::map(self.plan.columns.iter().zip(arrays).collect(), convert)
                .into_iter()
                .collect()
        })
    }

    fn with_columns<T: Send>(
        &self,
        records: &[&[u8]],
        effort: &Effort,
        finish: impl Fn(Vec<ArrayRef>, usize) -> Faulty<T> + Sync,
    ) -> Result<T> {
        // What a small share collects stays in its core's cache, but each share costs for each column.
        let share_bytes = (self.plan.columns.len() << 15).clamp(1 << 20, super::LARGEST_SHARE);
        let attempt = |records| {
            effort.divide(records, 1.0, share_bytes, |shares| {
                let scanned = scan(shares, &self.plan.selection, &self.scanners, effort)?;
                let parts: Vec<_> =
                    scanned.iter().map(|(scanner, records)| Part { scanner, records }).collect();
                let columns = self.plan.build(
                    &parts,
                    &Memory::Separate,
                    Room::new(effort.limits.max_value_bytes, false),
                );
                if super::weight(records) <= KEPT_BYTES {
                    scanned.into_iter().for_each(|(scanner, _)| self.scanners.put(scanner));
                }
                finish(columns?, records.len())
            })
        };
        attempt(records).map_err(|mut error| {
            // An earlier record may be bad in another column.
            while let Error::Data(data) = &error
                && let Some(row @ 1..) = data.place.record
                && let Err(earlier) = attempt(&records[..row as usize])
            {
                error = earlier;
            }
            error
        })
    }
}

type Scanned<'a> = (Scanner, &'a [&'a [u8]]);

fn scan<'a>(
    shares: Vec<Share<'a>>,
    selection: &Selection,
    spares: &Spares<Scanner>,
    effort: &Effort,
) -> Faulty<Vec<Scanned<'a>>> {
    effort.each(shares, |records| {
        let mut scanner = spares.take().unwrap_or_else(|| Scanner::new(selection));
        scanner.scan(records)?;
        Ok((scanner, records))
    })
}

/// The plan that inference gives for `records`.
pub fn infer(records: &[&[u8]], inference: &Inference, effort: &Effort) -> Result<Plan> {
    let limits = effort.limits;
    let selection = inference.selection(limits.max_features);
    let all_sightings = effort.map(records, 1.0, |records| {
        let mut scanner = Scanner::new(&selection);
        scanner.scan(records)?;
        Ok(Sightings::of(&scanner, records))
    })?;
    let mut profile = Profile::default();
    for sightings in all_sightings {
        let first = profile.records as usize;
        profile.add(sightings, |row| Place::row(first + row));
    }
    inference.check(&profile, limits.max_features, Place::default)?;
    Plan::new(
        &inference.spec(&profile)?,
        &PlanOptions {
            columns: inference.columns.clone(),
            is_inferred: true,
            limits,
            ..PlanOptions::default()
        },
    )
}
