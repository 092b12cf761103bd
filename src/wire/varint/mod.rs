//! Packed varints: counted and checked as a record is scanned, decoded later a column at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use crate::common::simd::{Level, Simd};

const CONTINUES: u64 = 0x8080_8080_8080_8080;

/// Calls the kernel of this name for a level.
macro_rules! dispatch {
    ($simd:expr, $kernel:ident($($argument:expr),*)) => {
        match $simd.level() {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a `Simd` exists only for a level whose features the processor has.
            Level::Avx512 => unsafe { avx512::$kernel($($argument),*) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx2 => unsafe { avx2::$kernel($($argument),*) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            Level::Neon => unsafe { neon::$kernel($($argument),*) },
            _ => plain::$kernel($($argument),*),
        }
    };
}

/// Kept out of line, like the other levels, so that their callers stay small.
mod plain {
    use super::portable;

    #[inline(never)]
    pub fn count(bytes: &[u8]) -> Option<usize> {
        portable::count(bytes, portable::top_bits)
    }

    #[inline(never)]
    pub fn decode(bytes: &[u8], out: &mut [i64]) -> usize {
        portable::decode(bytes, out, portable::top_bits)
    }
}

/// The number of varints in `bytes`, or `None` if one is cut short or is too long for 64 bits.
#[inline]
pub fn count(bytes: &[u8]) -> Option<usize> {
    count_with(Simd::chosen(), bytes)
}

#[inline]
pub fn count_with(simd: Simd, bytes: &[u8]) -> Option<usize> {
    if bytes.last().is_some_and(|&last| last >= 0x80) {
        return None;
    }
    dispatch!(simd, count(bytes))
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
    decode_with(Simd::chosen(), bytes, out)
}

pub fn decode_with(simd: Simd, bytes: &[u8], out: &mut [i64]) -> usize {
    dispatch!(simd, decode(bytes, out))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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

    fn levels() -> impl Iterator<Item = Simd> {
        Level::NAMED.into_iter().filter_map(|(_, level)| level.detect())
    }

    #[test]
    fn every_level_that_the_processor_has_is_tested() {
        for (name, _) in Level::NAMED.iter().filter(|(_, level)| level.detect().is_none()) {
            // Not `eprintln`, which the test runner would hide.
            writeln!(std::io::stderr(), "this processor cannot test the {name} kernels").unwrap();
        }
        let has_neon = levels().any(|simd| simd.level() == Level::Neon);
        assert_eq!(has_neon, cfg!(target_arch = "aarch64"));
    }

    fn check(bytes: &[u8]) {
        let expected = by_prost(bytes);
        let length = expected.as_ref().map(Vec::len);
        levels().for_each(|simd| assert_eq!(count_with(simd, bytes), length, "{simd:?}"));
        if let Some(window) = bytes.first_chunk() {
            let mut rest = bytes;
            let first = protobuf::read_varint(&mut rest).map(|_| bytes.len() - rest.len());
            assert_eq!(length_of_first(window), first);
        }
        let Some(expected) = expected else { return };
        for (simd, room) in levels().flat_map(|simd| [(simd, 0), (simd, 70)]) {
            // What lies beyond the slice must be left alone.
            let mut out = vec![-7; expected.len() + room + 8];
            assert_eq!(Some(decode_with(simd, bytes, &mut out[..expected.len() + room])), length);
            assert_eq!(
                (&out[..expected.len()], &out[expected.len() + room..]),
                (&expected[..], &[-7; 8][..])
            );
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn kernels_equal_prost_on_values(values in prop::collection::vec((any::<u64>(), 0..64u32), 0..400), least_shift in 0..64u32) {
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
