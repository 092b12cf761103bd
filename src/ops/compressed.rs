//! `decode_compressed`.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::elements::Elements;
use super::{Effort, for_each_value};
use crate::error::Result;
use crate::input::compression::Compression;
use crate::input::inflate::Wrapper;
use crate::spec::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Codec {
    Gzip,
    Zlib,
    Zstd,
}

impl Codec {
    /// Appends to `out`.
    pub(crate) fn decompress(
        self,
        value: &[u8],
        max_bytes: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let compression = match self {
            _ if value.is_empty() => return Err("an empty value is not a compressed stream".into()),
            Self::Gzip => Compression::Deflate(Wrapper::Gzip),
            Self::Zlib => Compression::Deflate(Wrapper::Zlib),
            Self::Zstd => Compression::Zstd,
        };
        let read = compression
            .reader(value)
            .and_then(|reader| reader.take((max_bytes as u64).saturating_add(1)).read_to_end(out));
        match read.map_err(|error| error.to_string())? {
            size if size > max_bytes => Err(format!(
                "it decompresses to more than the limit of {max_bytes} bytes (max_value_bytes)"
            )),
            _ => Ok(()),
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
        let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(values.len()));
        for_each_value(values, |value| {
            match codec {
                Some(codec) => {
                    codec.decompress(value, effort.limits.max_value_bytes, &mut bytes)?
                }
                None => bytes.extend_from_slice(value),
            }
            ends.push(bytes.len());
            Ok(())
        })?;
        Ok(Elements { dtype: DType::String, bytes: bytes.into(), ends })
    })
}
