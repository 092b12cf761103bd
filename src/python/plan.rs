//! The read plan. Each method that reads takes a `Watcher`, and runs without the GIL.

use std::num::NonZero;
use std::path::PathBuf;

use arrow_pyarrow::ToPyArrow;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::callbacks::Watcher;
use super::filters::{filter_objects, filter_of};
use super::inputs::PyInput;
use super::options::{Message, PyReadOptions, column_names, seed_of};
use super::pickling::{pickled, unpickled};
use super::reports::{self, PyProfile, PyStatistics};
use super::rows::PyRowAccess;
use super::specs::{PyDescription, PySpec};
use super::streams::{self, Stream};
use crate::common::error::{Error, Result};
use crate::common::literal::Literal;
use crate::executor::options::OnError;
use crate::payload::Payload;
use crate::payload::example::{Basis, Inference, SettledSpec};
use crate::payload::message::Messages;
use crate::read::{Epoch, Order, ReadPlan, Reader, Shuffle, Splitter};
use crate::sink::{binary_causes, extract, scalars, statistics, tensors};
use crate::source::Input;
use crate::spec::Spec;
use crate::spec::tfds::Description;

type PyWatcher = Option<Py<PyAny>>;

#[pyclass(frozen, name = "ReadPlan", module = "tfarrow._native")]
pub(super) struct PyReadPlan(pub ReadPlan);

fn positive(value: &Literal, name: &str) -> Result<NonZero<usize>> {
    value.size(name, 1).map(|size| NonZero::new(size).unwrap_or(NonZero::<usize>::MIN))
}

fn unwrapped(inputs: Vec<PyInput>) -> Vec<Input> {
    inputs.into_iter().map(|input| input.0).collect()
}

fn wrapped(inputs: &[Input]) -> Vec<PyInput> {
    inputs.iter().cloned().map(PyInput).collect()
}

fn payload_of(
    options: &PyReadOptions,
    description: Option<Description>,
    inputs: &[Input],
) -> Result<Payload> {
    let PyReadOptions { spec, inference, read, .. } = options;
    let is_of_a_list =
        |name: &String| matches!(name.split('/').next(), Some("examples" | "context"));
    let may_be_built_in = description.is_none()
        && spec
            .as_ref()
            .is_none_or(|spec| !spec.features.is_empty() && spec.features.keys().all(is_of_a_list));
    // In a bucket, a look at a record would delay every read by a round trip.
    let is_worth_a_look =
        |input: &&Input| !input.source.is_remote() || input.is_log() || input.name.contains("elwc");
    let look = || {
        let first =
            inputs.iter().take_while(is_worth_a_look).filter_map(|input| input.current().ok());
        // A log that has only just been started may have no whole record yet.
        let mut found = first
            .take(8)
            .filter(|input| input.size > 0)
            .map(|input| (input.is_log(), Reader::new(vec![input], read.clone()).recognise()));
        found.find(|(is_log, found)| found.is_some() || !is_log)?.1
    };
    let message = match &options.message {
        Some(Message::Bytes) if spec.is_some() => {
            return Err(Error::invalid("message=\"bytes\" takes no spec"));
        }
        Some(Message::Bytes) => return Ok(Payload::Bytes),
        Some(Message::Typed(message)) => {
            Some(message.clone()).filter(|message| !message.is_example())
        }
        None => may_be_built_in.then(look).flatten(),
    };
    Ok(match (message, spec) {
        (Some(_), Some(spec)) if !spec.sequence_features.is_empty() => {
            return Err(Error::invalid("sequence_features are only for SequenceExamples"));
        }
        (Some(message), _) => Payload::Messages(Box::new(Messages {
            message,
            skips_unknown_fields: options.skips_unknown_fields,
            features: spec.clone().unwrap_or_default().features,
            inference: inference.clone(),
        })),
        (None, Some(spec)) => Payload::Examples(spec.clone()),
        (None, None) => {
            Payload::InferredExamples(Box::new(Inference { description, ..inference.clone() }))
        }
    })
}

impl PyReadPlan {
    fn run<T: Send>(
        &self,
        py: Python,
        watcher: PyWatcher,
        work: impl FnOnce(&ReadPlan) -> Result<T> + Send,
    ) -> PyResult<T> {
        let plan = self.0.with_observer(Watcher::new(watcher));
        Ok(py.detach(|| work(&plan))?)
    }
}

