//! `decode_csv`. CSV libraries accept the stray quotes and line breaks that TensorFlow refuses, so
//! the fields are split here.

use std::borrow::Cow;

use super::{OpOptions, for_each_value, number};
use crate::common::error::{Error, ErrorKind, Fault, Result};
use crate::spec::DType;
use crate::wire::elements::{self, Elements, ElementsBuilder};

pub struct Dialect {
    pub delimiter: u8,
    pub use_quotes: bool,
    /// A field equal to this is missing, as an empty one is.
    pub na_value: Vec<u8>,
    /// The fields that the columns are read from. By default, all.
    pub select: Option<Vec<usize>>,
}

pub struct Column {
    pub dtype: DType,
    /// The bytes of one element. Without it, a missing field is an error.
    pub default: Option<Vec<u8>>,
}

pub fn decode_csv(
    records: &[&[u8]],
    columns: &[Column],
    dialect: &Dialect,
    options: &OpOptions,
) -> Result<Vec<Elements>> {
    check(columns, dialect).map_err(Error::invalid)?;
    let mut parts = options.map(records, 4.0, |records| {
        let mut out: Vec<_> = columns
            .iter()
            .map(|column| {
                ElementsBuilder::new(column.dtype, records.len() * column.dtype.size().unwrap_or(8))
            })
            .collect();
        for_each_value(records, |record| {
            dialect
                .read(record, columns, &mut out)
                .map_err(|cause| Fault::new(ErrorKind::Value, cause))
        })?;
        Ok(out.into_iter().map(ElementsBuilder::finish))
    })?;
    Ok(columns
        .iter()
        .map(|column| {
            elements::concat(column.dtype, parts.iter_mut().filter_map(Iterator::next).collect())
        })
        .collect())
}

fn check(columns: &[Column], dialect: &Dialect) -> Result<(), &'static str> {
    let is_supported = |column: &Column| {
        matches!(
            column.dtype,
            DType::Int32 | DType::Int64 | DType::Float32 | DType::Float64 | DType::String
        )
    };
    let is_one_element = |column: &Column| {
        column
            .default
            .as_ref()
            .zip(column.dtype.size())
            .is_none_or(|(default, size)| default.len() == size)
    };
    match &dialect.select {
        _ if columns.is_empty() => Err("record_defaults is empty"),
        _ if !columns.iter().all(is_supported) => {
            Err("record_defaults must be int32, int64, float32, float64 or string")
        }
        _ if !columns.iter().all(is_one_element) => {
            Err("each of record_defaults may have one element at most")
        }
        Some(select) if select.len() != columns.len() => {
            Err("select_cols must have one entry for each of record_defaults")
        }
        Some(select) if !select.is_sorted_by(|a, b| a < b) => {
            Err("select_cols must be strictly increasing")
        }
        _ => Ok(()),
    }
}

impl Dialect {
    fn read(
        &self,
        record: &[u8],
        columns: &[Column],
        out: &mut [ElementsBuilder],
    ) -> Result<(), String> {
        let mut rest = (!record.is_empty()).then_some(record);
        let (mut position, mut taken) = (0, 0);
        while let Some(field) =
            self.next_field(&mut rest).map_err(|cause| format!("field {position}: {cause}"))?
        {
            let is_selected = self.select.as_ref().is_none_or(|select| select[taken] == position);
            if let Some((column, out)) =
                columns.get(taken).zip(out.get_mut(taken)).filter(|_| is_selected)
            {
                self.store(&field, column, out)
                    .map_err(|cause| format!("field {position}: {cause}"))?;
            }
            position += 1;
            taken += usize::from(is_selected);
            if self.select.is_some() && taken == columns.len() {
                break;
            }
        }
        if taken == columns.len() {
            Ok(())
        } else {
            Err(format!(
                "it has {taken} of the fields to read, but record_defaults has {}",
                columns.len()
            ))
        }
    }

    #[inline]
    fn store(
        &self,
        field: &[u8],
        column: &Column,
        out: &mut ElementsBuilder,
    ) -> Result<(), String> {
        if field.is_empty() || field == self.na_value {
            out.push(column.default.as_ref().ok_or("it is missing, and has no default")?);
        } else if column.dtype == DType::String {
            out.push(field);
        } else {
            number::append(field, out)?;
        }
        Ok(())
    }

    /// `rest` is `None` once the record has ended.
    #[inline]
    fn next_field<'a>(
        &self,
        rest: &mut Option<&'a [u8]>,
    ) -> Result<Option<Cow<'a, [u8]>>, &'static str> {
        let Some(mut text) = rest.take() else { return Ok(None) };
        // As in TensorFlow, line breaks before a field are passed over, and do not make one.
        while let [b'\r' | b'\n', after @ ..] = text {
            if after.is_empty() {
                return Ok(None);
            }
            text = after;
        }
        let (field, after) = match text {
            [b'"', inside @ ..] if self.use_quotes => unquote(inside)?,
            _ => {
                let is_special = |&byte: &u8| {
                    byte == self.delimiter
                        || byte == b'\n'
                        || byte == b'\r'
                        || byte == b'"' && self.use_quotes
                };
                let (field, after) =
                    text.split_at(text.iter().position(is_special).unwrap_or(text.len()));
                (field.into(), after)
            }
        };
        *rest = match after.split_first() {
            None => None,
            Some((&byte, after)) if byte == self.delimiter => Some(after),
            Some(_) => {
                return Err(
                    "a quote or line break may only be inside a quoted field, and nothing may follow the closing quote",
                );
            }
        };
        Ok(Some(field))
    }
}

/// The contents of a quoted field, and what follows its closing quote.
fn unquote(mut text: &[u8]) -> Result<(Cow<'_, [u8]>, &[u8]), &'static str> {
    let mut field = Vec::new();
    loop {
        let quote = memchr::memchr(b'"', text).ok_or("the quote is never closed")?;
        match &text[quote + 1..] {
            [b'"', after @ ..] => {
                field.extend_from_slice(&text[..=quote]);
                text = after;
            }
            after if field.is_empty() => return Ok((text[..quote].into(), after)),
            after => {
                field.extend_from_slice(&text[..quote]);
                return Ok((field.into(), after));
            }
        }
    }
}
