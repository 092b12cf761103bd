//! A read as one value.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::order::Order;
use super::query::{Filter, Query};
use super::stored_index::Catalog;
use super::{Index, Splitter};
use crate::common::error::Result;
use crate::common::patterns::{self, is_inside, is_pattern, matches};
use crate::executor::options::{Observer, ReadOptions};
use crate::payload::Payload;
use crate::payload::example::{SettledSpec, features_of_folders};
use crate::source::{Folders, Input, Version};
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
    /// Whether the user has chosen those. Columns that only an engine has chosen check as much as all do.
    pub(super) has_own_columns: bool,
    /// Whether inference looks only at the wanted records of a file, and not at all of them.
    pub(super) infers_from_wanted: bool,
    pub(super) explode: Vec<String>,
    /// As with the inputs, whoever stores a plan stores these and calls [`Self::with_filter`].
    #[serde(skip)]
    pub(super) filters: Vec<Arc<dyn Filter>>,
    /// The first rows, which are left out. The limit in `options` counts them too.
    pub(super) skipped_rows: u64,
    /// Whether a last column has each row's record as it is stored.
    pub(super) adds_payloads: bool,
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
    #[serde(skip)]
    pub(super) catalog: Arc<Catalog>,
}

pub(super) struct Settled {
    pub spec: SettledSpec,
    pub query: Query,
    /// Whether a read has looked for features that seem to be misspelt.
    pub has_checked_names: AtomicBool,
}

impl Settled {
    pub fn new(spec: SettledSpec, query: Query) -> Self {
        Self { spec, query, has_checked_names: false.into() }
    }
}

/// A value that holds only while the files keep these versions.
pub(super) type Cached<T> = Mutex<Option<(Vec<Version>, Arc<T>)>>;

impl ReadPlan {
    pub fn new(inputs: Vec<Input>, payload: Payload) -> Self {
        Self {
            folder_features: features_of_folders(inputs.iter().map(|input| &*input.folders)).into(),
            inputs: inputs.into(),
            payload: payload.into(),
            columns: None,
            has_own_columns: false,
            infers_from_wanted: false,
            explode: Vec::new(),
            filters: Vec::new(),
            skipped_rows: 0,
            adds_payloads: false,
            source_column: None,
            order: Order::default(),
            options: ReadOptions::default(),
            trusts_description: true,
            settled: Arc::default(),
            index: Arc::default(),
            splitter: Arc::default(),
            catalog: Arc::default(),
        }
    }

    /// For inputs that were chosen from among files in `others`. Its folder columns get the types of
    /// the whole, so that every split has the same.
    pub fn among<'a>(&'a self, others: impl IntoIterator<Item = &'a Folders>) -> Self {
        let all: Vec<_> = self.inputs.iter().map(|input| &*input.folders).chain(others).collect();
        let mut whole = features_of_folders(all.into_iter());
        whole.retain(|name, _| self.folder_features.contains_key(name));
        Self { folder_features: whole.into(), ..self.unsettled() }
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

    /// Only these of its columns, in this order. The others are not decoded. A name may be a `*`
    /// pattern, or an `a/b` path to a field.
    pub fn with_columns(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Self { has_own_columns: true, ..self.clone() }.projected(names)
    }

    /// As [`Self::with_columns`], for a query engine: a message's unknown fields stay an error.
    pub fn projected(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let (source, columns): (Vec<String>, _) = names
            .into_iter()
            .map(Into::into)
            .partition(|name| Some(name) == self.source_column.as_ref());
        let narrowed = Self {
            columns: Some(self.among_chosen(columns)?),
            source_column: source.into_iter().next(),
            ..self.unsettled()
        };
        narrowed.inherit_spec(self)?;
        Ok(narrowed)
    }

    /// `names`, checked against the columns that have been chosen already.
    fn among_chosen(&self, names: Vec<String>) -> Result<Vec<String>> {
        let Some(chosen) = &self.columns else { return Ok(names) };
        let is_in_chosen = |name: &String| {
            !is_pattern(name) && chosen.iter().any(|earlier| matches(earlier, name))
                || chosen.iter().any(|earlier| is_inside(name, earlier))
        };
        let Some(stranger) = names.iter().find(|name| !is_in_chosen(name)) else {
            return Ok(names);
        };
        // Only the schema can tell what two patterns have in common.
        if is_pattern(stranger) || chosen.iter().any(|earlier| is_pattern(earlier)) {
            return self.query()?.names_among_returned(&names);
        }
        Err(patterns::no_such_column(
            stranger,
            &chosen.iter().map(|name| &**name).collect::<Vec<_>>(),
        ))
    }

    /// Only the rows that pass `filter`, and any earlier filters. The schema stays as it is.
    pub fn with_filter(&self, filter: Arc<dyn Filter>) -> Result<Self> {
        let mut narrowed = Self { splitter: Arc::default(), ..self.unsettled() };
        narrowed.filters.push(filter);
        narrowed.inherit_spec(self)?;
        Ok(narrowed)
    }

    /// One row for each item of these lists, which go in step. Columns and filters name what results.
    pub fn with_explode(&self, lists: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { explode: lists.into_iter().map(Into::into).collect(), ..self.unsettled() }
    }

    /// Adds a last column, `struct<path, record>`, that says where each row came from.
    pub fn with_source_column(&self, name: &str) -> Self {
        Self { source_column: Some(name.into()), ..self.clone() }
    }

    /// Only the first `rows`. Nothing after them is read. Inference stops there too if it is yet to
    /// run, unless the plan filters or explodes.
    pub fn with_limit(&self, rows: u64) -> Self {
        let rows = self.skipped_rows.saturating_add(rows);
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

    pub fn filters(&self) -> &[Arc<dyn Filter>] {
        &self.filters
    }

    pub fn source_column(&self) -> Option<&str> {
        self.source_column.as_deref()
    }

    /// The usual name of the column that counts each record's exploded items.
    pub(crate) fn position_column(&self) -> Option<String> {
        self.explode.first().map(|list| patterns::join(list, super::query::POSITION))
    }

    /// Whether inference looks at some of the keys only.
    pub(super) fn infers_some_columns(&self) -> bool {
        matches!(*self.payload, Payload::InferredExamples(_)) && self.columns.is_some()
    }

    /// Whether the user has written a spec, or a part of one.
    pub(super) fn has_features_of_its_own(&self) -> bool {
        match &*self.payload {
            Payload::InferredExamples(inference) => !inference.overrides.is_empty(),
            other => matches!(other, Payload::Examples(_)),
        }
    }

    /// Whether a record may be more or less than one row.
    pub(super) fn reshapes(&self) -> bool {
        !self.filters.is_empty() || !self.explode.is_empty()
    }

    /// The options, with what the payload implies.
    pub(super) fn read_options(&self) -> ReadOptions {
        let is_log = matches!(&*self.payload, Payload::Messages(own) if own.message.is_event());
        ReadOptions {
            allows_cut_end: self.options.allows_cut_end || is_log,
            ..self.options.clone()
        }
    }

    pub fn payload(&self) -> &Payload {
        &self.payload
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