#[pymethods]
impl PyReadPlan {
    /// `other_folders` are those of the files that a split was chosen from.
    #[new]
    #[pyo3(signature = (inputs, options, description, filter, other_folders = Vec::new()))]
    fn new(
        py: Python,
        inputs: Vec<PyInput>,
        options: &PyReadOptions,
        description: Option<&PyDescription>,
        filter: Option<Bound<PyAny>>,
        other_folders: Vec<Vec<(String, Option<Vec<u8>>)>>,
    ) -> PyResult<Self> {
        let PyReadOptions { inference, explode, source_column, read, .. } = options;
        let (inputs, description) =
            (unwrapped(inputs), description.map(|description| description.0.clone()));
        let payload = py.detach(|| payload_of(options, description, &inputs))?;
        let mut plan =
            ReadPlan::new(inputs, payload).with_options(read.clone()).with_explode(explode);
        if !other_folders.is_empty() {
            plan = plan.among(other_folders.iter().map(Vec::as_slice));
        }
        if let Some(name) = source_column {
            plan = plan.with_source_column(name);
        }
        if let Some(columns) = &inference.columns {
            plan = plan.with_columns(columns.iter().chain(source_column))?;
        }
        if let Some(filter) = filter {
            plan = plan.with_filter(filter_of(filter)?)?;
        }
        plan.check()?;
        Ok(Self(plan))
    }

    #[classmethod]
    fn unpickle(
        _class: &Bound<PyType>,
        inputs: Vec<PyInput>,
        filters: Vec<Bound<PyAny>>,
        state: &str,
    ) -> PyResult<Self> {
        let (plan, spec): (ReadPlan, Option<SettledSpec>) = unpickled(state)?;
        let mut plan = plan.over(unwrapped(inputs));
        for filter in filters {
            plan = plan.with_filter(filter_of(filter)?)?;
        }
        spec.map(|spec| plan.assume_spec(spec)).transpose()?;
        Ok(Self(plan))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, impl IntoPyObject<'py> + use<'py>)> {
        let spec = self.0.is_settled().then(|| self.0.spec()).transpose()?;
        Ok((
            py.get_type::<Self>().getattr("unpickle")?,
            (self.inputs(), filter_objects(py, &self.0), pickled(&(&self.0, spec))?),
        ))
    }

    #[getter]
    fn inputs(&self) -> Vec<PyInput> {
        wrapped(self.0.inputs())
    }

    /// With the versions that the files have now.
    fn current_inputs(&self, py: Python) -> PyResult<Vec<PyInput>> {
        Ok(wrapped(py.detach(|| self.0.reader())?.inputs()))
    }

    #[getter]
    fn labels(&self) -> Literal {
        Literal::Map(
            self.0.labels().into_iter().map(|(path, names)| (path, names.into())).collect(),
        )
    }

    #[getter]
    fn description(&self) -> PyResult<Option<String>> {
        // This is part of the stored identity of a conversion, which does not depend on the images.
        let plain = |all: &Description| pickled(&Description { images: Vec::new(), ..all.clone() });
        self.0.description().map(plain).transpose()
    }

    #[getter]
    fn folder_features(&self) -> PySpec {
        PySpec(Spec::of(self.0.folder_features().clone()))
    }

    #[getter]
    fn is_settled(&self) -> bool {
        self.0.is_settled()
    }

    #[getter]
    fn is_skipping(&self) -> bool {
        self.0.options().on_error == OnError::Skip
    }

    #[getter]
    fn threads(&self) -> Option<usize> {
        self.0.options().threads
    }

    /// Whether its threads take the GIL.
    #[getter]
    fn calls_python(&self) -> bool {
        !self.0.filters().is_empty() || self.0.inputs().iter().any(|input| input.source.is_remote())
    }

    fn select(&self, py: Python, columns: Literal) -> PyResult<Self> {
        let names = column_names(&columns, "columns")?;
        self.run(py, None, |plan| plan.with_columns(names)).map(Self)
    }

    fn projected(&self, py: Python, columns: Vec<String>) -> PyResult<Self> {
        self.run(py, None, |plan| plan.projected(columns)).map(Self)
    }

    #[getter]
    fn source_column(&self) -> Option<&str> {
        self.0.source_column()
    }

    fn filtered(&self, py: Python, filter: Bound<PyAny>) -> PyResult<Self> {
        let filter = filter_of(filter)?;
        self.run(py, None, |plan| plan.with_filter(filter)).map(Self)
    }

    fn sliced(&self, py: Python, start: u64, stop: Option<u64>) -> PyResult<Self> {
        self.run(py, None, |plan| plan.with_rows(start..stop.unwrap_or(u64::MAX))).map(Self)
    }

