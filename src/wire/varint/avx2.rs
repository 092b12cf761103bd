//! The portable varint kernels, compiled for AVX2.

use std::arch::x86_64::{__m256i, _mm256_movemask_epi8};

use super::portable;

#[inline]
#[target_feature(enable = "avx2")]
fn top_bits(chunk: &[u8; 64]) -> u64 {
    let [low, high]: [__m256i; 2] = bytemuck::cast(*chunk);
    u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn count(bytes: &[u8]) -> Option<usize> {
    portable::count(bytes, |chunk| top_bits(chunk))
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn decode(bytes: &[u8], out: &mut [i64]) -> usize {
    portable::decode(bytes, out, |chunk| top_bits(chunk))
}
