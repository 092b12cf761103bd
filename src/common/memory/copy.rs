//! Copying values into a column.

/// How to copy into one buffer.
#[derive(Clone, Copy)]
pub(super) struct Copier {
    /// It is not in the cache. A plain copy would fetch each line, only to overwrite it.
    pub(super) is_cold: bool,
}

impl Copier {
    /// Joins `pieces` at the start of `out`, and returns their size.
    pub fn join<'a>(self, pieces: impl Iterator<Item = &'a [u8]>, mut out: &mut [u8]) -> usize {
        let capacity = out.len();
        for piece in pieces {
            let own;
            (own, out) = out.split_at_mut(piece.len());
            match self.is_cold && piece.len() >= 1024 {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: nothing touches `own` again before the fence below.
                true => unsafe { copy_past_cache(piece, own) },
                _ => own.copy_from_slice(piece),
            }
        }
        #[cfg(target_arch = "x86_64")]
        if self.is_cold {
            // SAFETY: every x86-64 has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
        capacity - out.len()
    }
}

/// # Safety
/// `_mm_sfence` must be called before `to` is accessed again.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_stream_si128};

    let head = to.as_ptr().align_offset(64);
    let tail = head + (to.len() - head) / 64 * 64;
    to[..head].copy_from_slice(&from[..head]);
    to[tail..].copy_from_slice(&from[tail..]);
    let lines: &mut [[__m128i; 4]] = bytemuck::cast_slice_mut(&mut to[head..tail]);
    for (line, source) in lines.iter_mut().zip(from[head..].as_chunks::<64>().0) {
        for (target, value) in line.iter_mut().zip(bytemuck::cast::<_, [__m128i; 4]>(*source)) {
            // SAFETY: every x86-64 has SSE2, and the target is a reference, so valid and aligned.
            unsafe { _mm_stream_si128(target, value) };
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn equals_a_plain_copy_at_every_alignment() {
        let bytes: Vec<u8> =
            (0..5000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let pieces: Vec<_> =
            (0..1200).map(|index| &bytes[index % 67..][..index * 37 % 4000]).collect();
        let expected = pieces.concat();
        let mut out = vec![0; expected.len()];
        super::Copier { is_cold: true }.join(pieces.into_iter(), &mut out);
        assert!(out == expected);
    }
}
