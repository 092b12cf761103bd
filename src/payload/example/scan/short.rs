//! The scanner's inner loops, for the commonest feature by far: a list whose values are one chunk
//! of at most 16 bytes. A chunk is one bytes value, or a run of packed numbers.
//!
//! ```text
//! | 0a size | 0a k | key, k bytes | 12 n+4 | tag n+2 | 0a n | chunk, n bytes |
//!   entry     key                   Feature  its list  chunk
//!                                 \_______ the header _______/
//! ```
//!
//! `size` and `k` give `n`, and `n` and the list's tag then decide all six bytes of the header. So
//! one comparison with a row of a table checks three nested messages, and the same row says how to
//! count the values. No branch depends on the kind or the length, which the processor cannot predict.
//!
//! The invariant is that these loops store a feature whole or not at all. At anything else, or where
//! a vector would have to grow, they stop and return where that feature starts, and the general
//! code in `values` takes it. They read from windows of a fixed size, so they need no bounds checks,
//! and they call no function, so their state stays in registers.

use super::cells::{Cells, Slot};
use super::key_bytes::{KeyBytes, SHORT_KEY};
use super::keys::KeyIndex;
use super::record::{Record, part};
use crate::spec::Kind;
use crate::wire::protobuf::{FIELD_1, FIELD_2};

/// The tag and length of the `Feature`, of its list, and of the chunk.
const HEADER: usize = 6;
const LONGEST: usize = 16;

/// What a feature of one kind and length looks like.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Form {
    /// The lowest bit of each byte of the chunk, if it holds varints.
    varint_bytes: [u64; 2],
    /// The header, in the upper six bytes. Its first tag is zero here, since that differs between a
    /// map entry and a step. All ones, which nothing matches, if no feature has this kind and length.
    header: u64,
    /// The number of values. For varints it is the number of bytes, from which `Candidate::count`
    /// subtracts the continuation bytes.
    count: u8,
    /// 0x80 for varints, else 0. If the chunk's last byte has that bit, its last varint is cut short.
    continuation_mask: u8,
    kind: Kind,
}

/// By the chunk's length, then by the list's field number.
static FORMS: [[Form; 4]; LONGEST + 1] = {
    const fn header(field: u8, length: u8) -> u64 {
        u64::from_le_bytes([0, 0, 0, length + 4, field << 3 | 2, length + 2, FIELD_1, length])
    }
    let none = Form {
        varint_bytes: [0; 2],
        header: u64::MAX,
        count: 0,
        continuation_mask: 0,
        kind: Kind::Bytes,
    };
    let (mut forms, mut length, mut bits) = ([[none; 4]; _], 0, 0_u128);
    while length <= LONGEST as u8 {
        let [_, bytes, floats, integers] = &mut forms[length as usize];
        *bytes = Form { header: header(1, length), count: 1, ..none };
        if length % 4 == 0 {
            *floats =
                Form { header: header(2, length), count: length / 4, kind: Kind::Float, ..none };
        }
        *integers = Form {
            varint_bytes: [bits as u64, (bits >> 64) as u64],
            header: header(3, length),
            count: length,
            continuation_mask: 0x80,
            kind: Kind::Int64,
        };
        (length, bits) = (length + 1, bits << 8 | 1);
    }
    forms
};

/// A field that may be a `Feature` whose one chunk has this `length`.
struct Candidate<'a> {
    bytes: &'a [u8; HEADER + LONGEST],
    tag: u8,
    length: usize,
}

impl Candidate<'_> {
    #[inline(always)]
    fn form(&self, field: usize) -> Option<&'static Form> {
        let form = &FORMS.get(self.length)?[field];
        let header = (u64::from_le_bytes(*part(self.bytes, 0)) ^ u64::from(self.tag)) << 16;
        (header == form.header).then_some(form)
    }

    /// The number of values, unless a varint is cut short or might be too long for 64 bits.
    #[inline(always)]
    fn count(&self, form: &Form) -> Option<u32> {
        let word = |half: usize| u64::from_le_bytes(*part(self.bytes, HEADER + 8 * half));
        // Each byte's top bit is moved down, and the multiplication adds all the bytes up.
        let flags = (word(0) >> 7 & form.varint_bytes[0]) + (word(1) >> 7 & form.varint_bytes[1]);
        let continuing = (flags.wrapping_mul(0x0101_0101_0101_0101) >> 56) as u32;
        let last = self.bytes[HEADER - 1 + self.length];
        // With fewer than nine continuing bytes, no varint can be too long. Nine are allowed only in
        // a chunk that is one varint of ten bytes, as a negative number is.
        let fits = continuing < 9 || self.length == 10 && last <= 1;
        (last & form.continuation_mask == 0 && fits).then(|| u32::from(form.count) - continuing)
    }

    #[inline(always)]
    fn add_to(&self, cells: &mut Cells, row: u32, count: u32) -> Option<()> {
        cells.try_add_cell(row, part(self.bytes, HEADER), self.length, count)
    }

    #[inline(always)]
    fn store_in(&self, slot: &mut Slot, row: u32) -> Option<()> {
        let form = self.form(usize::from(self.bytes[2] >> 3) % 4)?;
        self.add_to(slot.of(form.kind), row, self.count(form)?)
    }
}

