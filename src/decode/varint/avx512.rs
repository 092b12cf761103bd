//! The varint kernels for AVX-512 with VBMI2. Each step takes the whole varints in 64 bytes.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use super::portable::tenth_bytes;

#[inline]
pub(super) fn is_available() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| {
        is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
    });
    *FOUND
}

/// Up to 64 bytes, and one bit for each of them at which a varint ends.
#[inline]
#[target_feature(enable = "avx512bw,bmi2")]
fn load(bytes: &[u8]) -> (__m512i, u64) {
    let present = _bzhi_u64(u64::MAX, bytes.len().min(64) as u32);
    // SAFETY: the mask covers only bytes of the slice, and masked-out bytes are not accessed.
    let chunk = unsafe { _mm512_maskz_loadu_epi8(present, bytes.as_ptr().cast()) };
    (chunk, !_mm512_movepi8_mask(chunk) & present)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn store(values: __m512i, out: &mut [i64]) {
    let present = ((1u32 << out.len().min(8)) - 1) as u8;
    // SAFETY: the mask covers only elements of the slice, and masked-out ones are not accessed.
    unsafe { _mm512_mask_storeu_epi64(out.as_mut_ptr(), present, values) }
}

/// The last byte must end a varint.
#[target_feature(enable = "avx512bw,bmi2,lzcnt,popcnt")]
pub(super) fn count(mut bytes: &[u8]) -> Option<usize> {
    let mut total = 0;
    while !bytes.is_empty() {
        let (chunk, ends) = load(bytes);
        let above_one = _mm512_cmpgt_epu8_mask(chunk, _mm512_set1_epi8(1));
        if ends == 0 || tenth_bytes(!ends) & above_one != 0 {
            return None;
        }
        total += ends.count_ones() as usize;
        bytes = &bytes[64 - ends.leading_zeros() as usize..];
    }
    Some(total)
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
        let (chunk, ends) = load(bytes);
        if ends == 0 {
            return done;
        }
        let digits = _mm512_and_si512(chunk, _mm512_set1_epi8(0x7f));
        let firsts = _mm512_maskz_compress_epi8(ends << 1 | 1, positions);
        let lasts = _mm512_maskz_compress_epi8(ends, positions);
        let count = ends.count_ones() as usize;
        // Which varint each 64-bit lane takes.
        let mut chosen = lane;
        for eight_values in out[done..done + count].chunks_mut(8) {
            let last = _mm512_permutexvar_epi8(chosen, lasts);
            // Gathers the digits at `indices` that are within the varint, joined in pairs.
            let pairs = |indices| {
                let own = _mm512_maskz_permutexvar_epi8(
                    _mm512_cmple_epu8_mask(indices, last),
                    indices,
                    digits,
                );
                _mm512_maddubs_epi16(_mm512_set1_epi16(0x8001_u16 as i16), own)
            };
            let indices = _mm512_add_epi8(_mm512_permutexvar_epi8(chosen, firsts), byte_in_lane);
            let halves = _mm512_madd_epi16(pairs(indices), _mm512_set1_epi32(0x4000_0001));
            let low = _mm512_maskz_mov_epi32(0x5555, halves);
            let middle = _mm512_slli_epi64::<28>(_mm512_srli_epi64::<32>(halves));
            let high = _mm512_slli_epi64::<56>(pairs(_mm512_add_epi8(indices, eight)));
            store(_mm512_or_si512(_mm512_or_si512(low, middle), high), eight_values);
            chosen = _mm512_add_epi8(chosen, eight);
        }
        done += count;
        bytes = &bytes[64 - ends.leading_zeros() as usize..];
    }
}
