//! A read as one value.

use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::RecordBatchReader;
use arrow_schema::SchemaRef;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::order::{self, Order};
use super::reader::with_source_column;
use super::settle::Settled;
use super::{Batches, Index, Reader, Splitter};
use crate::common::error::{Error, Result};
use crate::common::threads::try_lock;
use crate::executor::options::{Observer, OnError, ReadAhead, ReadOptions};
use crate::payload::Payload;
use crate::payload::example::features_of_folders;
use crate::source::{Input, Version};
use crate::spec::Feature;

/// What to read, and how: files, payload, columns, rows and order. Every interface builds one of
/// these and runs it.
///
/// A plan is lazy, and can be run any number of times. Each run takes the files as they then are.
/// If its spec has to be inferred, the first run that needs it does that, and its clones share it.
///
/// ```
/// use tfarrow::{DType, Feature, Input, Order, Payload, ReadPlan, Spec};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let spec = Spec::of([("id", Feature::fixed(&[], DType::Int32, false))]);
/// let plan = ReadPlan::new(vec![Input::file("examples/penguins.tfrecord")?], Payload::Examples(spec));
/// assert_eq!(plan.shard(0, 2)?.count_rows()? + plan.shard(1, 2)?.count_rows()?, 200);
///
/// let order = Order { batch_rows: 64.try_into().ok(), ..Order::default() };
/// let sizes = plan.with_order(order).batches()?.map(|batch| batch.unwrap().num_rows());
/// assert_eq!(sizes.collect::<Vec<_>>(), [64, 64, 64, 8]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadPlan {
    /// Sources cannot be serialized, so whoever stores a plan stores these and calls [`Self::over`].
    #[serde(skip)]
    pub(super) inputs: Arc<[Input]>,
    pub(super) payload: Arc<Payload>,
    /// Typed from all the files, so that every part of a dataset has the schema of the whole.
    pub(super) folder_features: Arc<IndexMap<String, Feature>>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) source_column: Option<String>,
    pub(super) order: Order,
    pub(super) options: ReadOptions,
    /// Whether a dataset's own description is used without a look at the records.
    pub(super) trusts_description: bool,
    #[serde(skip)]
    pub(super) settled: Arc<OnceLock<Settled>>,
    #[serde(skip)]
    pub(super) index: Arc<Cached<Index>>,
    #[serde(skip)]
    pub(super) splitter: Arc<Cached<Splitter>>,
}

/// A value that holds only while the files keep these versions.
type Cached<T> = Mutex<Option<(Vec<Version>, Arc<T>)>>;

/// The lock is not held while `build` runs, so no other thread or forked child ever waits for it.
fn cached<T>(
    cache: &Cached<T>,
    reader: &Reader,
    fits: impl Fn(&T) -> bool,
    build: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let versions: Vec<_> = reader.inputs.iter().map(Input::version).collect();
    let held = try_lock(cache).and_then(|held| {
        held.as_ref()
            .filter(|(known, value)| *known == versions && fits(value))
            .map(|(_, value)| value.clone())
    });
    let value = held.map_or_else(|| build().map(Arc::new), Ok)?;
    if let Some(mut held) = try_lock(cache) {
        *held = Some((versions, value.clone()));
    }
    Ok(value)
}

/// Saying what to read.
impl ReadPlan {
    pub fn new(inputs: Vec<Input>, payload: Payload) -> Self {
        Self {
            folder_features: features_of_folders(inputs.iter().map(|input| &*input.folders)).into(),
            inputs: inputs.into(),
            payload: payload.into(),
            columns: None,
            source_column: None,
            order: Order::default(),
            options: ReadOptions::default(),
            trusts_description: true,
            settled: Arc::default(),
            index: Arc::default(),
            splitter: Arc::default(),
        }
    }

    /// The same plan with nothing that earlier runs have found.
    pub(super) fn unsettled(&self) -> Self {
        Self { settled: Arc::default(), index: Arc::default(), ..self.clone() }
    }

    pub fn with_options(&self, options: ReadOptions) -> Self {
        Self { options, splitter: Arc::default(), ..self.unsettled() }
    }

    pub fn with_observer(&self, observer: Arc<dyn Observer>) -> Self {
        Self {
            options: ReadOptions { observer: Some(observer), ..self.options.clone() },
            ..self.clone()
        }
    }

    pub(crate) fn without_reports(&self) -> Self {
        Self { options: self.options.without_reports(), ..self.clone() }
    }

    /// `concurrent_jobs` such reads will run at once, and share the memory of one.
    pub fn with_threads(&self, threads: Option<usize>, concurrent_jobs: usize) -> Self {
        Self {
            options: ReadOptions { threads, concurrent_jobs, ..self.options.clone() },
            ..self.clone()
        }
    }

    /// Only these of its columns, in this order. The others are not decoded.
    pub fn with_columns(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let (source, columns): (Vec<String>, _) = names
            .into_iter()
            .map(Into::into)
            .partition(|name| Some(name) == self.source_column.as_ref());
        let is_unknown =
            |name: &&String| self.columns.as_ref().is_some_and(|known| !known.contains(name));
        if let Some(name) = columns.iter().find(is_unknown) {
            return Err(Error::invalid(format!("there is no column named '{name}'")));
        }
        let narrowed = Self {
            columns: Some(columns),
            source_column: source.into_iter().next(),
            ..self.unsettled()
        };
        narrowed.inherit_spec(self)?;
        Ok(narrowed)
    }

