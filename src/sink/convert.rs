//! From a read plan to files.

use super::files::{self, Format, Output, WriteOptions, WriteSummary};
use super::partitions;
use crate::common::error::{Error, Result};
use crate::payload::Payload;
use crate::read::ReadPlan;

/// Where the files of a conversion go.
pub trait Destination {
    fn open_next(&mut self) -> Result<Output>;

    /// Throws away the files so far, because the conversion starts again.
    fn discard(&mut self) -> Result<()>;
}

/// Writes every row of `plan`. From TFRecord to TFRecord, payloads are copied untouched if they can be.
///
/// ```
/// use tfarrow::sink::files::{Output, WriteOptions};
/// use tfarrow::sink::{Destination, convert};
/// use tfarrow::{Input, Payload, ReadPlan};
///
/// struct Nowhere;
///
/// impl Destination for Nowhere {
///     fn open_next(&mut self) -> tfarrow::Result<Output> {
///         Ok(Output::new("nowhere.parquet", std::io::sink()))
///     }
///
///     fn discard(&mut self) -> tfarrow::Result<()> {
///         Ok(())
///     }
/// }
///
/// let inputs = vec![Input::file("examples/penguins.tfrecord").unwrap()];
/// let plan = ReadPlan::new(inputs, Payload::InferredExamples(Default::default()));
/// let summary = convert(&plan, &WriteOptions::default(), &mut Nowhere).unwrap();
/// assert_eq!(summary.files[0].rows, 200);
/// ```
pub fn convert(
    plan: &ReadPlan,
    options: &WriteOptions,
    destination: &mut impl Destination,
) -> Result<WriteSummary> {
    let options = &with_images(plan, options)?;
    if options.format == Format::TfRecord
        && let Some(records) = plan.as_unchanged_records()
    {
        warn_of_dropped_folders(plan, &[])?;
        return write(
            &records,
            &WriteOptions { format: Format::Records, ..options.clone() },
            destination,
        );
    }
    let plan = plan.for_conversion();
    // Most data is alike throughout, and is then read only once.
    if let Some(guessed) = plan.guessed()? {
        match write(&guessed, options, destination) {
            Err(Error::Data(_) | Error::Invalid(_)) => destination.discard()?,
            outcome => return outcome,
        }
    }
    write(&plan, options, destination)
}

/// Writes every row of `plan` below the `key=value` folders of its values. See [`partitions::write`].
pub fn convert_to_partitions(
    plan: &ReadPlan,
    keys: &[String],
    options: &WriteOptions,
    open: impl FnMut(&str) -> Result<Output>,
) -> Result<WriteSummary> {
    let options = &with_images(plan, options)?;
    if options.format == Format::TfRecord
        && let Some(records) = plan.as_unchanged_records_beside(keys)
    {
        warn_of_dropped_folders(plan, keys)?;
        let options = WriteOptions { format: Format::Records, ..options.clone() };
        return partitions::write(records.batches()?, keys, &options, open);
    }
    partitions::write(plan.for_conversion().batches()?, keys, options, open)
}

/// Records that are copied as they are have no place for a folder's value.
fn warn_of_dropped_folders(plan: &ReadPlan, kept: &[String]) -> Result<()> {
    let dropped: Vec<_> = plan.folder_features().keys().filter(|key| !kept.contains(key)).collect();
    match &plan.options().observer {
        Some(observer) if !dropped.is_empty() && !matches!(plan.payload(), Payload::Bytes) => {
            observer.warn(&format!(
                "these records have no field for the folder columns {dropped:?}, and are copied without \
                 them; to keep the folders, name the records' type and give partition_by (--message, --partition-by)"
            ))
        }
        _ => Ok(()),
    }
}

/// The options, checked, with what the dataset says of its pictures.
fn with_images(plan: &ReadPlan, options: &WriteOptions) -> Result<WriteOptions> {
    options.check()?;
    let described =
        plan.description().iter().flat_map(|description| description.images.clone()).collect();
    Ok(WriteOptions { images: [described, options.images.clone()].concat(), ..options.clone() })
}

fn write(
    plan: &ReadPlan,
    options: &WriteOptions,
    destination: &mut impl Destination,
) -> Result<WriteSummary> {
    plan.schema()?;
    let rows = options.shards.map(|_| plan.without_reports().count_rows()).transpose()?;
    files::write(plan.batches()?, rows, options, || destination.open_next())
}
