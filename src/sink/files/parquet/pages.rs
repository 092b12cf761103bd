//! Column chunks whose pages go straight from Arrow's buffers into the codec, with no statistics.
//!
//! This is for lists that need no hashed dictionary, where it is faster than parquet-rs, and for huge
//! rows, of which parquet-rs makes several copies.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnDescPtr;

use super::compressor::Compressor;
use super::levels::{self, Leaf, Levels, push_varint};
use super::values::{self, Span, Values};
use crate::common::arrays;
use crate::common::error::Result;

/// As Arrow arrays. A larger row gets a page of its own, since fastparquet misplaces the values of
/// a row that spans pages.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_ROWS: usize = 20_000;
/// Sizes are 32-bit, and a codec may add a sixth.
const MAX_PAGE_BYTES: usize = i32::MAX as usize / 6 * 5;

pub(in crate::sink::files) struct Chunk {
    pub bytes: Bytes,
    pub closed: ColumnCloseResult,
}

pub(super) fn can_write(data_type: &DataType, columns: &[ColumnDescPtr]) -> bool {
    fn is_supported(data_type: &DataType) -> bool {
        match data_type {
            DataType::List(item) | DataType::FixedSizeList(item, _) => {
                is_supported(item.data_type())
            }
            DataType::Struct(fields) => fields.iter().all(|field| is_supported(field.data_type())),
            other => values::is_supported(other),
        }
    }
    is_supported(data_type) && columns.iter().all(|column| column.max_def_level() <= u8::MAX.into())
}

/// A chunk for each of the field's `columns`, or `None` if a row is too large for a page.
/// `may_lighten` allows a faster form of the codec where it packs nearly as well.
pub(super) fn write(
    field: &Field,
    columns: &[ColumnDescPtr],
    arrays: &[ArrayRef],
    properties: &WriterProperties,
    may_lighten: bool,
) -> Result<Option<Vec<Chunk>>> {
    let leaves: Vec<_> = arrays.iter().map(|array| levels::leaves(field, array)).collect();
    let pages = paginate(arrays);
    let chunk = |(index, column): (usize, &ColumnDescPtr)| {
        let leaves: Vec<_> = leaves.iter().map(|of_array| &of_array[index]).collect();
        let pages: Vec<_> = pages.iter().map(|rows| Page::new(column, &leaves, rows)).collect();
        write_chunk(column, pages, properties.compression(column.path()), may_lighten)
    };
    columns.iter().enumerate().map(chunk).collect()
}

/// The index of an array, and some of its rows.
type Rows = (usize, Range<usize>);

fn paginate(arrays: &[ArrayRef]) -> Vec<Vec<Rows>> {
    let mut pages: Vec<Vec<Rows>> = Vec::new();
    let (mut page_rows, mut page_bytes) = (PAGE_ROWS, 0);
    let mut left: Vec<Rows> = arrays.iter().map(|array| 0..array.len()).enumerate().rev().collect();
    while let Some((index, rows)) = left.pop() {
        let bytes = arrays::size_of(&arrays[index].slice(rows.start, rows.len()));
        if rows.len() > PAGE_ROWS || bytes > PAGE_BYTES && rows.len() > 1 {
            let middle = rows.start.midpoint(rows.end);
            left.extend([(index, middle..rows.end), (index, rows.start..middle)]);
            continue;
        }
        (page_rows, page_bytes) = (page_rows + rows.len(), page_bytes + bytes);
        match pages.last_mut() {
            Some(page) if page_rows <= PAGE_ROWS && page_bytes <= PAGE_BYTES => {
                page.push((index, rows))
            }
            _ => {
                (page_rows, page_bytes) = (rows.len(), bytes);
                pages.push(vec![(index, rows)]);
            }
        }
    }
    pages
}

struct Page<'a> {
    rows: usize,
    level_count: usize,
    levels: Vec<u8>,
    spans: Vec<Span<'a>>,
}

