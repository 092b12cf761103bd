//! `decode_compressed`.

use super::{OpOptions, for_each_value};
use crate::common::dtype::{Codec, DType};
use crate::common::error::Result;
use crate::common::memory;
use crate::wire::compression;
use crate::wire::elements::Elements;

/// The strings come in several parts, in order. Without a codec they are copied.
pub fn decode_compressed(
    values: &[&[u8]],
    codec: Option<Codec>,
    options: &OpOptions,
) -> Result<Vec<Elements>> {
    options.map(values, 10.0, |values| {
        let stored: usize = values.iter().map(|value| value.len()).sum();
        // Zeros that are never written take no memory, so guessing high costs little.
        let mut bytes =
            memory::zeros(if codec.is_some() { (stored * 8).min(256 << 20) } else { stored });
        let (mut ends, mut end) = (Vec::with_capacity(values.len()), 0);
        for_each_value(values, |value| {
            end = match codec {
                Some(codec) => compression::decompress(
                    codec,
                    value,
                    options.limits.max_value_bytes,
                    &mut bytes,
                    end,
                )?,
                None => {
                    bytes[end..][..value.len()].copy_from_slice(value);
                    end + value.len()
                }
            };
            ends.push(end);
            Ok(())
        })?;
        bytes.truncate(end);
        Ok(Elements { dtype: DType::String, bytes: bytes.into(), ends })
    })
}
