//! Reading files: the crate's front door.

mod index;
mod inferring;
mod tasks;

use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};

pub use self::index::Index;
use self::tasks::{Benches, Decode, Ignore, Payloads};
use crate::arrays;
use crate::assemble::Plan;
use crate::error::{Error, Result};
use crate::input::{Input, Span};
use crate::options::ReadOptions;
use crate::scan::{self, Pace, Scan, Task};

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
