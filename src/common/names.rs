//! Keys are any bytes; Arrow names are UTF-8 without NUL. A byte that cannot be in a name is
//! written `\xNN`, and so is a backslash that would read as such an escape, so no two keys collide.

use std::borrow::Cow;
use std::fmt::Write;

/// The byte that an escape at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let [b'\\', b'x', high, low, ..] = *text else { return None };
    let digit = |c| b"0123456789abcdef".iter().position(|&d| d == c);
    let byte = (digit(high)? * 16 + digit(low)?) as u8;
    (byte == 0 || byte == b'\\' || byte >= 0x80).then_some(byte)
}

pub fn name_of(key: &[u8]) -> String {
    let mut name = String::with_capacity(key.len());
    for chunk in key.utf8_chunks() {
        let text = chunk.valid();
        for (at, c) in text.char_indices() {
            if c == '\0' || escaped_byte(&text.as_bytes()[at..]).is_some() {
                let _ = write!(name, "\\x{:02x}", c as u8);
            } else {
                name.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(name, "\\x{byte:02x}");
        }
    }
    name
}

pub(crate) fn key_of(name: &str) -> Cow<'_, [u8]> {
    let mut rest = name.as_bytes();
    if !rest.contains(&b'\\') {
        return rest.into();
    }
    let mut key = Vec::new();
    while let Some(&first) = rest.first() {
        let (byte, size) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 4));
        key.push(byte);
        rest = &rest[size..];
    }
    key.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_reversible() {
        let cases: [(&[u8], &str); 5] = [
            ("é/名 x".as_bytes(), "é/名 x"),
            (b"a\xff\0", r"a\xff\x00"),
            (br"a\xff", r"a\x5cxff"),
            (br"dir\x41\name", r"dir\x41\name"),
            (b"\\\xff", r"\\xff"),
        ];
        for (key, name) in cases {
            assert_eq!(name_of(key), name);
            assert_eq!(&*key_of(name), key);
        }
    }
}
