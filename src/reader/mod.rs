//! Reading files: the crate's front door.

mod index;
mod tasks;

use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};

pub use self::index::Index;
use self::tasks::{Benches, Decode, Ignore, Payloads, Survey, SurveyAndDecode};
use crate::arrays;
use crate::assemble::{Plan, PlanOptions};
use crate::error::{Error, Result};
use crate::input::{Input, Span};
use crate::options::{OnError, PollOnly, ReadOptions};
use crate::scan::places::Places;
use crate::scan::{self, Pace, Scan, Task};
use crate::spec::Spec;
use crate::spec::infer::Inference;
use crate::spec::profile::{Profile, Sightings};
use crate::threads;

/// Below this, a huge page would be mostly waste.
const SLABS_FROM_BYTES: u64 = 2 << 20;

/// Some TFRecord files, which can be read any number of times.
#[derive(Clone)]
pub struct Reader {
    inputs: Arc<[Input]>,
    options: ReadOptions,
}

impl Reader {
    pub fn new(inputs: Vec<Input>, options: ReadOptions) -> Self {
        Self { inputs: inputs.into(), options }
    }

    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Ok(Self::new(
            paths.into_iter().map(Input::file).collect::<Result<_>>()?,
            ReadOptions::default(),
        ))
    }

    /// About how many stored bytes one pass reads.
    pub fn stored_bytes(&self) -> u64 {
        scan::stored_bytes(&self.inputs)
    }

    fn scan<T: Task>(&self, pace: Pace, task: T) -> Result<Scan<T>> {
        Scan::new(self.inputs.clone(), &self.options, pace, task)
    }

    /// The raw payloads, some at a time.
    pub fn records(&self) -> Result<impl Iterator<Item = Result<LargeBinaryArray>> + use<>> {
        Ok(self.scan(Pace::Streaming, Payloads)?.map(|chunk| Ok(chunk?.output)))
    }

    /// The number of records in each input. Checksums are verified, but nothing is decoded.
    pub fn count(&self) -> Result<Vec<u64>> {
        let mut counts = vec![0; self.inputs.len()];
        for chunk in self.scan(Pace::Streaming, Ignore)? {
            chunk?.places.spans().for_each(|(input, _)| counts[input] += 1);
        }
        Ok(counts)
    }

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

    /// Batches in file order. Memory stays bounded however slowly they are taken.
    pub fn batches(&self, plan: Arc<Plan>) -> Result<Batches> {
        self.decode(plan, Pace::Streaming)
    }

    /// The same batches, faster, for a caller that takes them at once and keeps them all.
    pub fn all_batches(&self, plan: Arc<Plan>) -> Result<Batches> {
        self.decode(plan, Pace::Eager)
    }

    fn uses_slabs(&self) -> bool {
        self.stored_bytes() >= SLABS_FROM_BYTES && self.options.limit.is_none()
    }

    fn decode(&self, plan: Arc<Plan>, pace: Pace) -> Result<Batches> {
        let benches =
            Benches::new(plan.selection.clone(), pace == Pace::Eager && self.uses_slabs());
        let rows_left = self.options.limit.unwrap_or(u64::MAX);
        Ok(Batches {
            schema: plan.schema(),
            scan: self.scan(pace, Decode { plan, benches })?,
            inputs: self.inputs.clone(),
            has_origin: false,
            rows_left,
        })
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
        let first = Scan::new(self.inputs.clone(), &options, Pace::Streaming, task)?.next();
        match first.map(|chunk| {
            chunk.and_then(|chunk| {
                self.add_sightings(&mut profile, chunk.output, &chunk.places, inference)
            })
        }) {
            Some(Ok(())) => Ok(Some(profile)),
            None | Some(Err(Error::Data(_))) => Ok(None),
            Some(Err(error)) => Err(error),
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

/// Record batches in file order. An error is the last item; [`Error::from`] recovers its details.
pub struct Batches {
    scan: Scan<Decode>,
    schema: SchemaRef,
    inputs: Arc<[Input]>,
    has_origin: bool,
    rows_left: u64,
}

impl Batches {
    /// Adds a last column, `struct<path, record>`, that says where each row came from.
    pub fn with_origin(mut self, name: &str) -> Result<Self> {
        if self.schema.index_of(name).is_ok() {
            return Err(Error::invalid(format!(
                "there is already a column named '{name}'; choose another name for the source column"
            )));
        }
        let field = Field::new(name, self.origins(std::iter::empty())?.data_type().clone(), true);
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([field.into()]).collect();
        self.schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        self.has_origin = true;
        Ok(self)
    }

    fn origins(&self, spans: impl Iterator<Item = (usize, Span)>) -> Result<ArrayRef> {
        let (mut paths, mut records) = (StringBuilder::new(), Vec::new());
        for (input, span) in spans {
            paths.append_value(&self.inputs[input].name);
            records.push(span.first_record as i64);
        }
        Ok(arrays::structure(
            vec![
                ("path", Arc::new(paths.finish())),
                ("record", Arc::new(Int64Array::from(records))),
            ],
            None,
        )?)
    }

    fn finish(&mut self, chunk: scan::Chunk<RecordBatch>) -> Result<RecordBatch> {
        let mut batch = chunk.output;
        if self.has_origin {
            let columns = batch
                .columns()
                .iter()
                .cloned()
                .chain([self.origins(chunk.places.spans())?])
                .collect();
            batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        }
        let rows = self.rows_left.min(batch.num_rows() as u64);
        self.rows_left -= rows;
        Ok(if self.rows_left == 0 { batch.slice(0, rows as usize) } else { batch })
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.scan.next()?.and_then(|chunk| self.finish(chunk)).map_err(ArrowError::from))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