/// Stores the `Feature` field with this `tag` that spans from `at` to `end`, if it is short.
#[inline(always)]
pub(super) fn feature(
    slot: &mut Slot,
    row: u32,
    record: &Record,
    tag: u8,
    at: usize,
    end: usize,
) -> Option<()> {
    let length = end.checked_sub(at + HEADER).filter(|&length| length <= LONGEST)?;
    Candidate { bytes: part(record.window(at), 0), tag, length }.store_in(slot, row)
}

/// The lengths of the key and of the chunk, if a map entry that starts so may be short.
#[inline(always)]
pub(super) fn entry_lengths(header: &[u8; 4]) -> Option<(usize, usize)> {
    let &[FIELD_1, size, FIELD_1, key] = header else { return None };
    let length = usize::from(size).wrapping_sub(2 + usize::from(key) + HEADER);
    (usize::from(key) <= SHORT_KEY && length <= LONGEST).then_some((key.into(), length))
}

/// Stores map entries from `at` on. With `skips_others`, it steps over those with unknown keys.
#[inline(never)]
pub(super) fn entries(
    index: &KeyIndex,
    slots: &mut [Slot],
    skips_others: bool,
    record: &Record,
    at: usize,
    end: usize,
) -> usize {
    record.walk(at, end, |window| {
        let (key, length) = entry_lengths(part(window, 0))?;
        let value = Candidate { bytes: part(window, 4 + key), tag: FIELD_2, length };
        match index.find(&KeyBytes::in_place(part(window, 4), &window[4..4 + key]), slots) {
            // The record has this key twice, which is left to the fallback.
            Some(slot) if slots[slot].last_record_plus_one == record.index + 1 => return None,
            Some(slot) => {
                value.store_in(&mut slots[slot], record.index)?;
                slots[slot].last_record_plus_one = record.index + 1;
            }
            // An unwanted key is stepped over once its value's tag and length are seen to fit.
            None if skips_others && value.bytes[..2] == [FIELD_2, length as u8 + 4] => {}
            None => return None,
        }
        Some(4 + key + HEADER + length)
    })
}

/// Stores the steps of a feature list from `at` on, while they are of one kind. `step` counts them.
pub(super) fn steps(
    slot: &mut Slot,
    step: &mut u32,
    record: &Record,
    at: usize,
    end: usize,
) -> usize {
    match record.window(at)[2] >> 3 {
        1 => steps_of::<1>(slot.of(Kind::Bytes), step, record, at, end),
        2 => steps_of::<2>(slot.of(Kind::Float), step, record, at, end),
        _ => steps_of::<3>(slot.of(Kind::Int64), step, record, at, end),
    }
}

#[inline(never)]
fn steps_of<const FIELD: usize>(
    cells: &mut Cells,
    step: &mut u32,
    record: &Record,
    at: usize,
    end: usize,
) -> usize {
    // The cells are moved into a local, so that the lengths of their vectors stay in registers.
    let (mut own, mut row) = (std::mem::take(cells), *step);
    let stop = record.walk(at, end, |window| {
        let length = usize::from(window[1]).wrapping_sub(4);
        let value = Candidate { bytes: part(window, 0), tag: FIELD_1, length };
        let form = value.form(FIELD)?;
        value.add_to(
            &mut own,
            row,
            if FIELD == 3 { value.count(form)? } else { form.count.into() },
        )?;
        row += 1;
        Some(HEADER + length)
    });
    (*cells, *step) = (own, row);
    stop
}
