//! Finds the slot of a key. This runs for every feature of every record, so it avoids what a
//! general map costs here: branching on the key's length, and a call to compare it.

use std::hash::BuildHasher;

use super::cells::Slot;
use super::key_bytes::{KeyBytes, words};
use super::record::part;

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
