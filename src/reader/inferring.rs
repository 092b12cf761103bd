//! Reading without a spec.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;

use super::Reader;
use super::tasks::{Benches, Survey, SurveyAndDecode};
use crate::assemble::{Plan, PlanOptions};
use crate::error::{Error, Result};
use crate::options::{OnError, PollOnly, ReadOptions};
use crate::scan::places::Places;
use crate::scan::{self, Pace, Scan};
use crate::spec::Spec;
use crate::spec::infer::Inference;
use crate::spec::profile::{Profile, Sightings};
use crate::threads;

impl Reader {
    /// What the records hold, by one pass that decodes no values.
    pub fn profile(&self, inference: &Inference) -> Result<Profile> {
        let limit = inference.infer_records.into_iter().chain(self.options.limit).min();
        let sample =
            Self { options: ReadOptions { limit, ..self.options.clone() }, ..self.clone() };
        let mut profile = Profile::default();
        let pace = if inference.infer_records.is_some() { Pace::Sample } else { Pace::Eager };
        for chunk in sample.scan(pace, Survey(self.benches(inference, false)))? {
            let chunk = chunk?;
            self.add_sightings(&mut profile, chunk.output, &chunk.places, inference)?;
        }
        Ok(profile)
    }

    fn benches(&self, inference: &Inference, uses_slabs: bool) -> Benches {
        Benches::new(inference.selection(self.options.limits.max_features), uses_slabs)
    }

    fn add_sightings(
        &self,
        profile: &mut Profile,
        sightings: Sightings,
        places: &Places,
        inference: &Inference,
    ) -> Result<()> {
        profile.add(sightings, |row| places.place(row));
        inference
            .check(profile, self.options.limits.max_features, || places.place(places.len() - 1))
    }

    /// The plan for the spec that inference gives.
    pub fn infer(&self, inference: &Inference) -> Result<Arc<Plan>> {
        self.inferred_plan(&inference.spec(&self.profile(inference)?)?, inference)
    }

    fn inferred_plan(&self, spec: &Spec, inference: &Inference) -> Result<Arc<Plan>> {
        let options = PlanOptions {
            columns: inference.columns.clone(),
            is_inferred: true,
            limits: self.options.limits,
            ..PlanOptions::default()
        };
        Ok(Arc::new(Plan::new(spec, &options)?))
    }

    /// What the first block holds. `None` if it has a fault, which a full pass will then report.
    fn glimpse(&self, inference: &Inference, block_bytes: usize) -> Result<Option<Profile>> {
        let options = ReadOptions {
            block_bytes: Some(block_bytes),
            threads: Some(1),
            on_error: OnError::Raise,
            ..self.options.clone()
        };
        let task = Survey(self.benches(inference, false));
        let mut profile = Profile::default();
        let Some(first) = Scan::new(self.inputs.clone(), &options, Pace::Streaming, task)?.next()
        else {
            return Ok(None);
        };
        let added = first.and_then(|chunk| {
            self.add_sightings(&mut profile, chunk.output, &chunk.places, inference)
        });
        match added {
            Err(Error::Data(_)) => Ok(None),
            other => other.map(|()| Some(profile)),
        }
    }

    /// The spec of the first few MiB. If every record fits it in a plan with
    /// [`PlanOptions::is_guess`], it is the spec that inference gives, since a spec only ever widens.
    pub fn guess(&self, inference: &Inference) -> Result<Option<Spec>> {
        // With any of these, a read can succeed although some record would have changed the spec.
        if inference.columns.is_some()
            || !inference.overrides.is_empty()
            || inference.infer_records.is_some()
            || self.options.on_error == OnError::Skip
        {
            return Ok(None);
        }
        self.glimpse(inference, 2 << 20)?.map(|profile| inference.spec(&profile)).transpose()
    }

    /// About how many features there are, where a look is cheap beside the whole read.
    fn expected_columns(&self, inference: &Inference) -> Result<usize> {
        if self.stored_bytes() <= 8 << 20 || self.inputs[0].source.is_remote() {
            return Ok(0);
        }
        Ok(self.glimpse(inference, 32 << 10)?.map_or(0, |profile| profile.features.len()))
    }

    /// For one of two passes, so that each skipped record is reported once.
    fn without_reports(&self) -> Self {
        let observer = self.options.observer.clone().map(|inner| Arc::new(PollOnly(inner)) as _);
        Self { options: ReadOptions { observer, ..self.options.clone() }, ..self.clone() }
    }

    fn read_again(
        &self,
        spec: Spec,
        inference: &Inference,
    ) -> Result<(Spec, SchemaRef, Vec<RecordBatch>)> {
        let batches = self.all_batches(self.inferred_plan(&spec, inference)?)?;
        Ok((spec, batches.schema(), batches.collect::<Result<_, _>>()?))
    }

    /// Infers and decodes everything, in a single pass where it can. Returns the spec as well.
    pub fn read_inferred(
        &self,
        inference: &Inference,
    ) -> Result<(Spec, SchemaRef, Vec<RecordBatch>)> {
        // These can meet a record that does not fit, whose place only a second pass can give.
        if !inference.overrides.is_empty()
            || inference.infer_records.is_some()
            || self.options.limit.is_some()
        {
            let spec = inference.spec(&self.without_reports().profile(inference)?)?;
            return self.read_again(spec, inference);
        }
        let (mut profile, mut blocks) = (Profile::default(), Some(Vec::new()));
        let task = SurveyAndDecode {
            benches: self.benches(inference, self.uses_slabs()),
            expected_columns: self.expected_columns(inference)?,
        };
        for chunk in self.scan(Pace::Eager, task)? {
            let scan::Chunk { output: (sightings, features), places } = chunk?;
            self.add_sightings(&mut profile, sightings, &places, inference)?;
            match (&mut blocks, features) {
                (Some(blocks), Some(features)) => blocks.push((places.len(), features)),
                _ => blocks = None,
            }
        }
        let spec = inference.spec(&profile)?;
        let Some(blocks) = blocks else {
            return self.without_reports().read_again(spec, inference);
        };
        let plan = self.inferred_plan(&spec, inference)?;
        let threads = if blocks.len() > 1 { threads::count(self.options.threads) } else { 1 };
        let (mut blocks, mut batches) = (blocks.into_iter(), Vec::new());
        while blocks.len() > 0 {
            self.options
                .observer
                .as_ref()
                .map_or(Ok(()), |observer| observer.poll(self.stored_bytes()))?;
            let wave = blocks.by_ref().take(threads * 16).collect();
            batches.extend(threads::install(threads, || {
                threads::map(wave, |(rows, features)| plan.build_frozen(rows, &features))
            })?);
        }
        Ok((spec, plan.schema(), batches.into_iter().collect::<Result<_, _>>()?))
    }
}