impl<'a> Page<'a> {
    fn new(column: &ColumnDescPtr, leaves: &[&'a Leaf], rows: &[Rows]) -> Self {
        let (mut levels, mut spans) = (Levels::new(column), Vec::new());
        for (index, rows) in rows {
            let (leaf, mut open) = (leaves[*index], 0..0);
            levels.add_rows(leaf, rows.clone(), &mut |range| {
                if range.start == open.end {
                    open.end = range.end;
                } else {
                    spans.push(Span {
                        array: &leaf.values,
                        range: std::mem::replace(&mut open, range),
                    });
                }
            });
            spans.push(Span { array: &leaf.values, range: open });
        }
        let rows = rows.iter().map(|(_, rows)| rows.len()).sum();
        Self { rows, level_count: levels.count, levels: levels.finish(), spans }
    }
}

fn write_chunk(
    column: &ColumnDescPtr,
    pages: Vec<Page>,
    compression: Compression,
    may_lighten: bool,
) -> Result<Option<Chunk>> {
    let values = Values::choose(column.physical_type(), pages.iter().flat_map(|page| &page.spans));
    let mut codec = Compressor::new(compression);
    // The trial must be a small part of the work.
    if may_lighten && pages.len() >= 12 && matches!(values, Values::Plain(Type::INT64)) {
        let spans = &pages[pages.len() / 2].spans;
        if values.size(spans) <= PAGE_BYTES {
            let mut sample = Vec::new();
            values.write(spans, &mut sample)?;
            codec = codec.lightened(&sample)?;
        }
    }
    let mut out = Pages { codec, bytes: Vec::new(), uncompressed_size: 0 };
    let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
    if let Some((count, entries)) = values.dictionary(column.physical_type()) {
        out.append(Header::Dictionary { count }, entries.len(), |body| body.write_all(&entries))?;
        encodings.push(values.encoding());
    }
    let (first_data_page, mut index) = (out.bytes.len(), OffsetIndexBuilder::new());
    for page in &pages {
        let (start, size) = (out.bytes.len(), page.levels.len() + values.size(&page.spans));
        if size > MAX_PAGE_BYTES || page.level_count > i32::MAX as usize {
            return Ok(None);
        }
        let header = Header::Data { count: page.level_count, encoding: values.encoding() };
        out.append(header, size, |body| {
            body.write_all(&page.levels)?;
            values.write(&page.spans, body)
        })?;
        index.append_row_count(page.rows as i64);
        index.append_offset_and_size(start as i64, (out.bytes.len() - start) as i32);
    }
    let metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(compression)
        .set_encodings(encodings)
        .set_num_values(pages.iter().map(|page| page.level_count as i64).sum())
        .set_total_compressed_size(out.bytes.len() as i64)
        .set_total_uncompressed_size(out.uncompressed_size as i64)
        .set_dictionary_page_offset((first_data_page > 0).then_some(0))
        .set_data_page_offset(first_data_page as i64)
        .build()?;
    let closed = ColumnCloseResult {
        bytes_written: out.bytes.len() as u64,
        rows_written: pages.iter().map(|page| page.rows as u64).sum(),
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: Some(index.build()),
    };
    Ok(Some(Chunk { bytes: out.bytes.into(), closed }))
}

enum Header {
    Dictionary { count: usize },
    Data { count: usize, encoding: Encoding },
}

impl Header {
    /// The format's `PageHeader`, in Thrift's compact form.
    fn encode(&self, size: usize, compressed_size: usize) -> Vec<u8> {
        // A field starts with how far its number is past the last one, and its type.
        const NEXT_I32: u8 = 0x15;
        const STRUCT: u8 = 0x0c;
        let (plain, rle) = (Encoding::PLAIN as usize, Encoding::RLE as usize);
        let (page_type, details_field, details) = match *self {
            Self::Data { count, encoding } => (0, 5, vec![count, encoding as usize, rle, rle]),
            Self::Dictionary { count } => (2, 7, vec![count, plain]),
        };
        let push_integers = |bytes: &mut Vec<u8>, integers: &[usize]| {
            for integer in integers {
                bytes.push(NEXT_I32);
                push_varint(bytes, integer << 1);
            }
        };
        let mut bytes = Vec::new();
        push_integers(&mut bytes, &[page_type, size, compressed_size]);
        bytes.push((details_field - 3) << 4 | STRUCT);
        push_integers(&mut bytes, &details);
        bytes.extend([0, 0]);
        bytes
    }
}

/// The pages of a chunk so far.
struct Pages {
    codec: Compressor,
    bytes: Vec<u8>,
    uncompressed_size: usize,
}

impl Pages {
    /// `fill` must write `size` bytes.
    fn append(
        &mut self,
        header: Header,
        size: usize,
        fill: impl FnOnce(&mut BufWriter<&mut dyn Write>) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = self.bytes.len();
        self.codec.compress(size, &mut self.bytes, |codec| {
            let mut body = BufWriter::new(codec);
            fill(&mut body)?;
            body.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
        })?;
        let header = header.encode(size, self.bytes.len() - start);
        self.uncompressed_size += header.len() + size;
        self.bytes.splice(start..start, header);
        Ok(())
    }
}
