//! The result of a read.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use crate::common::error::Result;

/// Record batches of one schema. An error is the last item; [`crate::Error::from`] recovers its details.
pub struct Batches {
    schema: SchemaRef,
    items: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Batches {
    pub(crate) fn new(
        schema: SchemaRef,
        items: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, items: Box::new(items) }
    }

    pub(crate) fn held(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::new(schema, batches.into_iter().map(Ok))
    }

    /// The same items, with our own errors.
    pub(crate) fn results(self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        self.items
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.items.next()?.map_err(ArrowError::from))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
