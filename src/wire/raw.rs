//! Bytes that are the numbers of an array, as NumPy's `tobytes` gives them.

use crate::common::dtype::DType;
use crate::common::error::{ErrorKind, Fault, FaultResult};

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
    pub(crate) fn count(&self, value: &[u8], max_bytes: usize) -> FaultResult<usize> {
        match self.fixed_length.unwrap_or(value.len()) {
            length if length > max_bytes.max(value.len()) => Err(Fault::new(
                ErrorKind::Limit,
                format!("fixed_length is past the limit of {max_bytes} bytes (max_value_bytes)"),
            )),
            length if length % self.item_size() != 0 => Err(Fault::new(
                ErrorKind::Shape,
                format!("its {length} bytes are not a whole number of {} elements", self.dtype),
            )),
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
