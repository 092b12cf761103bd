//! `parse_example` and `parse_sequence_example`: records in memory to one batch.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::{OpOptions, Share};
use crate::common::error::{Error, FaultResult, Place, Result};
use crate::common::limits::SizeBudget;
use crate::common::memory::Memory;
use crate::common::threads::{self, ReusePool};
use crate::payload::example::profile::{BlockProfile, Profile};
use crate::payload::example::scan::scanner::{Scanner, Selection};
use crate::payload::example::scan::to_arrays::ScannedRecords;
use crate::payload::example::{DecoderOptions, ExampleDecoder, Inference};
use crate::sink::tensors::Tensor;
use crate::sink::tf_tensors;
use crate::spec::Target;

/// A scanner that has held more than this is not kept for the next call.
const KEPT_BYTES: usize = 16 << 20;

/// Parses with one decoder, any number of times and from any number of threads.
///
/// ```
/// use tfarrow::ops::parse::Parser;
/// use tfarrow::{DType, ExampleDecoder, Feature, Spec};
///
/// let spec = Spec::of([("n", Feature::fixed(&[], DType::Int64, true))]);
/// let parser = Parser::new(ExampleDecoder::new(&spec.into(), &Default::default()).unwrap().into());
/// let n_is_7 = b"\x0a\x0c\x0a\x0a\x0a\x01n\x12\x05\x1a\x03\x0a\x01\x07";
/// let batch = parser.parse(&[n_is_7, b""], &Default::default()).unwrap();
/// assert_eq!((batch.num_rows(), batch.column(0).null_count()), (2, 1));
/// ```
pub struct Parser {
    decoder: Arc<ExampleDecoder>,
    scanners: ReusePool<Scanner>,
}

impl Parser {
    pub fn new(decoder: Arc<ExampleDecoder>) -> Self {
        Self { decoder, scanners: ReusePool::default() }
    }

    pub fn decoder(&self) -> &ExampleDecoder {
        &self.decoder
    }

    pub fn parse(&self, records: &[&[u8]], options: &OpOptions) -> Result<RecordBatch> {
        self.with_batch(records, options, Ok)
    }

    /// The results as TensorFlow shapes them. `is_single` drops the batch dimension of one record.
    pub fn parse_tensors(
        &self,
        records: &[&[u8]],
        is_single: bool,
        options: &OpOptions,
    ) -> Result<Vec<Tensor>> {
        if self.decoder.target == Target::Arrow {
            return Err(Error::invalid("the decoder's target must be tensors"));
        }
        let budget = SizeBudget::new(options.limits.max_value_bytes, false);
        self.with_batch(records, options, |batch| {
            let columns =
                self.decoder.columns.iter().map(|column| &column.entry).zip(batch.into_parts().1);
            let tensors = threads::map(columns.collect(), |(entry, array)| {
                tf_tensors::from_column(&entry.feature, &array, is_single, budget)
                    .map_err(|fault| fault.of(&entry.column))
            });
            tensors.into_iter().collect()
        })
    }

    fn with_batch<T: Send>(
        &self,
        records: &[&[u8]],
        options: &OpOptions,
        finish: impl Fn(RecordBatch) -> FaultResult<T> + Sync,
    ) -> Result<T> {
        // What a small share collects stays in its core's cache, but each share costs for each column.
        let share_bytes = (self.decoder.columns.len() << 15).clamp(1 << 20, super::LARGEST_SHARE);
        let attempt = |records| {
            options.divide(records, 1.0, share_bytes, |shares| {
                let scanned = scan(shares, &self.decoder.selection, &self.scanners, options)?;
                let parts: Vec<_> = scanned
                    .iter()
                    .map(|(scanner, records)| ScannedRecords { scanner, records })
                    .collect();
                let batch = self.decoder.build(
                    &parts,
                    &[],
                    &Memory::Separate,
                    SizeBudget::new(options.limits.max_value_bytes, false),
                );
                if threads::weight(records) <= KEPT_BYTES {
                    scanned.into_iter().for_each(|(scanner, _)| self.scanners.put(scanner));
                }
                finish(batch?)
            })
        };
        attempt(records).map_err(|mut error| {
            // An earlier record may be bad in another column.
            while let Error::Data(data) = &error
                && let Some(row @ 1..) = data.place.record
                && let Err(earlier) = attempt(&records[..row as usize])
            {
                error = earlier;
            }
            error
        })
    }
}

type Scanned<'a> = (Scanner, &'a [&'a [u8]]);

fn scan<'a>(
    shares: Vec<Share<'a>>,
    selection: &Selection,
    spares: &ReusePool<Scanner>,
    options: &OpOptions,
) -> FaultResult<Vec<Scanned<'a>>> {
    options.each(shares, |records| {
        let mut scanner = spares.take().unwrap_or_else(|| Scanner::new(selection));
        scanner.scan(records)?;
        Ok((scanner, records))
    })
}

/// The decoder that inference gives for `records`.
pub fn infer(
    records: &[&[u8]],
    inference: &Inference,
    options: &OpOptions,
) -> Result<ExampleDecoder> {
    let limits = options.limits;
    let selection = inference.selection(limits.max_features);
    let blocks = options.map(records, 1.0, |records| {
        let mut scanner = Scanner::new(&selection);
        scanner.scan(records)?;
        Ok(BlockProfile::of(&scanner, records))
    })?;
    let mut profile = Profile::default();
    for block_profile in blocks {
        let first = profile.records as usize;
        profile.add(block_profile, |row| Place::row(first + row));
    }
    inference.check(&profile, limits.max_features, Place::default)?;
    ExampleDecoder::new(
        &inference.settle(&profile)?,
        &DecoderOptions { columns: inference.columns.clone(), limits, ..DecoderOptions::default() },
    )
}
