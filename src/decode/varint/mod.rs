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

/// [`count`] for the last `length` bytes of `word`, from 1 to 8, without branching on them.
#[inline(always)]
pub(crate) fn count_short(word: [u8; 8], length: usize) -> Option<usize> {
    let ends = !u64::from_le_bytes(word) & CONTINUES << (64 - 8 * length);
    (ends >> 63 == 1).then_some(((ends >> 7).wrapping_mul(0x0101_0101_0101_0101) >> 56) as usize)
}

/// Decodes bytes that [`count`] has accepted into the start of `out`, and returns how many.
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
    use crate::decode::wire;

    fn by_prost(mut bytes: &[u8]) -> Option<Vec<i64>> {
        std::iter::from_fn(|| {
            (!bytes.is_empty()).then(|| wire::read_varint(&mut bytes).map(|value| value as i64))
        })
        .collect()
    }

    fn check(bytes: &[u8]) {
        let expected = by_prost(bytes);
        let length = expected.as_ref().map(Vec::len);
        assert_eq!(count(bytes), length);
        assert_eq!(portable::count(bytes), length);
        if (1..=8).contains(&bytes.len()) {
            let mut word = [0x55; 8];
            word[8 - bytes.len()..].copy_from_slice(bytes);
            assert_eq!(count_short(word, bytes.len()), length);
        }
        let Some(mut expected) = expected else { return };
        // What follows the values must be left alone.
        expected.extend([-7; 9]);
        for kernel in [decode, portable::decode] {
            let mut out = vec![-7; expected.len()];
            assert_eq!(Some(kernel(bytes, &mut out)), length);
            assert_eq!(out, expected);
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn kernels_equal_prost_on_values(values in prop::collection::vec((any::<u64>(), 0..64u32), 0..200), least_shift in 0..64u32) {
            let mut bytes = Vec::new();
            values.iter().for_each(|(value, shift)| wire::write_varint(value >> shift.max(&least_shift), &mut bytes));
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
