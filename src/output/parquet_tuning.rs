//! Chooses each Parquet column's encoding from a sample, so that no time goes into a dictionary or
//! a codec that would save nothing. Any choice is correct; only speed and size depend on it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use foldhash::HashSet;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::schema::types::SchemaDescriptor;

const SAMPLE_VALUES: usize = 1024;
const SAMPLE_BYTES: usize = 256 << 10;

/// `may_lighten` allows zstd's fastest level for columns that do not compress.
pub(super) fn tune(
    mut builder: WriterPropertiesBuilder,
    descriptor: &SchemaDescriptor,
    sample: &[RecordBatch],
    may_lighten: bool,
) -> WriterPropertiesBuilder {
    let Some(batch) = sample.get(sample.len() / 2) else { return builder };
    let mut leaves = Vec::new();
    batch.columns().iter().for_each(|column| collect_leaves(column, &mut leaves));
    if leaves.len() != descriptor.num_columns() {
        return builder;
    }
    for (leaf, column) in leaves.iter().zip(descriptor.columns()) {
        let path = column.path();
        if column.max_rep_level() > 0 {
            // No engine filters rows by the range of the values inside their lists.
            builder = builder.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
        }
        let data = leaf.to_data();
        let values = pick(&data);
        if values.len() < 64 && values.iter().all(|value| value.len() < 1024)
            || repeats(&values, leaf.len() * sample.len())
        {
            // Until its page is full, a flag is held as eight bytes. Other values need large pages,
            // within which the codec finds rows that repeat.
            if column.max_rep_level() > 0 && distinct(&values) <= 2 {
                builder = builder.set_column_data_page_size_limit(path.clone(), 64 << 10);
            }
            continue;
        }
        // The rest are plain. fastparquet misreads the delta encodings, and Spark 3.2 refuses them.
        builder = builder.set_column_dictionary_enabled(path.clone(), false);
        if may_lighten
            && !compresses(&values)
            && let Ok(fastest) = ZstdLevel::try_new(-5)
        {
            builder = builder.set_column_compression(path.clone(), Compression::ZSTD(fastest));
        }
    }
    builder
}

fn collect_leaves(array: &ArrayRef, leaves: &mut Vec<ArrayRef>) {
    match array.data_type() {
        DataType::List(_) => collect_leaves(array.as_list::<i32>().values(), leaves),
        DataType::FixedSizeList(..) => collect_leaves(array.as_fixed_size_list().values(), leaves),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().for_each(|child| collect_leaves(child, leaves))
        }
        _ => leaves.push(array.clone()),
    }
}

/// The bytes of some values, taken in short runs from all over the array.
fn pick(data: &arrow_data::ArrayData) -> Vec<&[u8]> {
    const RUN: usize = 16;
    let stride = (data.len() / (SAMPLE_VALUES / RUN)).max(RUN);
    let rows = (0..data.len())
        .step_by(stride)
        .flat_map(|start| start..data.len().min(start + RUN))
        .filter(|&row| data.is_valid(row));
    let mut budget = SAMPLE_BYTES as isize;
    match (data.data_type(), data.data_type().primitive_width()) {
        (_, Some(width)) => {
            rows.map(|row| &data.buffers()[0][(data.offset() + row) * width..][..width]).collect()
        }
        (DataType::Binary | DataType::Utf8, _) => {
            let offsets = data.buffer::<i32>(0);
            let values = rows
                .map(|row| &data.buffers()[1][offsets[row] as usize..offsets[row + 1] as usize]);
            values
                .map(|value| &value[..value.len().min(SAMPLE_BYTES / 8)])
                .take_while(|value| {
                    budget -= value.len() as isize;
                    budget > 0
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

fn distinct(values: &[&[u8]]) -> usize {
    values.iter().collect::<HashSet<_>>().len()
}

/// Whether a dictionary would be small beside `total` values. By the birthday bound, `n` draws from
/// `d` values repeat about `n^2 / 2d` times.
fn repeats(values: &[&[u8]], total: usize) -> bool {
    let repeated = values.len() - distinct(values);
    repeated * 2 > values.len()
        || repeated > 0 && values.len().pow(2) / (2 * repeated) < (total / 8).min(100_000)
}

fn compresses(values: &[&[u8]]) -> bool {
    let bytes = values.concat();
    zstd::bulk::compress(&bytes, 1).map_or(true, |packed| packed.len() * 100 < bytes.len() * 92)
}
