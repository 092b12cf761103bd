//! `decode_compressed`.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::elements::Elements;
use super::{Effort, for_each_value};
use crate::error::Result;
use crate::input::compression::Compression;
use crate::input::inflate::Wrapper;
use crate::memory;
use crate::spec::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Codec {
    Gzip,
    Zlib,
    Zstd,
}

impl Codec {
    /// Writes from `start` in `out`, which is lengthened as needed, and returns where the value ends.
    pub(crate) fn decompress(
        self,
        value: &[u8],
        max_bytes: usize,
        out: &mut Vec<u8>,
        start: usize,
    ) -> Result<usize, String> {
        let compression = match self {
            _ if value.is_empty() => return Err("an empty value is not a compressed stream".into()),
            Self::Gzip => Compression::Deflate(Wrapper::Gzip),
            Self::Zlib => Compression::Deflate(Wrapper::Zlib),
            Self::Zstd => Compression::Zstd,
        };
        let (mut reader, mut end) =
            (compression.reader(value).map_err(|error| error.to_string())?, start);
        loop {
            if end == out.len() {
                memory::lengthen(out, end + end.max(4096));
            }
            match reader.read(&mut out[end..]).map_err(|error| error.to_string())? {
                0 => return Ok(end),
                read => end += read,
            }
            if end - start > max_bytes {
                return Err(format!(
                    "it decompresses to more than the limit of {max_bytes} bytes (max_value_bytes)"
                ));
            }
        }
    }
}

/// The strings come in several parts, in order. Without a codec they are copied.
pub fn decode_compressed(
    values: &[&[u8]],
    codec: Option<Codec>,
    effort: &Effort,
) -> Result<Vec<Elements>> {
    effort.map(values, 10.0, |values| {
        let stored: usize = values.iter().map(|value| value.len()).sum();
        // Zeros that are never written take no memory, so guessing high costs little.
        let mut bytes =
            memory::zeros(if codec.is_some() { (stored * 8).min(256 << 20) } else { stored });
        let (mut ends, mut end) = (Vec::with_capacity(values.len()), 0);
        for_each_value(values, |value| {
            end = match codec {
                Some(codec) => {
                    codec.decompress(value, effort.limits.max_value_bytes, &mut bytes, end)?
                }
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
