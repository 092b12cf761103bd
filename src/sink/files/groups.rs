//! Regroups batches of any size into groups of bounded size.

use arrow_array::{RecordBatch, RecordBatchReader};

use super::WriteOptions;
use crate::common::arrays::batch_size;
use crate::common::error::Result;

/// Consecutive rows that are encoded together.
#[derive(Clone, Default)]
pub(super) struct Group {
    pub batches: Vec<RecordBatch>,
    pub first_row: u64,
    /// With `shards`: the file that they belong in.
    pub file: usize,
}

fn split(batch: &RecordBatch, at: usize) -> (RecordBatch, RecordBatch) {
    (batch.slice(0, at), batch.slice(at, batch.num_rows() - at))
}

impl Group {
    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn bytes(&self) -> usize {
        self.batches.iter().map(batch_size).sum()
    }

    pub fn halve(mut self) -> (Self, Self) {
        let later = match &self.batches[..] {
            [only] => {
                let (first, second) = split(only, only.num_rows() / 2);
                self.batches = vec![first];
                vec![second]
            }
            several => self.batches.split_off(several.len() / 2),
        };
        let later = Self {
            batches: later,
            first_row: self.first_row + self.rows() as u64,
            file: self.file,
        };
        (self, later)
    }
}

pub(super) struct Groups<R> {
    batches: R,
    /// Taken from the reader but not yet placed, the next one last.
    held: Vec<RecordBatch>,
    max_bytes: usize,
    max_rows: usize,
    /// The row at which each file but the last ends.
    file_ends: Vec<u64>,
    row: u64,
}

impl<R: RecordBatchReader> Groups<R> {
    /// `rows` matters only for shards.
    pub fn new(batches: R, rows: u64, max_bytes: usize, options: &WriteOptions) -> Self {
        let shards = options.shards.map_or(1, |count| count.get() as u64);
        let file_ends =
            (1..shards).map(|files| files * (rows / shards) + files.min(rows % shards)).collect();
        Self {
            batches,
            held: Vec::new(),
            max_bytes,
            max_rows: options.row_group_rows.unwrap_or(usize::MAX).max(1),
            file_ends,
            row: 0,
        }
    }

    fn gather(&mut self) -> Result<Group> {
        let file = self.file_ends.partition_point(|&end| end <= self.row);
        let mut rows_left = self
            .file_ends
            .get(file)
            .map_or(self.max_rows, |end| self.max_rows.min((end - self.row) as usize));
        let mut group = Group { batches: Vec::new(), first_row: self.row, file };
        let mut bytes = 0;
        while rows_left > 0 {
            let Some(batch) =
                self.held.pop().map(Ok).or_else(|| self.batches.next()).transpose()?
            else {
                break;
            };
            let (rows, size) = (batch.num_rows(), batch_size(&batch));
            if rows > rows_left || size > self.max_bytes && rows > 1 {
                let (first, second) =
                    split(&batch, if rows > rows_left { rows_left } else { rows / 2 });
                self.held.extend([second, first]);
            } else if bytes > 0 && bytes + size > self.max_bytes {
                self.held.push(batch);
                break;
            } else if rows > 0 {
                group.batches.push(batch);
                (bytes, rows_left, self.row) =
                    (bytes + size, rows_left - rows, self.row + rows as u64);
            }
        }
        Ok(group)
    }
}

impl<R: RecordBatchReader> Iterator for Groups<R> {
    type Item = Result<Group>;

    fn next(&mut self) -> Option<Self::Item> {
        self.gather().map(|group| (!group.batches.is_empty()).then_some(group)).transpose()
    }
}
