//! Builds a file from a script of frames, raw bytes and damage, since chance never finds a checksum.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/rust/common/oracle.rs"]
mod oracle;

use tfarrow::container::tfrecord::write_record;

/// An action, and a number and bytes for it to use.
type Step<'a> = (u8, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Step>)| {
    let mut file = Vec::new();
    for (action, number, bytes) in input.1 {
        let at = file.len().saturating_sub(number.into());
        match action % 6 {
            0 | 1 => write_record(bytes, &mut file),
            2 => file.extend_from_slice(bytes),
            3 => write_record(&file.split_off(at), &mut file),
            4 => file.truncate(at),
            _ => file[at..].iter_mut().zip(bytes).for_each(|(byte, flip)| *byte ^= flip),
        }
    }
    oracle::assert_framing_is_consistent(&file, 1, usize::from(input.0) + 8);
});
