//! Stands in for `pages` on systems that give no huge pages on request.

pub(super) enum Pages {}

impl Pages {
    pub fn new(_size: usize) -> Option<Self> {
        None
    }

    pub fn populate(&self, _: std::ops::Range<usize>) {}

    pub fn is_cold(&self) -> bool {
        match *self {}
    }

    pub unsafe fn release_after(&self, _used: usize) {}

    pub fn extent(&self) -> (*mut u8, usize) {
        match *self {}
    }
}
