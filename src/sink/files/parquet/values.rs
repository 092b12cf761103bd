//! The values of a Parquet page, streamed from Arrow's buffers with no copy of them all.

use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_buffer::ToByteSlice;
use arrow_schema::DataType;
use parquet::basic::{Encoding, Type};

use super::levels::{PACKED_RUN, push_varint};

/// The most integers that a dictionary of a whole range holds.
pub(super) const MAX_RANGE: u64 = 1 << 16;

/// Consecutive values of an array, none of them null.
pub(super) struct Span<'a> {
    pub array: &'a ArrayRef,
    pub range: Range<usize>,
}

pub(super) enum Values {
    Plain(Type),
    /// Indices into a dictionary of every integer in a range, which takes no hashing to make. They are
    /// whole bytes, which the codec packs better than bits.
    Indices {
        range: RangeInclusive<i64>,
        width: usize,
    },
}

pub(super) fn is_supported(data_type: &DataType) -> bool {
    data_type.is_integer()
        || data_type.is_floating()
        || matches!(data_type, DataType::Boolean | DataType::Binary | DataType::Utf8)
}

impl Values {
    /// `spans` are all the values of a column chunk.
    pub fn choose<'a>(physical: Type, spans: impl Iterator<Item = &'a Span<'a>> + Clone) -> Self {
        let count: usize = spans.clone().map(|span| span.range.len()).sum();
        // The dictionary must be small beside the indices.
        let most = (count as u64 / 8).min(MAX_RANGE);
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        let is_narrow = spans.clone().all(|span| span.array.data_type().is_integer())
            && for_integers(spans, |integers| {
                (min, max) =
                    integers.iter().fold((min, max), |(min, max), &n| (n.min(min), n.max(max)));
                if max.abs_diff(min) < most { Ok(()) } else { Err(()) }
            })
            .is_ok();
        if is_narrow && count > 0 {
            Self::Indices { range: min..=max, width: if max - min < 256 { 1 } else { 2 } }
        } else {
            Self::Plain(physical)
        }
    }

    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Plain(_) => Encoding::PLAIN,
            Self::Indices { .. } => Encoding::RLE_DICTIONARY,
        }
    }

    /// The number of its entries, and the entries.
    pub fn dictionary(&self, physical: Type) -> Option<(usize, Vec<u8>)> {
        let Self::Indices { range, .. } = self else { return None };
        let width = if physical == Type::INT64 { 8 } else { 4 };
        let entry = |integer: i64| integer.to_le_bytes().into_iter().take(width);
        Some((range.clone().count(), range.clone().flat_map(entry).collect()))
    }

    /// Exactly what `write` writes.
    pub fn size(&self, spans: &[Span]) -> usize {
        let count: usize = spans.iter().map(|span| span.range.len()).sum();
        match self {
            Self::Indices { width, .. } => {
                1 + count.div_ceil(PACKED_RUN) + count.next_multiple_of(8) * width
            }
            Self::Plain(Type::BOOLEAN) => count.div_ceil(8),
            Self::Plain(Type::FIXED_LEN_BYTE_ARRAY) => count * 2,
            Self::Plain(Type::INT32 | Type::FLOAT) => count * 4,
            Self::Plain(Type::BYTE_ARRAY) => {
                let length = |span| {
                    let (offsets, _) = byte_arrays(span);
                    (offsets[offsets.len() - 1] - offsets[0]) as usize
                };
                count * 4 + spans.iter().map(length).sum::<usize>()
            }
            Self::Plain(_) => count * 8,
        }
    }

    pub fn write(&self, spans: &[Span], out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Indices { range, width: 1 } => write_indices::<1>(spans, *range.start(), out),
            Self::Indices { range, .. } => write_indices::<2>(spans, *range.start(), out),
            Self::Plain(Type::BOOLEAN) => write_flags(spans, out),
            Self::Plain(Type::BYTE_ARRAY) => spans.iter().try_for_each(|span| {
                let (offsets, bytes) = byte_arrays(span);
                offsets.windows(2).try_for_each(|ends| {
                    out.write_all(&(ends[1] - ends[0]).to_le_bytes())?;
                    out.write_all(&bytes[ends[0] as usize..ends[1] as usize])
                })
            }),
            // Narrower integers are stored as these too.
            Self::Plain(Type::INT32) => for_integers(spans, |integers| {
                integers
                    .iter()
                    .try_for_each(|&integer| out.write_all(&(integer as i32).to_le_bytes()))
            }),
            Self::Plain(_) => spans.iter().try_for_each(|Span { array, range }| {
                arrow_array::downcast_primitive_array!(
                    array => out.write_all(array.values()[range.clone()].to_byte_slice()),
                    other => unreachable!("{other} is not supported"),
                )
            }),
        }
    }
}

fn byte_arrays<'a>(span: &Span<'a>) -> (&'a [i32], &'a [u8]) {
    let (offsets, bytes) = match span.array.as_string_opt::<i32>() {
        Some(strings) => (strings.value_offsets(), strings.value_data()),
        None => {
            let binary = span.array.as_binary::<i32>();
            (binary.value_offsets(), binary.value_data())
        }
    };
    (&offsets[span.range.start..=span.range.end], bytes)
}

/// Gives `each` the integers in runs of `PACKED_RUN`, and then the rest. A uint64 keeps its bits.
fn for_integers<'a, E>(
    spans: impl IntoIterator<Item = &'a Span<'a>>,
    mut each: impl FnMut(&[i64]) -> Result<(), E>,
) -> Result<(), E> {
    let mut run = Vec::with_capacity(PACKED_RUN);
    for Span { array, range } in spans {
        let mut start = range.start;
        while start < range.end {
            let end = range.end.min(start + PACKED_RUN - run.len());
            downcast_integer_array!(
                array => run.extend(array.values()[start..end].iter().map(|&n| widen(n))),
                other => unreachable!("{other} is no integer"),
            );
            if run.len() == PACKED_RUN {
                each(&run)?;
                run.clear();
            }
            start = end;
        }
    }
    if run.is_empty() { Ok(()) } else { each(&run) }
}

fn widen(integer: impl Into<i128>) -> i64 {
    integer.into() as i64
}

fn write_indices<const WIDTH: usize>(
    spans: &[Span],
    min: i64,
    out: &mut impl Write,
) -> io::Result<()> {
    out.write_all(&[8 * WIDTH as u8])?;
    let mut run = Vec::new();
    for_integers(spans, |integers| {
        let eights = integers.len().div_ceil(8);
        run.clear();
        push_varint(&mut run, eights << 1 | 1);
        run.resize(1 + eights * 8 * WIDTH, 0);
        for (index, integer) in run[1..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(integers) {
            index.copy_from_slice(&(integer - min).to_le_bytes()[..WIDTH]);
        }
        out.write_all(&run)
    })
}

fn write_flags(spans: &[Span], out: &mut impl Write) -> io::Result<()> {
    let mut flags = arrow_buffer::BooleanBufferBuilder::new(0);
    for Span { array, range } in spans {
        flags.append_buffer(&array.as_boolean().values().slice(range.start, range.len()));
    }
    out.write_all(flags.as_slice())
}
