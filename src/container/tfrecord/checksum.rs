//! TFRecord's masked CRC-32C.

#[inline]
pub fn masked(bytes: &[u8]) -> u32 {
    crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

#[inline]
fn crc32c(bytes: &[u8]) -> u32 {
    // crc-fast takes longer to set up than a header or a short record takes to sum.
    #[cfg(target_arch = "x86_64")]
    if bytes.len() <= 384 && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has just been found to have SSE 4.2.
        return unsafe { short_crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn short_crc32c(bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u64};

    let (words, tail) = bytes.as_chunks();
    let crc = words
        .iter()
        .fold(u32::MAX.into(), |crc, word| _mm_crc32_u64(crc, u64::from_le_bytes(*word)));
    !tail.iter().fold(crc as u32, |crc, &byte| _mm_crc32_u8(crc, byte))
}

#[cfg(test)]
mod tests {
    #[test]
    fn equals_the_library_at_every_length_and_alignment() {
        let bytes: Vec<u8> =
            (0..500u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for start in 0..8 {
            for end in start..bytes.len() {
                let part = &bytes[start..end];
                assert_eq!(super::crc32c(part), crc_fast::crc32_iscsi(part));
            }
        }
    }
}
