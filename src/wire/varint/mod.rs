//! Packed varints: counted and checked as a record is scanned, decoded later a column at a time.

#[cfg(target_arch = "x86_64")]
mod avx512;
pub mod portable;

const CONTINUES: u64 = 0x8080_8080_8080_8080;

/// The number of varints in `bytes`, or `None` if one is cut short or is too long for 64 bits.
#[inline]
pub fn count(bytes: &[u8]) -> Option<usize> {
    if bytes.last().is_some_and(|&last| last >= 0x80) {
        return None;
    }
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        // SAFETY: the processor has just been found to have the features that the kernel enables.
        return unsafe { avx512::count(bytes) };
    }
    portable::count(bytes)
}

/// The size of the varint at the start of `window`, if it is a valid one.
#[inline(always)]
pub(crate) fn length_of_first(window: &[u8; 16]) -> Option<usize> {
    let last = (!u128::from_le_bytes(*window) & u128::from_le_bytes([0x80; 16])).trailing_zeros()
        as usize
        / 8;
    (last < 9 + usize::from(window[9] <= 1)).then_some(last + 1)
}

/// Decodes bytes that [`count`] has accepted into the start of `out`, and returns how many. The rest
/// of `out` may be overwritten.
pub fn decode(bytes: &[u8], out: &mut [i64]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        // SAFETY: the processor has just been found to have the features that the kernel enables.
        return unsafe { avx512::decode(bytes, out) };
    }
    portable::decode(bytes, out)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::wire::protobuf;

    fn by_prost(mut bytes: &[u8]) -> Option<Vec<i64>> {
        std::iter::from_fn(|| {
            (!bytes.is_empty()).then(|| protobuf::read_varint(&mut bytes).map(|value| value as i64))
        })
        .collect()
    }

    fn check(bytes: &[u8]) {
        let expected = by_prost(bytes);
        let length = expected.as_ref().map(Vec::len);
        assert_eq!(count(bytes), length);
        assert_eq!(portable::count(bytes), length);
        if let Some(window) = bytes.first_chunk() {
            let mut rest = bytes;
            let first = protobuf::read_varint(&mut rest).map(|_| bytes.len() - rest.len());
            assert_eq!(length_of_first(window), first);
        }
        let Some(expected) = expected else { return };
        for (kernel, room) in
            [decode, portable::decode].into_iter().flat_map(|kernel| [(kernel, 0), (kernel, 70)])
        {
            // What lies beyond the slice must be left alone.
            let mut out = vec![-7; expected.len() + room + 8];
            assert_eq!(Some(kernel(bytes, &mut out[..expected.len() + room])), length);
            assert_eq!(
                (&out[..expected.len()], &out[expected.len() + room..]),
                (&expected[..], &[-7; 8][..])
            );
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn kernels_equal_prost_on_values(values in prop::collection::vec((any::<u64>(), 0..64u32), 0..200), least_shift in 0..64u32) {
            let mut bytes = Vec::new();
            values.iter().for_each(|(value, shift)| protobuf::write_varint(value >> shift.max(&least_shift), &mut bytes));
            check(&bytes);
        }

        #[test]
        fn kernels_equal_prost_on_overlong_values(before in 0..140usize, run in 7..12usize, last in 0..4u8, after in 0..3usize) {
            check(&[vec![1; before], vec![0x80; run], vec![last], vec![2; after]].concat());
        }

        #[test]
        fn kernels_equal_prost_on_noise(bytes in prop::collection::vec(any::<u8>(), 0..20)) {
            check(&bytes);
        }
    }
}
