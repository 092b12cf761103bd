//! Where records start: for reading some of them, and for cutting a file into parts.

use super::Reader;
use super::tasks::{Decode, Ignore};
use crate::common::error::{Error, Result};
use crate::container::block::Cursor;
use crate::executor::Task;
use crate::executor::options::{OnError, ReadAhead};
use crate::payload::Decoder;
use crate::source::{Input, Span};

/// The start of every row, or of evenly spaced rows. It holds only while the files are unchanged.
pub struct Index {
    files: Vec<Starts>,
}

#[derive(Clone, Default)]
struct Starts {
    kept: Vec<Cursor>,
    rows: u64,
    /// One row in `2^thinning` is kept.
    thinning: u32,
    /// Of the last row.
    end: u64,
}

impl Reader {
    /// Every row, at 16 bytes each. When bad records are skipped, `decoder` decides which they are.
    pub fn index(&self, decoder: Decoder) -> Result<Index> {
        match self.options.on_error {
            OnError::Raise => self.collect_starts(Ignore, usize::MAX),
            OnError::Skip => self.collect_starts(Decode::new(decoder, false), usize::MAX),
        }
    }

    /// For each input, spans that start at the given fractions of its bytes and follow one another.
    /// The records are walked from the start, so a payload that looks like a frame cannot mislead.
    pub fn cut(&self, fractions: &[Vec<f64>]) -> Result<Vec<Vec<Span>>> {
        let index = self.collect_starts(Ignore, 1 << 17)?;
        let cut = |((file, input), fractions): ((&Starts, &Input), &Vec<f64>)| {
            let whole = input
                .spans
                .as_ref()
                .and_then(|spans| spans.first().copied())
                .unwrap_or(Span::WHOLE);
            let border = |fraction: &f64| {
                let offset =
                    whole.start as f64 + file.end.saturating_sub(whole.start) as f64 * fraction;
                let after = file.kept.partition_point(|start| (start.offset as f64) < offset - 0.5);
                file.kept.get(after).map_or((whole.end, 0), |start| (start.offset, start.record))
            };
            let starts: Vec<_> = [(whole.start, whole.first_record)]
                .into_iter()
                .chain(fractions.iter().map(border))
                .chain([(whole.end, 0)])
                .collect();
            starts
                .windows(2)
                .map(|pair| Span { start: pair[0].0, end: pair[1].0, first_record: pair[0].1 })
                .collect()
        };
        Ok(index.files.iter().zip(&*self.inputs).zip(fractions).map(cut).collect())
    }

    fn collect_starts(&self, task: impl Task, most: usize) -> Result<Index> {
        let mut files = vec![Starts::default(); self.inputs.len()];
        for chunk in self.execute(ReadAhead::Streaming, task)? {
            for (input, span) in chunk?.places.spans() {
                let file = &mut files[input];
                if file.kept.len() == most {
                    file.kept = file.kept.iter().step_by(2).copied().collect();
                    file.thinning += 1;
                }
                if file.rows.trailing_zeros() >= file.thinning {
                    file.kept.push(Cursor { offset: span.start, record: span.first_record });
                }
                file.rows += 1;
                file.end = span.end;
            }
        }
        Ok(Index { files })
    }

    /// A reader of just these rows, which must be in rising order.
    pub fn select(&self, index: &Index, mut rows: &[u64]) -> Result<Self> {
        if !rows.is_sorted_by(|a, b| a < b) || rows.last().is_some_and(|&last| last >= index.rows())
        {
            return Err(Error::invalid(format!(
                "rows must rise, and be less than {}",
                index.rows()
            )));
        }
        let (mut inputs, mut first) = (Vec::new(), 0);
        for (input, file) in self.inputs.iter().zip(&index.files) {
            let here;
            (here, rows) = rows.split_at(rows.partition_point(|&row| row < first + file.rows));
            let spans: Vec<_> = here
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| {
                    let (start, last) = (
                        file.kept[(run[0] - first) as usize],
                        file.kept[(run[run.len() - 1] - first) as usize],
                    );
                    Span { start: start.offset, end: last.offset + 1, first_record: start.record }
                })
                .collect();
            // As separate inputs, the spans of a remote plain file are fetched at the same time.
            let together =
                if input.source.is_remote() && file.end == input.size { 1 } else { usize::MAX };
            inputs.extend(
                spans
                    .chunks(together)
                    .map(|spans| Input { spans: Some(spans.to_vec()), ..input.clone() }),
            );
            first += file.rows;
        }
        Ok(Self::new(inputs, self.options.clone()))
    }
}

impl Index {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }
}