    /// Adds a last column, `struct<path, record>`, that says where each row came from.
    pub fn with_source_column(&self, name: &str) -> Self {
        Self { source_column: Some(name.into()), ..self.clone() }
    }

    /// Only the first `rows`. Nothing after them is read, even by inference if that is yet to run.
    pub fn with_limit(&self, rows: u64) -> Self {
        let options = ReadOptions {
            limit: Some(self.options.limit.map_or(rows, |limit| limit.min(rows))),
            ..self.options.clone()
        };
        Self { options, ..self.over(self.inputs.clone()) }
    }

    /// Applies to [`Self::batches`].
    pub fn with_order(&self, order: Order) -> Self {
        Self { order, ..self.clone() }
    }

    /// The same read of other inputs, such as a part of these. It keeps a spec that is already known.
    pub fn over(&self, inputs: impl Into<Arc<[Input]>>) -> Self {
        let settled = if self.is_settled() { self.settled.clone() } else { Arc::default() };
        Self { inputs: inputs.into(), settled, splitter: Arc::default(), ..self.unsettled() }
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    pub fn order(&self) -> Order {
        self.order
    }

    /// The features that the names of `key=value` folders become.
    pub fn folder_features(&self) -> &IndexMap<String, Feature> {
        &self.folder_features
    }
}

/// Running it.
impl ReadPlan {
    /// The files as they are now.
    pub fn reader(&self) -> Result<Reader> {
        Ok(Reader::new(
            self.inputs.iter().map(Input::current).collect::<Result<_>>()?,
            self.options.clone(),
        ))
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        with_source_column(self.decoder()?.schema(), self.source_column.as_deref())
    }

    pub(super) fn decode(&self, reader: &Reader, read_ahead: ReadAhead) -> Result<Batches> {
        reader.decode(self.decoder()?, read_ahead, self.source_column.as_deref())
    }

    /// A stream in the plan's order. Memory stays bounded however slowly it is taken.
    pub fn batches(&self) -> Result<Batches> {
        Ok(self.order.cut(self.runs()?))
    }

    /// The same rows in runs of whole batches, for a sink that cuts them more cheaply itself.
    pub(crate) fn runs(&self) -> Result<Batches> {
        self.decoder()?;
        let mut reader = self.reader()?;
        self.order.shuffle_inputs(&mut reader.inputs);
        Ok(self.order.arrange(self.decode(&reader, ReadAhead::Streaming)?))
    }

    /// Checksums are verified; records are decoded only if bad ones are being skipped.
    pub fn count_rows(&self) -> Result<u64> {
        match self.options.on_error {
            OnError::Raise => Ok(self.reader()?.count()?.iter().sum()),
            OnError::Skip => self
                .decode(&self.reader()?, ReadAhead::Streaming)?
                .results()
                .map(|batch| Ok(batch?.num_rows() as u64))
                .sum(),
        }
    }

    /// These rows, in this order. Negative positions count from the end. The first call walks the
    /// files to index them, and so does the first after one has changed.
    pub fn take(&self, positions: &[i128]) -> Result<Batches> {
        let (decoder, reader) = (self.decoder()?, self.reader()?);
        let index = cached(&self.index, &reader, |_| true, || reader.index(decoder))?;
        let count = i128::from(index.rows());
        let row_at = |&position: &i128| match (-count..count).contains(&position) {
            true => Ok(position.rem_euclid(count) as u64),
            false => {
                Err(Error::OutOfRange(format!("row {position} is out of range for {count} rows")))
            }
        };
        let wanted = positions.iter().map(row_at).collect::<Result<Vec<_>>>()?;
        let mut rows = wanted.clone();
        rows.sort_unstable();
        rows.dedup();
        let found = self.decode(&reader.select(&index, &rows)?, ReadAhead::Eager)?;
        if rows == wanted {
            return Ok(found);
        }
        let picks = wanted.iter().map(|row| rows.partition_point(|earlier| earlier < row));
        Ok(Batches::held(
            found.schema(),
            order::gather(&found.results().collect::<Result<Vec<_>>>()?, picks)?,
        ))
    }

    /// Divides the inputs into `count` parts. Without `cuts_compressed`, a compressed file stays whole.
    pub fn split(&self, count: usize, cuts_compressed: bool) -> Result<Splitter> {
        Splitter::new(self.reader()?, count, cuts_compressed)
    }

    /// Part `index` of `count`. In order, the parts hold every row once, with this plan's schema.
    pub fn shard(&self, index: usize, count: usize) -> Result<Self> {
        if index >= count {
            return Err(Error::invalid(format!(
                "index must be less than count, but is {index} of {count}"
            )));
        }
        self.decoder()?;
        let reader = self.reader()?;
        let splitter = cached(
            &self.splitter,
            &reader,
            |known| known.count() == count,
            || Splitter::new(reader.clone(), count, true),
        )?;
        Ok(self.over(splitter.part(index)?))
    }
}
