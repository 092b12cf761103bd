//! What a caller can choose about a read.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::error::{DataError, Result};

/// How long a waiting thread goes without asking its [`Observer`] whether to go on.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Input past these is refused. They bound what a small hostile file can make us allocate.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Of one record's payload. Protobuf itself stops at 2 GiB.
    pub max_record_bytes: usize,
    /// Distinct feature names that inference may find.
    pub max_features: usize,
    /// Of one value after it is decompressed, padded or expanded to its shape.
    pub max_value_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_record_bytes: 1 << 30, max_features: 50_000, max_value_bytes: 1 << 30 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Raise,
    /// Keep every intact record, and tell the [`Observer`] about the rest.
    Skip,
}

/// How files are read, whatever is made of their records.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ReadOptions {
    /// By default, one for each core.
    pub threads: Option<usize>,
    /// How many such reads run at once. Each then keeps only its share of the blocks in memory.
    pub concurrent_jobs: usize,
    pub on_error: OnError,
    /// Stop after this many records, reading no further.
    pub limit: Option<u64>,
    /// Bytes of records that make one batch. By default a few MiB, to suit the data.
    pub block_bytes: Option<usize>,
    #[serde(flatten)]
    pub limits: Limits,
    #[serde(skip)]
    pub observer: Option<Arc<dyn Observer>>,
}

/// Hears from a read, always on the thread that is waiting for its results.
pub trait Observer: Send + Sync {
    /// Called about 20 times a second with the stored bytes read so far. An error stops the read.
    fn poll(&self, _bytes_read: u64) -> Result<()> {
        Ok(())
    }

    /// Called with what [`OnError::Skip`] has left out.
    fn skipped(&self, _skipped: Vec<Skipped>) -> Result<()> {
        Ok(())
    }
}

/// A bad record, or a stretch of bytes in which no record could be found.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub error: DataError,
    pub bytes: u64,
}

/// Passes on progress, but not what is skipped.
pub(crate) struct PollOnly(pub Arc<dyn Observer>);

impl Observer for PollOnly {
    fn poll(&self, bytes_read: u64) -> Result<()> {
        self.0.poll(bytes_read)
    }
}
