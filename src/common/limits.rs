//! How large an input may be, and how far it may expand.

use serde::{Deserialize, Serialize};

use super::error::{ErrorKind, Fault, FaultResult};

/// Input past these is refused. They bound what a small hostile file can make us allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// How many bytes a batch may take that its records do not hold: nulls, defaults, padding and
/// decompressed values.
#[derive(Clone, Copy)]
pub(crate) struct SizeBudget {
    pub batch_bytes: usize,
    pub value_bytes: usize,
}

impl SizeBudget {
    /// What a batch of a stream aims to stay under.
    const STREAMING: usize = 64 << 20;

    /// `may_split` says that a batch which is too large can be tried again with fewer rows.
    pub fn new(value_bytes: usize, may_split: bool) -> Self {
        let whole = value_bytes.max(i32::MAX as usize).saturating_mul(4);
        Self { batch_bytes: if may_split { Self::STREAMING } else { whole }, value_bytes }
    }

    pub fn allow(&self, items: usize, item_bytes: usize) -> FaultResult<()> {
        if items.saturating_mul(item_bytes) > self.batch_bytes {
            Err(Fault::too_large())
        } else {
            Ok(())
        }
    }

    /// For `count` absent values that each take `bytes` all the same. The first is at `row`.
    pub fn allow_absent(&self, count: usize, bytes: usize, row: usize) -> FaultResult<()> {
        if count > 0 && bytes > self.value_bytes {
            let cause = format!(
                "it is absent, and its shape would take {bytes} bytes, past the limit of {} (max_value_bytes)",
                self.value_bytes
            );
            return Err(Fault::at(ErrorKind::Limit, row, cause));
        }
        self.allow(count, bytes)
    }
}
