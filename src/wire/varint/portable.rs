//! The varint kernels for any processor, written so that the compiler makes vector code of them.
//! Each processor brings only `top_bits`, which collects the top bit of each of 64 bytes.
//!
//! A varint holds seven bits in each byte, and its last byte is the first whose top bit is clear.
//! So `top_bits` tells where all the varints of 64 bytes start. Decoding then takes two loops.
//!
//! ```text
//! bytes     96 01 | 05 | ac 82 03 | ...
//! gather    [96 01 05 ac 82 03 ..] [05 ac 82 03 ..] [ac 82 03 ..]    eight bytes from each start
//! join      0x96                   0x05             0xc12c           cut at the end, gaps closed
//! ```
//!
//! The first loop only loads and stores. The second has no branch, and takes several values at once.
//! The invariant of `decode` is that every window begins at the first byte of a varint.

use super::CONTINUES;

/// How many values are gathered before they are joined. By then the stores have reached the cache.
const RUN: usize = 128;
/// 64 bytes, and room for a varint's length after the last of them.
type Window = [u8; 80];

/// With no vector instructions.
#[inline(always)]
pub(super) fn top_bits(chunk: &[u8; 64]) -> u64 {
    chunk.as_chunks().0.iter().rfold(0, |bits, word| {
        let flags = (u64::from_le_bytes(*word) & CONTINUES) >> 7;
        bits << 8 | flags.wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// One bit for each byte that is the eighth or later in a row that continue.
#[inline(always)]
fn eight_in_a_row(continues: u64) -> u64 {
    let two = continues & continues << 1;
    let four = two & two << 2;
    four & four << 4
}

/// One bit for each byte that follows nine in a row that continue. The first of those may lie in the
/// 64 bytes before, whose flags are `earlier`.
#[inline(always)]
pub(super) fn tenth_bytes(continues: u64, earlier: u64) -> u64 {
    let within = |bits: u64| (eight_in_a_row(bits) & bits << 8) << 1;
    within(continues) | within(continues << 9 | earlier >> 55) >> 9
}

/// Fills up with bytes that end no varint.
#[inline(always)]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut all = [0x80; N];
    all[..bytes.len()].copy_from_slice(bytes);
    all
}

/// Counts varints, or returns `None` if one has more than 64 bits. The last byte must end a varint.
#[inline(always)]
pub(super) fn count(bytes: &[u8], top_bits: impl Fn(&[u8; 64]) -> u64) -> Option<usize> {
    let (chunks, tail) = bytes.as_chunks();
    let last = padded(tail);
    let (mut total, mut overflows, mut earlier) = (0, 0, 0);
    for index in 0..=chunks.len() {
        let (chunk, present) =
            chunks.get(index).map_or((&last, (1 << tail.len()) - 1), |chunk| (chunk, u64::MAX));
        crate::common::memory::prefetch(chunk.as_ptr().wrapping_add(512));
        let continues = top_bits(chunk);
        // A tenth byte may only be 0 or 1. Adding 126 sets the top bit of any other.
        let tenths = tenth_bytes(continues, earlier) & present;
        if tenths != 0 {
            let mut raised = *chunk;
            raised.iter_mut().for_each(|byte| *byte = byte.saturating_add(126));
            overflows |= tenths & top_bits(&raised);
        }
        (total, earlier) = (total + continues.count_zeros() as usize, continues);
    }
    (overflows == 0).then_some(total)
}

#[inline(always)]
pub(super) fn decode(
    mut bytes: &[u8],
    out: &mut [i64],
    top_bits: impl Fn(&[u8; 64]) -> u64,
) -> usize {
    // Each varint's first eight bytes, and its next two if it may have them.
    let (mut lows, mut highs) = ([0_u64; RUN + 64], [0_u16; RUN + 64]);
    let mut done = 0;
    while !bytes.is_empty() {
        let (mut gathered, mut has_long) = (0, false);
        while gathered < RUN && !bytes.is_empty() {
            crate::common::memory::prefetch(bytes.as_ptr().wrapping_add(512));
            let last: Window;
            let window: &Window = match bytes.first_chunk() {
                Some(window) => window,
                None => {
                    last = padded(bytes);
                    &last
                }
            };
            let ends = !window.first_chunk().map_or(u64::MAX, &top_bits);
            let (count, used) = (ends.count_ones() as usize, 64 - ends.leading_zeros() as usize);
            if ends == 0 {
                return done;
            }
            bytes = &bytes[used..];
            if ends == u64::MAX && gathered == 0 {
                out[done..done + 64]
                    .iter_mut()
                    .zip(window)
                    .for_each(|(value, &byte)| *value = byte.into());
                done += 64;
                continue;
            }
            let starts = ends << 1 | 1;
            gather(window, starts, count, &mut lows[gathered..], 0, u64::from_le_bytes);
            if eight_in_a_row(!ends) << (64 - used) != 0 {
                gather(window, starts, count, &mut highs[gathered..], 8, u16::from_le_bytes);
                has_long = true;
            }
            gathered += count;
        }
        let values = out[done..done + gathered].iter_mut().zip(&lows);
        if has_long {
            values.zip(&highs).for_each(|((value, &low), &high)| {
                *value = (join(low) | top_byte(low, high)) as i64
            });
        } else {
            values.for_each(|(value, &low)| *value = join(low) as i64);
        }
        done += gathered;
    }
    done
}

/// Copies the bytes at `offset` from each of the first `count` starts. It goes eight at a time, since
/// a few needless copies cost less than a mispredicted branch.
#[inline(always)]
fn gather<T, const N: usize>(
    window: &Window,
    mut starts: u64,
    count: usize,
    into: &mut [T],
    offset: usize,
    read: impl Fn([u8; N]) -> T,
) {
    for eight in into.as_chunks_mut::<8>().0.iter_mut().take(count.div_ceil(8)) {
        for word in eight {
            let at = starts.trailing_zeros() as usize + offset;
            *word = read(window[at..].first_chunk().copied().unwrap_or([0; N]));
            starts &= starts.wrapping_sub(1);
        }
    }
}

/// The bits of the varint that starts `word`, as far as it lies in these eight bytes.
#[inline(always)]
fn join(word: u64) -> u64 {
    let ends = !word & CONTINUES;
    let value = word & (ends ^ ends.wrapping_sub(1));
    let value = (value & 0x007f_007f_007f_007f) | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    let value = (value & 0x0000_3fff_0000_3fff) | (value & 0x3fff_0000_3fff_0000) >> 2;
    (value & 0x0000_0000_0fff_ffff) | (value & 0x0fff_ffff_0000_0000) >> 4
}

/// The bits of its ninth and tenth bytes, which are in `high` if it has them.
#[inline(always)]
fn top_byte(low: u64, high: u16) -> u64 {
    let high = u64::from(high);
    let bits = (high & 0x7f | high & high >> 1 & 0x80) << 56;
    if low & CONTINUES == CONTINUES { bits } else { 0 }
}
