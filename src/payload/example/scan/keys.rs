//! Finds the slot of a key. This runs for every feature of every record, so it avoids what a
//! general map costs here: branching on the key's length, and a call to compare it.

use std::hash::BuildHasher;

use super::cells::Slot;
use super::record::part;

/// A key up to this long is all in its first and last 16 bytes.
pub(super) const SHORT_KEY: usize = 32;

/// For each length, the bits of 16 bytes that so many cover.
static COVERED: [[u64; 2]; SHORT_KEY + 1] = {
    let (mut masks, mut length) = ([[u64::MAX; 2]; _], 0);
    while length < 16 {
        let mask: u128 = (1 << (8 * length)) - 1;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

#[inline(always)]
fn words(bytes: &[u8; 16]) -> [u64; 2] {
    bytemuck::cast::<_, [[u8; 8]; 2]>(*bytes).map(u64::from_le_bytes)
}

/// A key in the form that is compared.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct KeyBytes<Bytes> {
    /// The first 16 bytes, padded with zeros.
    head: [u64; 2],
    pub whole: Bytes,
}

impl<'a> KeyBytes<&'a [u8]> {
    pub fn new(whole: &'a [u8]) -> Self {
        let mut start = [0; 16];
        start.iter_mut().zip(whole).for_each(|(own, byte)| *own = *byte);
        Self::in_place(&start, whole)
    }

    /// `start` is the key's first bytes, and anything after them.
    #[inline(always)]
    pub fn in_place(start: &[u8; 16], whole: &'a [u8]) -> Self {
        let ([low, high], mask) = (words(start), COVERED[whole.len().min(SHORT_KEY)]);
        Self { head: [low & mask[0], high & mask[1]], whole }
    }

    pub fn to_owned(self) -> KeyBytes<Box<[u8]>> {
        KeyBytes { head: self.head, whole: self.whole.into() }
    }

    #[inline(always)]
    fn equals(&self, known: &KeyBytes<Box<[u8]>>) -> bool {
        let same = |a: [u64; 2], b: [u64; 2]| a[0] == b[0] && a[1] == b[1];
        same(self.head, known.head)
            && self.whole.len() == known.whole.len()
            && (self.whole.len() <= 16 || self.whole.last_chunk::<16>() == known.whole.last_chunk())
            && (self.whole.len() <= SHORT_KEY || *self.whole == *known.whole)
    }
}

/// The keys of one of a record's two maps.
pub(super) struct KeyIndex {
    /// Slot numbers. A power of two long, and so empty that the first probe nearly always decides.
    buckets: Vec<u32>,
    len: usize,
    /// Random, so that no file can be made to collide.
    seeds: [u64; 2],
}

const EMPTY: u32 = u32::MAX;

impl Default for KeyIndex {
    fn default() -> Self {
        let random = foldhash::quality::RandomState::default();
        Self { buckets: vec![EMPTY; 64], len: 0, seeds: [random.hash_one(0), random.hash_one(1)] }
    }
}

impl KeyIndex {
    #[inline(always)]
    fn home(&self, key: &KeyBytes<&[u8]>) -> usize {
        let mix = |hash: u64, [low, high]: [u64; 2]| {
            let product = u128::from(low ^ self.seeds[0] ^ hash) * u128::from(high ^ self.seeds[1]);
            (product >> 64) as u64 ^ product as u64
        };
        let mut hash = mix(0, key.head);
        if key.whole.len() > 16 {
            let middle = key.whole[16..key.whole.len() - 1].as_chunks().0;
            hash = middle
                .iter()
                .map(words)
                .fold(mix(hash, words(part(key.whole, key.whole.len() - 16))), mix);
        }
        hash as usize
    }

    #[inline(always)]
    pub fn find(&self, key: &KeyBytes<&[u8]>, slots: &[Slot]) -> Option<usize> {
        let mut at = self.home(key);
        loop {
            let index = *self.buckets.get(at & self.buckets.len().wrapping_sub(1))? as usize;
            if key.equals(&slots.get(index)?.key_bytes) {
                return Some(index);
            }
            std::hint::cold_path();
            at += 1;
        }
    }

    /// Takes note of the last of `slots`.
    pub fn add_last(&mut self, slots: &[Slot]) {
        self.len += 1;
        let needed = (self.len * 64).min(4096).max(self.len * 16).next_power_of_two();
        if needed > self.buckets.len() {
            let old = std::mem::replace(&mut self.buckets, vec![EMPTY; needed]);
            old.into_iter()
                .filter(|&index| index != EMPTY)
                .for_each(|index| self.place(index, slots));
        }
        self.place(slots.len() as u32 - 1, slots);
    }

    fn place(&mut self, index: u32, slots: &[Slot]) {
        let mask = self.buckets.len() - 1;
        let mut at = self.home(&KeyBytes::new(&slots[index as usize].key_bytes.whole));
        while self.buckets[at & mask] != EMPTY {
            at += 1;
        }
        self.buckets[at & mask] = index;
    }
}
