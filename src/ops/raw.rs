//! `decode_raw`: bytes read as numbers.

use super::Effort;
use super::elements::ElementsBuilder;
use super::tensors::Dense;
use crate::assemble::Room;
use crate::error::{Error, Fault, Result};
use crate::spec::DType;

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub dtype: DType,
    pub little_endian: bool,
    /// Cut or zero-fill each value to this many bytes first.
    pub fixed_length: Option<usize>,
}

impl Format {
    fn item_size(&self) -> usize {
        self.dtype.size().unwrap_or(1)
    }

    /// The number of elements in a value.
    pub(crate) fn count(&self, value: &[u8], max_bytes: usize) -> Result<usize, String> {
        match self.fixed_length.unwrap_or(value.len()) {
            length if length > max_bytes.max(value.len()) => Err(format!(
                "fixed_length is past the limit of {max_bytes} bytes (max_value_bytes)"
            )),
            length if length % self.item_size() != 0 => {
                Err(format!("its {length} bytes are not a whole number of {} elements", self.dtype))
            }
            length => Ok(length / self.item_size()),
        }
    }

    /// `out` is zeroed, and as long as [`Self::count`] says.
    pub(crate) fn decode(&self, value: &[u8], out: &mut [u8]) {
        let kept = value.len().min(out.len());
        out[..kept].copy_from_slice(&value[..kept]);
        if self.dtype == DType::Bool {
            out.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        self.swap_if_big_endian(out);
    }

    pub(crate) fn swap_if_big_endian(&self, bytes: &mut [u8]) {
        match self.item_size() / self.dtype.components() {
            _ if self.little_endian => {}
            2 => bytes
                .as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|item| *item = u16::from_be_bytes(*item).to_le_bytes()),
            4 => bytes
                .as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|item| *item = u32::from_be_bytes(*item).to_le_bytes()),
            8 => bytes
                .as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|item| *item = u64::from_be_bytes(*item).to_le_bytes()),
            _ => {}
        }
    }
}

/// A row for each value.
pub fn decode_raw(values: &[&[u8]], format: Format, effort: &Effort) -> Result<Dense> {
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
        return Err(Fault::at(row, cause).into());
    }
    let count =
        format.count(first, effort.limits.max_value_bytes).map_err(|cause| Fault::at(0, cause))?;
    if format.fixed_length.is_some() {
        Room::new(effort.limits.max_value_bytes, false).allow(values.len(), count * size)?;
    }
    let mut elements = ElementsBuilder::new(format.dtype, values.len() * count * size);
    let mut out = elements.grow(values.len() * count);
    effort.divide(values, 0.1, super::LARGEST_SHARE, |shares| {
        let with_room = shares.into_iter().filter_map(|(first, values)| {
            Some((first, (values, out.split_off_mut(..values.len() * count * size)?)))
        });
        effort.each(with_room.collect(), |(values, out)| {
            values
                .iter()
                .zip(out.chunks_mut((count * size).max(1)))
                .for_each(|(value, out)| format.decode(value, out));
            Ok(())
        })
    })?;
    Ok(Dense { shape: vec![values.len(), count], elements: elements.finish() })
}
