//! Chooses each Parquet column's encoding from a sample, so that no time goes into a dictionary or
//! a codec that would save nothing. Every choice is valid Parquet.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use foldhash::HashSet;
use parquet::basic::{Compression, ConvertedType, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, SchemaDescriptor};

use super::values::MAX_RANGE;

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
        let is_range = column.max_rep_level() > 0
            && *leaf.data_type() == DataType::Int64
            && fills_a_range(&values);
        if values.len() < 64 && values.iter().all(|value| value.len() < 1024)
            || needs_dictionary(column)
            || !is_range && repeats(&values, leaf.len() * sample.len())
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

/// Inside a list, fastparquet converts only the values of a dictionary. Without one, it reads text as
/// nulls and large unsigned integers as negative.
fn needs_dictionary(column: &ColumnDescriptor) -> bool {
    use ConvertedType::{UINT_32, UINT_64, UTF8};
    column.max_rep_level() == 1 && matches!(column.converted_type(), UTF8 | UINT_32 | UINT_64)
}

/// Whether a dictionary is needed and may hold all the values, so that even huge rows must have one.
pub(super) fn keeps_dictionary(array: &ArrayRef, columns: &[ColumnDescPtr]) -> bool {
    let mut leaves = Vec::new();
    collect_leaves(array, &mut leaves);
    leaves.iter().zip(columns).any(|(leaf, column)| {
        needs_dictionary(column) && repeats(&pick(&leaf.to_data()), leaf.len())
    })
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

/// Whether int64 values are spread over a range so narrow that they need no hashed dictionary.
fn fills_a_range(values: &[&[u8]]) -> bool {
    let integers =
        values.iter().filter_map(|value| value.first_chunk().copied()).map(i64::from_le_bytes);
    let ends = integers.clone().min().zip(integers.max());
    ends.is_some_and(|(min, max)| max.abs_diff(min) < MAX_RANGE)
        && distinct(values) * 4 > values.len() * 3
}

fn compresses(values: &[&[u8]]) -> bool {
    let bytes = values.concat();
    zstd::bulk::compress(&bytes, 1).map_or(true, |packed| packed.len() * 100 < bytes.len() * 92)
}
