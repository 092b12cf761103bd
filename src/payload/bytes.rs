//! The payload that is not decoded: each record becomes one binary value.

use std::sync::Arc;

use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::BlockDecoder;
use crate::common::arrays;
use crate::common::error::FaultResult;
use crate::common::memory::Memory;
use crate::source::Folders;

pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new([Arc::new(Field::new("record", DataType::Binary, true))]))
}

pub(super) struct BytesDecoder;

impl BlockDecoder for BytesDecoder {
    fn decode(
        &mut self,
        records: &[&[u8]],
        _: &Folders,
        memory: &Memory,
    ) -> FaultResult<RecordBatch> {
        let offsets = arrays::offsets_of(records.iter().map(|record| record.len()))?;
        let bytes = memory.filled::<u8>(offsets[records.len()] as usize, |out| {
            out.extend_from_bytes(records.iter().copied())
        });
        let column = BinaryArray::try_new(offsets, bytes.into_inner(), None)?;
        arrays::batch(schema(), vec![Arc::new(column)], records.len())
    }
}
