//! The varint kernels for AVX-512 with VBMI2.
//!
//! A varint holds seven bits in each byte, and its last byte is the first whose top bit is clear.
//! One instruction collects the top bits of 64 bytes, so all the ends in them are known at once.
//!
//! ```text
//! bytes     96 01 | 05 | ac 82 03 | 80 ...     three whole varints, and the start of a fourth
//! ends       0  1    1    0  0  1    0
//! firsts     0       2    3                    where each varint starts
//! lasts         1    2          5              where each ends
//! lanes     [16 01 0 0 0 0 0 0] [05 0 0 0 0 0 0 0] [2c 02 03 0 0 0 0 0] ...
//! ```
//!
//! Each varint's bytes are gathered into a 64-bit lane without their top bits, and two
//! multiplications then close the gaps between the groups of seven.
//!
//! The invariant of `decode` is that every step begins at the first byte of a varint. It takes only
//! the varints that end within its 64 bytes, and the next step begins after the last of them.

use std::arch::x86_64::*;

use super::portable::tenth_bytes;

/// Up to 64 bytes, and one bit for each of them at which a varint ends.
#[inline]
#[target_feature(enable = "avx512bw,bmi2")]
fn load(bytes: &[u8]) -> (__m512i, u64) {
    let present = _bzhi_u64(u64::MAX, bytes.len().min(64) as u32);
    // SAFETY: the mask covers only bytes of the slice, and masked-out bytes are not accessed.
    let chunk = unsafe { _mm512_maskz_loadu_epi8(present, bytes.as_ptr().cast()) };
    (chunk, !_mm512_movepi8_mask(chunk) & present)
}

/// Counts varints, or returns `None` if one has more than 64 bits. The last byte must end a varint.
#[target_feature(enable = "avx512bw,bmi2,lzcnt,popcnt")]
pub(super) fn count(bytes: &[u8]) -> Option<usize> {
    let (mut total, mut overflows, mut earlier_continuations) = (0, 0, 0);
    // Counting moves on by 64 bytes whatever they hold, so no load waits for the one before it.
    for step in bytes.chunks(64) {
        crate::common::memory::prefetch(step.as_ptr().wrapping_add(512));
        let (chunk, ends) = load(step);
        // A varint's tenth byte may only be 0 or 1.
        let tenths = tenth_bytes(!ends, earlier_continuations);
        overflows |= tenths & _mm512_cmpgt_epu8_mask(chunk, _mm512_set1_epi8(1));
        (total, earlier_continuations) = (total + ends.count_ones() as usize, !ends);
    }
    (overflows == 0).then_some(total)
}

#[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2,bmi2,lzcnt,popcnt")]
pub(super) fn decode(mut bytes: &[u8], out: &mut [i64]) -> usize {
    const EACH_BYTE: i64 = 0x0101_0101_0101_0101;
    let byte_in_lane = _mm512_set1_epi64(0x0706_0504_0302_0100);
    let lane = _mm512_setr_epi64(
        0,
        EACH_BYTE,
        2 * EACH_BYTE,
        3 * EACH_BYTE,
        4 * EACH_BYTE,
        5 * EACH_BYTE,
        6 * EACH_BYTE,
        7 * EACH_BYTE,
    );
    let positions = _mm512_add_epi8(_mm512_slli_epi64::<3>(lane), byte_in_lane);
    let eight = _mm512_set1_epi8(8);
    let mut done = 0;
    loop {
        crate::common::memory::prefetch(bytes.as_ptr().wrapping_add(512));
        let (chunk, ends) = load(bytes);
        if ends == 0 {
            return done;
        }
        let count = ends.count_ones() as usize;
        if let (u64::MAX, Some(single_bytes), Some(out)) =
            (ends, bytes.first_chunk::<64>(), out[done..].first_chunk_mut::<64>())
        {
            out.iter_mut().zip(single_bytes).for_each(|(value, &byte)| *value = byte.into());
            (done, bytes) = (done + 64, &bytes[64..]);
            continue;
        }
        let digits = _mm512_and_si512(chunk, _mm512_set1_epi8(0x7f));
        let firsts = _mm512_maskz_compress_epi8(ends << 1 | 1, positions);
        let lasts = _mm512_maskz_compress_epi8(ends, positions);
        // Every byte of a lane holds the number of the varint that the lane takes.
        let mut chosen = lane;
        let mut next_eight = || {
            let last = _mm512_permutexvar_epi8(chosen, lasts);
            // Gathers the digits at `indices` that are within the varint, joined in pairs.
            let pairs = |indices| {
                let own = _mm512_maskz_permutexvar_epi8(
                    _mm512_cmple_epu8_mask(indices, last),
                    indices,
                    digits,
                );
                // The weights 1 and 128 join two groups of 7 bits into 14.
                _mm512_maddubs_epi16(_mm512_set1_epi16(0x8001_u16 as i16), own)
            };
            let indices = _mm512_add_epi8(_mm512_permutexvar_epi8(chosen, firsts), byte_in_lane);
            // The weights 1 and 2^14 join those into 28 bits. Shifts then join both halves, and
            // bytes 9 and 10.
            let halves = _mm512_madd_epi16(pairs(indices), _mm512_set1_epi32(0x4000_0001));
            let low = _mm512_maskz_mov_epi32(0x5555, halves);
            let middle = _mm512_slli_epi64::<28>(_mm512_srli_epi64::<32>(halves));
            let high = _mm512_slli_epi64::<56>(pairs(_mm512_add_epi8(indices, eight)));
            chosen = _mm512_add_epi8(chosen, eight);
            bytemuck::cast::<_, [i64; 8]>(_mm512_or_si512(_mm512_or_si512(low, middle), high))
        };
        // Whole vectors are stored while there is room, and the excess is overwritten next.
        match out[done..].as_chunks_mut().0.get_mut(..count.div_ceil(8)) {
            Some(vectors) => vectors.fill_with(next_eight),
            None => out[done..done + count]
                .chunks_mut(8)
                .for_each(|part| part.copy_from_slice(&next_eight()[..part.len()])),
        }
        done += count;
        bytes = &bytes[64 - ends.leading_zeros() as usize..];
    }
}
