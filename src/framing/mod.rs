//! The TFRecord frame: a `u64` length, its checksum, the payload, its checksum.

pub(crate) mod block;
pub mod checksum;
pub(crate) mod framer;
pub(crate) mod salvage;

pub(crate) const HEADER: usize = 12;
/// The bytes of a frame that are not payload.
pub(crate) const OVERHEAD: usize = HEADER + 4;

/// The payload's length, if the header's checksum vouches for it.
#[inline]
pub(crate) fn checked_length(header: &[u8; HEADER]) -> Option<u64> {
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
enum Found {
    /// An intact frame with this much payload.
    Record(usize),
    /// A frame that needs this many bytes in all before it can be judged.
    Partial(usize),
    BadHeader,
    BadPayload(usize),
    OverLimit(u64),
}

#[inline]
fn examine(bytes: &[u8], max_length: usize) -> Found {
    let Some(header) = bytes.first_chunk() else { return Found::Partial(HEADER) };
    let length = match checked_length(header) {
        None => return Found::BadHeader,
        Some(length) if length > max_length as u64 => return Found::OverLimit(length),
        Some(length) => length as usize,
    };
    match bytes.get(HEADER..length + OVERHEAD).and_then(<[u8]>::split_last_chunk) {
        None => Found::Partial(length + OVERHEAD),
        Some((payload, stored)) if checksum::masked(payload) == u32::from_le_bytes(*stored) => {
            Found::Record(length)
        }
        Some(_) => Found::BadPayload(length),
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
