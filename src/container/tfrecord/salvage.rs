//! Finding where records resume after damage.

use super::{FrameCheck, HEADER, OVERHEAD, checked_length, checksum, examine, split_header};

/// The first position in `bytes` that holds a whole header with a valid checksum.
pub(crate) fn next_header(bytes: &[u8]) -> Option<usize> {
    // No length that we accept uses its upper four bytes, which rules out most positions cheaply.
    let zeros = memchr::memmem::Finder::new(&[0; 4]);
    let mut at = 0;
    loop {
        at += zeros.find(bytes.get(at + 4..)?)?;
        // Within a run of zeros, trying each position is cheaper than searching again.
        while let header @ [_, _, _, _, 0, 0, 0, 0, ..] = bytes[at..].first_chunk::<HEADER>()? {
            if *header != [0; HEADER] && checked_length(header).is_some() {
                return Some(at);
            }
            at += 1;
        }
    }
}

/// The length that a header held before exactly one of its bytes changed. Knowing it lets us step
/// over the record without looking inside, where a payload may hold frames of its own.
pub(super) fn repaired_length(header: &[u8; HEADER]) -> Option<u64> {
    let (length, stored) = split_header(header);
    let difference = (checksum::masked(&length) ^ stored).to_le_bytes();
    if difference.iter().filter(|&&byte| byte != 0).count() == 1 {
        return Some(u64::from_le_bytes(length));
    }
    let changed = (0..8).flat_map(|index| {
        (1..=255u64).map(move |flip| u64::from_le_bytes(length) ^ flip << (8 * index))
    });
    changed
        .filter(|length| length >> 32 == 0)
        .find(|length| checksum::masked(&length.to_le_bytes()) == stored)
}

/// Where a chain of intact records starts that runs exactly to the end of `bytes`. Inside a record
/// that is cut short, that means bytes were lost or a file was appended; any other frames there
/// are more likely part of the payload.
pub(super) fn intact_tail(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += next_header(bytes.get(at..)?)?;
        let start = at;
        loop {
            match examine(&bytes[at..], bytes.len()) {
                FrameCheck::Record(length) => at += length + OVERHEAD,
                _ if at == bytes.len() => return Some(start),
                FrameCheck::BadPayload(length) => break at += length + OVERHEAD,
                _ => break at += 1,
            }
        }
    }
}
