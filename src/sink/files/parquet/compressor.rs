//! Compresses a Parquet page as it is made.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use parquet::basic::Compression;
use zstd::zstd_safe::{CParameter, ParamSwitch};

#[derive(Clone, Copy)]
pub(super) struct Compressor {
    compression: Compression,
    /// zstd hardly looks for repeats, and relies on Huffman codes.
    is_light: bool,
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        Self { compression, is_light: false }
    }

    /// zstd finds a repeat in the high bytes of every small int64. That takes three times as long as
    /// Huffman codes alone, and often saves little more.
    pub fn lightened(self, sample: &[u8]) -> io::Result<Self> {
        let size = |codec: Self| {
            let mut packed = Vec::new();
            codec.compress(sample.len(), &mut packed, |out| out.write_all(sample))?;
            io::Result::Ok(packed.len())
        };
        let light = Self { is_light: true, ..self };
        Ok(if size(light)? * 100 <= size(self)? * 109 { light } else { self })
    }

    /// Appends to `out`. `fill` must write `size` bytes.
    pub fn compress(
        self,
        size: usize,
        out: &mut Vec<u8>,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.compression {
            Compression::UNCOMPRESSED => fill(out),
            Compression::ZSTD(level) => {
                let mut encoder = zstd::Encoder::new(out, level.compression_level())?;
                encoder.set_pledged_src_size(Some(size as u64))?;
                if self.is_light {
                    encoder.set_parameter(CParameter::TargetLength(1024))?;
                    encoder
                        .set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
                }
                fill(&mut encoder)?;
                encoder.finish().map(drop)
            }
            Compression::GZIP(level) => {
                let mut encoder =
                    GzEncoder::new(out, flate2::Compression::new(level.compression_level()));
                fill(&mut encoder)?;
                encoder.finish().map(drop)
            }
            // The block formats take their input whole.
            Compression::SNAPPY | Compression::LZ4_RAW => {
                let mut whole = Vec::with_capacity(size);
                fill(&mut whole)?;
                let packed = match self.compression {
                    Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(&whole)?,
                    _ => lz4_flex::block::compress(&whole),
                };
                drop(whole);
                out.write_all(&packed)
            }
            other => Err(io::Error::other(format!("{other} is not supported"))),
        }
    }
}
