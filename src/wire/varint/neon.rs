//! The portable varint kernels, with NEON.

use std::arch::aarch64::*;

use super::portable;

/// NEON has no instruction for this. Each byte with a top bit gets the weight of its place among
/// eight, and adding neighbours three times sums each eight into one byte.
#[inline]
#[target_feature(enable = "neon")]
fn top_bits(chunk: &[u8; 64]) -> u64 {
    let weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
    let [a, b, c, d] = bytemuck::cast::<_, [[u64; 2]; 4]>(*chunk).map(|[low, high]| {
        vandq_u8(vcltzq_s8(vcombine_s8(vcreate_s8(low), vcreate_s8(high))), weights)
    });
    let fours = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
    vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
}

#[target_feature(enable = "neon")]
pub(super) fn count(bytes: &[u8]) -> Option<usize> {
    portable::count(bytes, |chunk| top_bits(chunk))
}

#[target_feature(enable = "neon")]
pub(super) fn decode(bytes: &[u8], out: &mut [i64]) -> usize {
    portable::decode(bytes, out, |chunk| top_bits(chunk))
}
