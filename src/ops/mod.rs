//! TensorFlow's parsing ops over strings in memory.

pub mod compressed;
pub mod csv;

pub mod json;
pub mod number;
pub mod parse;
pub mod raw;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::common::error::{ErrorKind, Fault, FaultResult, Result};
use crate::common::limits::Limits;
use crate::common::threads;

/// How an op may use the machine.
#[derive(Clone, Default)]
pub struct OpOptions {
    /// By default, one for each core.
    pub threads: Option<usize>,
    pub limits: Limits,
    /// Setting this from another thread makes the op fail soon.
    pub stop: Option<Arc<AtomicBool>>,
}

/// An interruption is noticed only between shares.
const LARGEST_SHARE: usize = 16 << 20;

/// Consecutive values, and the position of the first.
pub(crate) type Share<'a> = (usize, &'a [&'a [u8]]);

impl OpOptions {
    /// Divides `values` into shares and runs `work`, on a pool if there are several. `cost` is the
    /// op's work for each byte, relative to scanning an Example. Where a share for each thread would
    /// be well over `share_bytes`, there are more.
    pub(crate) fn divide<'a, T: Send>(
        &self,
        values: &'a [&'a [u8]],
        cost: f32,
        share_bytes: usize,
        work: impl FnOnce(Vec<Share<'a>>) -> FaultResult<T> + Send,
    ) -> Result<T> {
        const WORTH_A_THREAD: f32 = 96_000.0;
        let (total, threads) = (threads::weight(values), threads::count(self.threads));
        let count = ((total as f32 * cost / WORTH_A_THREAD) as usize)
            .min(threads)
            .max(total / share_bytes / threads * threads);
        if count <= 1 || values.len() == 1 {
            return Ok(work(vec![(0, values)])?);
        }
        let size = values.len().div_ceil(count);
        let shares = (0..).step_by(size).zip(values.chunks(size)).collect();
        Ok(threads::install(threads, || work(shares))??)
    }

    /// The first fault is returned, with its row counted over all the values.
    pub(crate) fn each<S: Send, T: Send>(
        &self,
        shares: Vec<(usize, S)>,
        work: impl Fn(S) -> FaultResult<T> + Sync,
    ) -> FaultResult<Vec<T>> {
        let results = threads::map(shares, |(first, share)| match &self.stop {
            Some(stop) if stop.load(Ordering::Relaxed) => {
                Err(Fault::fatal(ErrorKind::Other, first, "interrupted"))
            }
            _ => work(share).map_err(|fault| Fault { row: first + fault.row, ..fault }),
        });
        results.into_iter().collect()
    }

    /// Runs `work` on each share of `values`.
    pub(crate) fn map<T: Send>(
        &self,
        values: &[&[u8]],
        cost: f32,
        work: impl Fn(&[&[u8]]) -> FaultResult<T> + Sync,
    ) -> Result<Vec<T>> {
        self.divide(values, cost, LARGEST_SHARE, |shares| self.each(shares, &work))
    }
}

/// Runs `work` on each value. A fault is given the row of its value.
pub(crate) fn for_each_value(
    values: &[&[u8]],
    mut work: impl FnMut(&[u8]) -> FaultResult<()>,
) -> FaultResult<()> {
    values
        .iter()
        .enumerate()
        .try_for_each(|(row, value)| work(value).map_err(|fault| fault.in_row(row)))
}
