//! Finds the slot of a key. This runs for every feature of every record, so it avoids what a
//! general map costs here: branching on the key's length, and a call to compare it.

use std::hash::BuildHasher;

/// A key in the form that is compared: its first and its last eight bytes, which up to a length of
/// 16 are all of it.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    ends: [u64; 2],
    key: &'a [u8],
}

impl<'a> Probe<'a> {
    /// The key is the first `length` bytes of `window`; bytes after it allow a whole word to be loaded.
    #[inline(always)]
    pub fn new(window: &'a [u8], length: usize) -> Self {
        let key = &window[..length];
        let ends = match window
            .get(..length.max(8))
            .and_then(|words| words.first_chunk().zip(words.last_chunk()))
        {
            Some((first, last)) => {
                let mask = u64::MAX.unbounded_shr(64 - 8 * length.min(8) as u32);
                [u64::from_le_bytes(*first) & mask, u64::from_le_bytes(*last) & mask]
            }
            None => [key.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)); 2],
        };
        Self { ends, key }
    }
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    ends: [u64; 2],
    length: u32,
    /// One more than the slot; zero marks an empty bucket.
    slot: u32,
    /// Where the whole key is in `spellings`.
    spelling: usize,
}

pub(super) struct KeyTable {
    /// A power of two long and at most a quarter full, so that the first probe nearly always decides.
    buckets: Vec<Bucket>,
    len: usize,
    spellings: Vec<u8>,
    /// Random, so that no file can be made to collide.
    seeds: [u64; 2],
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    (product >> 64) as u64 ^ product as u64
}

impl Default for KeyTable {
    fn default() -> Self {
        let random = foldhash::quality::RandomState::default();
        Self {
            buckets: vec![Bucket::default(); 8],
            len: 0,
            spellings: Vec::new(),
            seeds: [random.hash_one(0), random.hash_one(1)],
        }
    }
}

impl KeyTable {
    #[inline(always)]
    fn home(&self, probe: &Probe) -> usize {
        let mut hash = mix(probe.ends[0] ^ self.seeds[0], probe.ends[1] ^ self.seeds[1]);
        if probe.key.len() > 16 {
            for word in probe.key[8..probe.key.len() - 1].as_chunks().0 {
                hash = mix(hash ^ u64::from_le_bytes(*word), self.seeds[1]);
            }
        }
        (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
    }

    #[inline(always)]
    pub fn find(&self, probe: &Probe) -> Option<usize> {
        let mut index = self.home(probe);
        loop {
            let bucket = &self.buckets[index & (self.buckets.len() - 1)];
            let slot = bucket.slot.checked_sub(1)?;
            let differs = (bucket.ends[0] ^ probe.ends[0])
                | (bucket.ends[1] ^ probe.ends[1])
                | (u64::from(bucket.length) ^ probe.key.len() as u64);
            if differs == 0 && (probe.key.len() <= 16 || self.spelling(bucket) == probe.key) {
                return Some(slot as usize);
            }
            index += 1;
        }
    }

    fn spelling(&self, bucket: &Bucket) -> &[u8] {
        &self.spellings[bucket.spelling..][..bucket.length as usize]
    }

    pub fn insert(&mut self, key: &[u8], slot: usize) {
        self.len += 1;
        // A small table can afford to be emptier still.
        let needed = (self.len * 16).min(4096).max(self.len * 4).next_power_of_two();
        if needed > self.buckets.len() {
            let old = std::mem::replace(&mut self.buckets, vec![Bucket::default(); needed]);
            old.into_iter().filter(|bucket| bucket.slot > 0).for_each(|bucket| self.place(bucket));
        }
        let spelling = self.spellings.len();
        self.spellings.extend_from_slice(key);
        self.place(Bucket {
            ends: Probe::new(key, key.len()).ends,
            length: key.len() as u32,
            slot: slot as u32 + 1,
            spelling,
        });
    }

    fn place(&mut self, bucket: Bucket) {
        let mask = self.buckets.len() - 1;
        let mut index = self.home(&Probe { ends: bucket.ends, key: self.spelling(&bucket) });
        while self.buckets[index & mask].slot > 0 {
            index += 1;
        }
        self.buckets[index & mask] = bucket;
    }
}
