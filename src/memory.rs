//! Output buffers. Faulting in fresh 4 KiB pages costs more than decoding, so large results are
//! put on huge pages.

use std::sync::Mutex;

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use bytemuck::Pod;
use bytes::{Buf, BytesMut};

use crate::threads::lock;

const HUGE_PAGE: usize = 2 << 20;
/// Large enough that allocators map it afresh, so that it is zero without being written.
const SLAB: usize = 32 << 20;

/// Where a batch's buffers come from.
#[derive(Default)]
pub(crate) enum Memory {
    /// Each is an allocation of its own, freed as soon as its column is.
    #[default]
    Separate,
    /// Cut from shared slabs, each freed with its last buffer. For tables that are kept whole.
    Slabs(Mutex<BytesMut>),
}

impl Memory {
    pub fn slabs() -> Self {
        Self::Slabs(Mutex::default())
    }

    /// A buffer of `len` zeros, as changed by `fill`.
    pub fn filled<T: ArrowNativeType + Pod>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [T]),
    ) -> ScalarBuffer<T> {
        let size = len * size_of::<T>();
        match self {
            Self::Slabs(slab) if size >= 256 => {
                let mut bytes = cut(&mut lock(slab), size);
                fill(bytemuck::cast_slice_mut(&mut bytes));
                Buffer::from(bytes.freeze()).into()
            }
            #[cfg(target_os = "linux")]
            Self::Separate
                if size >= HUGE_PAGE * 3 / 4
                    && let Ok(mut map) = memmap2::MmapMut::map_anon(size + 2 * HUGE_PAGE) =>
            {
                let start = map.as_ptr().align_offset(HUGE_PAGE);
                // Rounded, so that a last page is huge only if most of it is used.
                prefer_huge_pages(&mut map[start..start + size + HUGE_PAGE * 5 / 8]);
                fill(bytemuck::cast_slice_mut(&mut map[start..start + size]));
                Buffer::from(bytes::Bytes::from_owner(map).slice(start..start + size)).into()
            }
            _ => {
                let mut values = zeros(len);
                fill(&mut values);
                values.into()
            }
        }
    }
}

pub(crate) fn zeros<T: Pod>(len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut values));
    values
}

fn cut(slab: &mut BytesMut, size: usize) -> BytesMut {
    let padded = size.next_multiple_of(64);
    if slab.len() < padded {
        *slab = BytesMut::zeroed(padded.next_multiple_of(SLAB) + HUGE_PAGE);
        slab.advance(slab.as_ptr().align_offset(HUGE_PAGE));
        prefer_huge_pages(slab);
    }
    let mut bytes = slab.split_to(padded);
    bytes.truncate(size);
    bytes
}

/// A hint only: the contents stay as they are.
pub(crate) fn prefer_huge_pages(bytes: &mut [u8]) {
    let skip = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let whole = (bytes.len() - skip) / HUGE_PAGE * HUGE_PAGE;
    let _pages = &mut bytes[skip..skip + whole];
    #[cfg(target_os = "linux")]
    if whole > 0 {
        // SAFETY: the range is page-aligned and ours alone, and this advice changes no contents.
        unsafe { libc::madvise(_pages.as_mut_ptr().cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

/// A hint that the byte at this address will be needed soon.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch accesses nothing, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_equal_plain_vectors() {
        for memory in [Memory::Separate, Memory::slabs()] {
            let lengths = [0, 1, 33, 1000, 5 << 20, 77];
            let buffers =
                lengths.map(|len| memory.filled::<i64>(len, |out| out[len / 2..].fill(len as i64)));
            for (len, buffer) in lengths.into_iter().zip(buffers) {
                let mut expected = vec![0; len / 2];
                expected.resize(len, len as i64);
                assert!(buffer[..] == expected[..]);
            }
        }
    }
}
