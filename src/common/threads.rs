//! The one place that owns threads.

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::common::error::{Error, Result};

/// The pools of one process. A forked child inherits the parent's entry without its threads, and
/// perhaps with its lock held, so the child chains an entry of its own and never touches that one.
struct Pools {
    process: u32,
    by_size: Mutex<HashMap<usize, Arc<ThreadPool>>>,
    child: OnceLock<Box<Pools>>,
}

impl Pools {
    fn current() -> &'static Self {
        static FIRST: OnceLock<Box<Pools>> = OnceLock::new();
        let process = std::process::id();
        let create =
            || Box::new(Self { process, by_size: Mutex::default(), child: OnceLock::new() });
        let mut pools = FIRST.get_or_init(create);
        while pools.process != process {
            pools = pools.child.get_or_init(create);
        }
        pools
    }
}

pub(crate) fn count(requested: Option<usize>) -> usize {
    // Asking the system reads cgroup files, which costs more than parsing a small batch.
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    requested.unwrap_or_else(|| *CORES.get_or_init(cores)).clamp(1, 1024)
}

thread_local! {
    static IS_IN_USERS_CODE: Cell<bool> = const { Cell::new(false) };
}

/// Runs code that may start a read of its own, such as a user's filesystem.
#[cfg(feature = "python")]
pub(crate) fn call_out<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_IN_USERS_CODE.replace(true);
    let result = call();
    IS_IN_USERS_CODE.set(before);
    result
}

fn new_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    // pyarrow walks a filter's expression by recursion. Stack that is not used takes no memory.
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
    let pool = builder.thread_name(|index| format!("tfarrow-{index}")).build();
    Ok(Arc::new(pool.map_err(|error| Error::External(error.into()))?))
}

pub(crate) fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    // Every thread of a shared pool might be waiting for such a read, with none left to do it.
    if IS_IN_USERS_CODE.get() {
        return new_pool(threads);
    }
    let mut pools = lock(&Pools::current().by_size);
    if let Some(pool) = pools.get(&threads) {
        return Ok(pool.clone());
    }
    let pool = new_pool(threads)?;
    // Keeps the idle threads bounded for a program that tries every size.
    if pools.len() >= 4 {
        pools.clear();
    }
    pools.insert(threads, pool.clone());
    Ok(pool)
}

/// Runs `work` on a pool, or right here when one thread is enough.
pub(crate) fn install<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> Result<T> {
    Ok(if threads > 1 { pool(threads)?.install(work) } else { work() })
}

pub(crate) fn is_in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// Maps in order: in parallel inside a pool, and otherwise without waking rayon's global one.
pub(crate) fn map<T: Send, U: Send>(items: Vec<T>, each: impl Fn(T) -> U + Sync + Send) -> Vec<U> {
    if items.len() > 1 && is_in_pool() {
        items.into_par_iter().map(each).collect()
    } else {
        items.into_iter().map(each).collect()
    }
}

/// About how many bytes of work the values are, from a sample: with short ones, adding up all their
/// lengths on one thread would be a good part of the job.
pub(crate) fn weight(values: &[&[u8]]) -> usize {
    let step = values.len() / 512 + 1;
    values.iter().step_by(step).map(|value| value.len() + 16).sum::<usize>() * step
}

/// A panic on a pool thread would abort the process; this makes it an error for the caller.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::External("internal error in tfarrow; please report it".into()))
    })
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up soon, since after a fork a lock may be held for ever.
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..1000).find_map(|_| mutex.try_lock().ok())
}

/// Values kept for reuse by whichever thread needs one next. It never waits, so it is fork-safe.
pub(crate) struct ReusePool<T>(Mutex<Vec<T>>);

impl<T> Default for ReusePool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> ReusePool<T> {
    pub fn take(&self) -> Option<T> {
        try_lock(&self.0)?.pop()
    }

    pub fn put(&self, value: T) {
        if let Some(mut spares) = try_lock(&self.0) {
            spares.push(value);
        }
    }
}
