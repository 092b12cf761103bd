//! The varint kernels for any processor.

use super::CONTINUES;
use crate::wire::protobuf;

/// One bit for each byte, set where a varint ends.
#[inline]
fn ends_of(chunk: &[u8; 64]) -> u64 {
    chunk.as_chunks().0.iter().rfold(0, |ends, word| {
        let flags = (!u64::from_le_bytes(*word) & CONTINUES) >> 7;
        ends << 8 | flags.wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// One bit for each byte that follows nine bytes in a row that continue.
#[inline]
pub(super) fn tenth_bytes(continues: u64) -> u64 {
    let two = continues & continues << 1;
    let four = two & two << 2;
    (four & four << 4 & continues << 8) << 1
}

pub fn count(mut bytes: &[u8]) -> Option<usize> {
    let mut total = 0;
    while let Some(chunk) = bytes.first_chunk() {
        let ends = ends_of(chunk);
        let mut tenths = tenth_bytes(!ends);
        while tenths != 0 {
            (chunk[tenths.trailing_zeros() as usize] <= 1).then_some(())?;
            tenths &= tenths - 1;
        }
        total += ends.count_ones() as usize;
        bytes = &bytes[64 - ends.leading_zeros() as usize..];
    }
    while !bytes.is_empty() {
        protobuf::read_varint(&mut bytes)?;
        total += 1;
    }
    Some(total)
}

pub fn decode(mut bytes: &[u8], out: &mut [i64]) -> usize {
    let mut done = 0;
    // Finding all the ends first lets the processor work on several values at once.
    while let Some(window) = bytes.first_chunk::<80>() {
        let Some(chunk) = window.first_chunk() else { break };
        let mut ends = ends_of(chunk);
        let out = &mut out[done..done + ends.count_ones() as usize];
        done += out.len();
        if ends == u64::MAX {
            out.iter_mut().zip(chunk).for_each(|(value, &byte)| *value = byte.into());
            bytes = &bytes[64..];
            continue;
        }
        let mut start = 0;
        for value in out {
            let end = (ends.trailing_zeros() as usize & 63) + 1;
            *value = join(&window[start & 63..], end - start);
            ends &= ends - 1;
            start = end;
        }
        bytes = &bytes[start.max(1)..];
    }
    while let Some(value) = protobuf::read_varint(&mut bytes) {
        out[done] = value as i64;
        done += 1;
    }
    done
}

/// The varint in the first `length` bytes of `bytes`, which has at least ten.
#[inline(always)]
fn join(bytes: &[u8], length: usize) -> i64 {
    let word = bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    let mut value = word & !CONTINUES & u64::MAX >> (64 - 8 * length.min(8));
    value = (value & 0x007f_007f_007f_007f) | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    value = (value & 0x0000_3fff_0000_3fff) | (value & 0x3fff_0000_3fff_0000) >> 2;
    value = (value & 0x0000_0000_0fff_ffff) | (value & 0x0fff_ffff_0000_0000) >> 4;
    if length > 8 {
        value |= u64::from(bytes[8] & 0x7f) << 56 | u64::from(bytes[9] & bytes[8] >> 7) << 63;
    }
    value as i64
}