    fn limited(&self, n: Literal) -> PyResult<Self> {
        Ok(Self(self.0.with_limit(n.size("n", 0)? as u64)))
    }

    fn head<'py>(
        &self,
        py: Python<'py>,
        n: Literal,
        sample_bytes: usize,
        watcher: PyWatcher,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rows = n.size("n", 0)? as u64;
        streams::table(py, self.run(py, watcher, |plan| plan.head(rows, sample_bytes))?)
    }

    fn ordered(
        &self,
        batch_size: Literal,
        drop_remainder: bool,
        seed: Literal,
        shuffle_rows: Literal,
    ) -> PyResult<Self> {
        let window_rows = shuffle_rows
            .optional(|rows| positive(rows, "shuffle_rows"))?
            .unwrap_or(NonZero::<usize>::MAX);
        let seed = seed.optional(|seed| seed_of(seed, "shuffle_seed"))?;
        Ok(Self(self.0.with_order(Order {
            shuffle: seed.map(|seed| Shuffle { seed, window_rows }),
            batch_rows: batch_size.optional(|size| positive(size, "batch_size"))?,
            drops_remainder: drop_remainder,
            epoch: None,
        })))
    }

    fn for_rank(
        &self,
        rank: Literal,
        world_size: Literal,
        buffer_bytes: Literal,
        first_batch: u64,
    ) -> PyResult<Self> {
        let (world_size, buffer_bytes) =
            (positive(&world_size, "world_size")?, positive(&buffer_bytes, "buffer_bytes")?);
        let epoch =
            Some(Epoch { rank: rank.size("rank", 0)?, world_size, buffer_bytes, first_batch });
        let order = Order { epoch, ..self.0.order() };
        order.share(0)?;
        Ok(Self(self.0.with_order(order)))
    }

    fn count_batches(&self, py: Python, watcher: PyWatcher) -> PyResult<u64> {
        self.run(py, watcher, ReadPlan::count_batches)
    }

    fn fingerprint(&self, py: Python, watcher: PyWatcher) -> PyResult<u64> {
        self.run(py, watcher, |plan| plan.row_access()?.fingerprint(&plan.order()))
    }

    /// `default_threads` applies unless the plan has a number of its own.
    fn sharing(&self, concurrent_jobs: usize, default_threads: Option<usize>) -> Self {
        Self(self.0.with_threads(self.0.options().threads.or(default_threads), concurrent_jobs))
    }

    fn over(&self, inputs: Vec<PyInput>) -> Self {
        Self(self.0.over(unwrapped(inputs)))
    }

    fn for_conversion(&self) -> Self {
        Self(self.0.for_conversion())
    }

    fn shard(&self, py: Python, index: Literal, count: Literal) -> PyResult<Self> {
        let (index, count) = (index.size("index", 0)?, count.size("count", 1)?);
        self.run(py, None, |plan| plan.shard(index, count)).map(Self)
    }

    /// Compressed files stay whole.
    fn split(&self, py: Python, count: usize) -> PyResult<PySplitter> {
        self.run(py, None, |plan| plan.split(count, false)).map(PySplitter)
    }

    fn spec(&self, py: Python, watcher: PyWatcher) -> PyResult<PySpec> {
        self.run(py, watcher, |plan| Ok(PySpec(plan.spec()?.spec.clone())))
    }

    /// The keys that the settled spec takes from folders.
    fn folder_keys(&self, py: Python) -> PyResult<Vec<String>> {
        self.run(py, None, |plan| Ok(plan.spec()?.folder_keys.clone()))
    }

    /// Takes what an earlier run of the same plan has inferred, unless there is nothing to infer.
    fn assume_spec(&self, spec: &PySpec, folder_keys: Vec<String>) -> PyResult<()> {
        Ok(self.0.assume_spec(SettledSpec {
            spec: spec.0.clone(),
            basis: Basis::Inferred,
            folder_keys,
            labels: self.0.labels(),
        })?)
    }

    fn profile(&self, py: Python, watcher: PyWatcher) -> PyResult<PyProfile> {
        self.run(py, watcher, ReadPlan::profile).map(PyProfile)
    }

    fn settle_from(&self, profiles: Vec<PyProfile>) -> PyResult<()> {
        Ok(self.0.settle_from(profiles.into_iter().map(|profile| profile.0))?)
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.run(py, None, ReadPlan::schema)?.to_pyarrow(py)
    }

    fn count_rows(&self, py: Python, watcher: PyWatcher) -> PyResult<u64> {
        self.run(py, watcher, ReadPlan::count_rows)
    }

    fn count_by_input(&self, py: Python, watcher: PyWatcher) -> PyResult<Vec<u64>> {
        self.run(py, watcher, ReadPlan::count_by_input)
    }

    /// The index's bytes, and each input's number of records.
    fn build_index<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
        earlier: Option<PyInput>,
        watcher: PyWatcher,
    ) -> PyResult<(Bound<'py, PyBytes>, Vec<u64>)> {
        let earlier = earlier.map(|input| input.0);
        let (bytes, counts) =
            self.run(py, watcher, |plan| plan.reader()?.build_index(&names, earlier.as_ref()))?;
        Ok((PyBytes::new(py, &bytes), counts))
    }

    fn all_batches<'py>(&self, py: Python<'py>, watcher: PyWatcher) -> PyResult<Bound<'py, PyAny>> {
        streams::table(py, self.run(py, watcher, ReadPlan::all_batches)?)
    }

    fn all_batches_with_text_fallback<'py>(
        &self,
        py: Python<'py>,
        watcher: PyWatcher,
    ) -> PyResult<Bound<'py, PyAny>> {
        streams::table(py, self.run(py, watcher, ReadPlan::all_batches_with_text_fallback)?)
    }

    fn row_access(&self, py: Python, watcher: PyWatcher) -> PyResult<PyRowAccess> {
        self.run(py, watcher, ReadPlan::row_access).map(PyRowAccess)
    }

    fn assume_index(&self, state: &str) -> PyResult<()> {
        let (versions, index) = unpickled(state)?;
        self.0.assume_index(versions, index);
        Ok(())
    }

    /// A `pyarrow.RecordBatchReader`, which another library may pull from any thread.
    fn reader<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        streams::reader(py, self.run(py, None, ReadPlan::batches)?)
    }

    fn arrow_batches(&self, py: Python, watcher: PyWatcher) -> PyResult<Stream> {
        Stream::of_arrow(py, self.run(py, watcher, ReadPlan::runs)?, self.0.order())
    }

    fn numpy_batches(
        &self,
        py: Python,
        watcher: PyWatcher,
        shares_blobs: bool,
    ) -> PyResult<Stream> {
        let (batches, schema) =
            self.run(py, watcher, |plan| Ok((tensors::batches(plan)?, plan.schema()?)))?;
        Ok(Stream::of_numpy(py, batches, &schema, shares_blobs))
    }

    fn scalars<'py>(
        &self,
        py: Python<'py>,
        runs: Vec<String>,
        watcher: PyWatcher,
    ) -> PyResult<Bound<'py, PyAny>> {
        streams::table(py, self.run(py, watcher, |plan| scalars::scalars(plan, runs))?)
    }

    fn parse<'py>(&self, serialized: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        super::strings::run(serialized, Default::default(), |records, _| self.0.parse(records))?
            .to_pyarrow(serialized.py())
    }

    /// Lists of raw payloads.
    fn payloads(&self, py: Python, watcher: PyWatcher) -> PyResult<Stream> {
        Ok(Stream::of_payloads(self.run(py, watcher, |plan| plan.reader()?.records())?))
    }

    fn statistics(&self, py: Python, watcher: PyWatcher) -> PyResult<PyStatistics> {
        self.run(py, watcher, statistics::collect).map(PyStatistics)
    }

    fn binary_causes(&self, py: Python, names: Vec<String>) -> PyResult<Literal> {
        let found = self.run(py, None, |plan| binary_causes::find(plan, &names))?;
        Ok(Literal::Map(found.into_iter().map(reports::binary_cause).collect()))
    }

    /// The numbers of files and bytes.
    fn extract(
        &self,
        py: Python,
        watcher: PyWatcher,
        column: &str,
        names: Option<&str>,
        folder: PathBuf,
    ) -> PyResult<(u64, u64)> {
        self.run(py, watcher, |plan| extract::to_files(plan, column, names, &folder))
    }

    /// All that decides its rows, but for the files and the filters.
    fn identity(&self) -> PyResult<String> {
        pickled(&self.0.with_threads(None, 0))
    }

    #[getter]
    fn filters(&self, py: Python) -> Vec<Py<PyAny>> {
        filter_objects(py, &self.0)
    }
}

#[pyclass(frozen, name = "Splitter", module = "tfarrow._native")]
pub(super) struct PySplitter(Splitter);

#[pymethods]
impl PySplitter {
    fn part(&self, py: Python, index: usize) -> PyResult<Vec<PyInput>> {
        Ok(wrapped(&py.detach(|| self.0.part(index))?))
    }
}
