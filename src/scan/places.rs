//! From a row of a result back to its file, record number and offset.

use std::sync::Arc;

use crate::error::Place;
use crate::framing::OVERHEAD;
use crate::framing::block::{Frame, Segment};
use crate::input::{Input, Span};

/// Which parts of which inputs a block was made of.
pub(super) struct Layout {
    pub inputs: Arc<[Input]>,
    pub segments: Vec<Segment>,
}

impl Layout {
    fn locate(&self, frame: &Frame) -> (usize, Span) {
        let segment = &self.segments
            [self.segments.partition_point(|segment| segment.start <= frame.start) - 1];
        let start = segment.from.offset + (frame.start - segment.start) as u64;
        let end = start + u64::from(frame.length) + OVERHEAD as u64;
        (
            segment.input,
            Span { start, end, first_record: segment.from.record + u64::from(frame.record) },
        )
    }

    pub fn place(&self, frame: &Frame) -> Place {
        let (input, span) = self.locate(frame);
        Place {
            path: Some(self.inputs[input].name.clone()),
            record: Some(span.first_record),
            offset: Some(span.start),
        }
    }
}

/// The origin of each row of one chunk.
pub(crate) struct Places {
    layout: Arc<Layout>,
    frames: Vec<Frame>,
}

impl Places {
    pub(super) fn new(layout: Arc<Layout>, frames: Vec<Frame>) -> Self {
        Self { layout, frames }
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn place(&self, row: usize) -> Place {
        self.layout.place(&self.frames[row])
    }

    /// For each row, the index of its input and the span that holds just that record.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Span)> {
        self.frames.iter().map(|frame| self.layout.locate(frame))
    }
}
