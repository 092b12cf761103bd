//! TFRecord: frames end to end, in a file that may be compressed as a whole.
//!
//! ```text
//! | length: u64 | checksum of the length: u32 | payload | checksum of the payload: u32 |
//! ```

pub mod checksum;
mod framer;
mod salvage;
mod sniff;

use std::io::{self, BufRead, Read};

use self::framer::Framer;
use super::block::{Cursor, DamageRules, Extent, RecordReader};
use crate::wire::compression::Compression;

const HEADER: usize = 12;
/// The bytes of a frame that are not payload.
pub(crate) const OVERHEAD: usize = HEADER + 4;
/// The bytes before and after a payload.
pub(crate) const FRAMING: (usize, usize) = (HEADER, OVERHEAD - HEADER);

/// The compression of a file that starts with `head`.
pub(super) fn compression_of(head: &[u8]) -> Option<Compression> {
    let header = head.first_chunk();
    if header.and_then(checked_length).is_some() {
        return None;
    }
    Compression::by_magic(head).or_else(|| {
        // A plain file whose first header is damaged must not be taken for a compressed one.
        let has_short_length = head.get(4..8) == Some(&[0; 4]);
        Compression::by_plausible_start(head)
            .filter(|_| !has_short_length && header.and_then(salvage::repaired_length).is_none())
    })
}

pub(super) fn reader(
    stored: impl BufRead + Send + 'static,
    compression: Option<Compression>,
    extent: Extent,
    rules: DamageRules,
) -> io::Result<Box<dyn RecordReader>> {
    let Some(compression) = compression else {
        return Ok(Box::new(Framer::new(Box::new(stored), extent, rules)));
    };
    // The offset of a later record may have been found by salvage, which must then be repeated.
    let bytes = compression.reader(stored, rules.salvage || extent.start.offset > 0)?;
    let mut framer = Framer::new(bytes, Extent { start: Cursor::default(), ..extent }, rules);
    framer.skip_to(extent)?;
    Ok(Box::new(framer))
}

/// What a file that starts with `head` holds once it is decompressed, for the first MiB at most.
pub fn uncompressed_start(head: &[u8]) -> Vec<u8> {
    let mut start = Vec::new();
    // The head ends in the middle of any stream, so what matters is only how far it gets.
    let outcome = compression_of(head)
        .map(|compression| compression.reader(head, false)?.take(1 << 20).read_to_end(&mut start));
    if start.is_empty() && !matches!(outcome, Some(Ok(_))) { head.to_vec() } else { start }
}

/// Whether there is an intact header anywhere in `bytes`.
pub fn has_a_header(bytes: &[u8]) -> bool {
    salvage::next_header(bytes).is_some()
}

/// The payload's length, if the header's checksum vouches for it.
#[inline]
fn checked_length(header: &[u8; HEADER]) -> Option<u64> {
    let (length, stored) = split_header(header);
    (checksum::masked(&length) == stored).then_some(u64::from_le_bytes(length))
}

#[inline]
fn split_header(header: &[u8; HEADER]) -> ([u8; 8], u32) {
    let [length @ .., a, b, c, d] = *header;
    (length, u32::from_le_bytes([a, b, c, d]))
}

/// What stands at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FrameCheck {
    /// An intact frame with this much payload.
    Record(usize),
    /// A frame that needs this many bytes in all before it can be judged.
    Partial(usize),
    BadHeader,
    BadPayload(usize),
    OverLimit(u64),
}

#[inline]
fn examine(bytes: &[u8], max_length: usize) -> FrameCheck {
    let Some(header) = bytes.first_chunk() else { return FrameCheck::Partial(HEADER) };
    let length = match checked_length(header) {
        None => return FrameCheck::BadHeader,
        Some(length) if length > max_length as u64 => return FrameCheck::OverLimit(length),
        Some(length) => length as usize,
    };
    match bytes.get(HEADER..length + OVERHEAD).and_then(<[u8]>::split_last_chunk) {
        None => FrameCheck::Partial(length + OVERHEAD),
        Some((payload, stored)) if checksum::masked(payload) == u32::from_le_bytes(*stored) => {
            FrameCheck::Record(length)
        }
        Some(_) => FrameCheck::BadPayload(length),
    }
}

/// Fills in the length and both checksums around a payload that is already in place.
pub(crate) fn seal(frame: &mut [u8]) {
    let (header, rest) = frame.split_at_mut(HEADER);
    let (payload, footer) = rest.split_at_mut(rest.len() - 4);
    let length = (payload.len() as u64).to_le_bytes();
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&checksum::masked(&length).to_le_bytes());
    footer.copy_from_slice(&checksum::masked(payload).to_le_bytes());
}

/// Appends `payload` to `out` as one record.
pub fn write_record(payload: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    out.extend_from_slice(payload);
    out.extend_from_slice(&[0; 4]);
    seal(&mut out[start..]);
}

#[cfg(test)]
mod tests {
    #[test]
    fn writes_the_bytes_that_tensorflow_writes() {
        let mut out = Vec::new();
        super::write_record(b"", &mut out);
        super::write_record(b"abc", &mut out);
        let empty = b"\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2";
        let abc = b"\x03\0\0\0\0\0\0\0\xb0\x99\x49\x0eabc\x6e\x57\xf1\x21";
        assert_eq!(out, [&empty[..], abc].concat());
    }
}
