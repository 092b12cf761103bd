//! Cuts buffers from a run of pages.

use std::ptr::NonNull;
use std::sync::Arc;

use arrow_buffer::Buffer;

use super::pages::Pages;

/// Small enough that the pages are still in the cache when they are filled.
const POPULATE_STEP: usize = 256 << 10;

pub(crate) struct Slab {
    pages: Arc<Pages>,
    used: usize,
    populated: usize,
}

/// A range of a slab's pages that no other range overlaps.
pub(super) struct SlabRange {
    pages: Arc<Pages>,
    start: usize,
    size: usize,
}

impl Slab {
    pub(super) fn new(size: usize) -> Option<Self> {
        Some(Self { pages: Arc::new(Pages::new(size)?), used: 0, populated: 0 })
    }

    /// `None` if there is no room.
    pub(super) fn cut(&mut self, size: usize) -> Option<SlabRange> {
        let start = self.used.next_multiple_of(64);
        self.used = start.checked_add(size).filter(|&end| end <= self.pages.extent().1)?;
        if self.used > self.populated {
            let start =
                std::mem::replace(&mut self.populated, self.used.next_multiple_of(POPULATE_STEP));
            self.pages.populate(start..self.populated);
        }
        Some(SlabRange { pages: self.pages.clone(), start, size })
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: every range lies before `used`, and no more will be cut.
        unsafe { self.pages.release_after(self.used) };
    }
}

impl SlabRange {
    pub fn is_cold(&self) -> bool {
        self.pages.is_cold()
    }

    pub fn into_buffer(self, fill: impl FnOnce(&mut [u8])) -> Buffer {
        // SAFETY: the bytes are mapped while `pages` lives, and only this range has them. The
        // mutable slice is gone before the buffer is made.
        unsafe {
            let start = self.pages.extent().0.add(self.start);
            fill(std::slice::from_raw_parts_mut(start, self.size));
            Buffer::from_custom_allocation(NonNull::new_unchecked(start), self.size, self.pages)
        }
    }
}
