//! The Arrow IPC file format.

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use arrow_schema::SchemaRef;

use super::groups::Group;
use super::{Encoder, Output, WriteOptions, codec_name, unknown_codec};
use crate::common::error::Result;

pub(super) struct Ipc {
    schema: SchemaRef,
    options: IpcWriteOptions,
    empty_size: u64,
}

pub(super) fn codec(options: &WriteOptions) -> Result<Option<CompressionType>> {
    match &*codec_name(options, "none") {
        "none" => Ok(None),
        "zstd" => Ok(Some(CompressionType::ZSTD)),
        "lz4" => Ok(Some(CompressionType::LZ4_FRAME)),
        other => Err(unknown_codec(other, "Arrow IPC", "zstd, lz4 and none")),
    }
}

impl Ipc {
    pub fn new(schema: SchemaRef, options: &WriteOptions) -> Result<Self> {
        let empty_size = FileWriter::try_new(Vec::new(), &schema)?.into_inner()?.len() as u64;
        Ok(Self {
            schema,
            options: IpcWriteOptions::default().try_with_compression(codec(options)?)?,
            empty_size,
        })
    }
}

impl Encoder for Ipc {
    type Encoded = Vec<RecordBatch>;
    type File = FileWriter<Output>;

    fn encode(&self, group: Group) -> Result<(Self::Encoded, u64)> {
        // Validity bitmaps, padding and each batch's header come on top of the values.
        let size = group.bytes() / 4 * 5
            + group.batches.len() * (256 + 512 * self.schema.flattened_fields().len());
        Ok((group.batches, size as u64))
    }

    fn start(&self, output: Output) -> Result<Self::File> {
        Ok(FileWriter::try_new_with_options(output, &self.schema, self.options.clone())?)
    }

    fn append(&self, file: &mut Self::File, batches: Self::Encoded) -> Result<()> {
        Ok(batches.iter().try_for_each(|batch| file.write(batch))?)
    }

    fn finish(&self, file: Self::File) -> Result<Output> {
        Ok(file.into_inner()?)
    }

    fn empty_size(&self) -> u64 {
        self.empty_size
    }
}
