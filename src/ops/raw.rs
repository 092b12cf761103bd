//! `decode_raw`: bytes read as numbers.

use super::OpOptions;
use crate::common::error::{Error, ErrorKind, Fault, Result};
use crate::common::limits::SizeBudget;
use crate::wire::elements::{Dense, ElementsBuilder};
use crate::wire::raw::Format;

/// A row for each value.
pub fn decode_raw(values: &[&[u8]], format: Format, options: &OpOptions) -> Result<Dense> {
    let size = format
        .dtype
        .size()
        .ok_or_else(|| Error::invalid(format!("raw bytes cannot be read as {}", format.dtype)))?;
    if format.fixed_length.is_some_and(|length| length == 0 || length % size != 0) {
        return Err(Error::invalid(format!("fixed_length must be a positive multiple of {size}")));
    }
    let first = values.first().copied().unwrap_or_default();
    if let Some(row) = values
        .iter()
        .position(|value| value.len() != first.len())
        .filter(|_| format.fixed_length.is_none())
    {
        let cause = format!(
            "it has {} bytes, but the first has {}; give a fixed_length to pad them",
            values[row].len(),
            first.len()
        );
        return Err(Fault::at(ErrorKind::Shape, row, cause).into());
    }
    let count = format.count(first, options.limits.max_value_bytes)?;
    if format.fixed_length.is_some() {
        SizeBudget::new(options.limits.max_value_bytes, false).allow(values.len(), count * size)?;
    }
    let mut elements = ElementsBuilder::new(format.dtype, values.len() * count * size);
    let mut out = elements.grow(values.len() * count);
    options.divide(values, 0.1, super::LARGEST_SHARE, |shares| {
        let with_room = shares.into_iter().filter_map(|(first, values)| {
            Some((first, (values, out.split_off_mut(..values.len() * count * size)?)))
        });
        options.each(with_room.collect(), |(values, out)| {
            values
                .iter()
                .zip(out.chunks_mut((count * size).max(1)))
                .for_each(|(value, out)| format.decode(value, out));
            Ok(())
        })
    })?;
    Ok(Dense { shape: vec![values.len(), count], elements: elements.finish() })
}
