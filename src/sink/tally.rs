//! How often each value occurs, in bounded memory.

use std::borrow::Borrow;
use std::hash::Hash;

use fastrand::Rng;
use indexmap::IndexMap;

type Counts<K> = IndexMap<K, u64, foldhash::fast::RandomState>;

/// Counts exactly up to `capacity` distinct values, and beyond that from a uniform sample of so many.
pub(super) struct Tally<K> {
    capacity: usize,
    pub seen: u64,
    /// In order of appearance. `None` once there are too many.
    exact: Option<Counts<K>>,
    /// A reservoir, kept by Li's Algorithm L, which draws how many values to pass over.
    sample: Vec<K>,
    next_sampled: u64,
    threshold: f64,
    random: Rng,
}

fn count<K: Hash + Eq + Borrow<Q>, Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(
    counts: &mut Counts<K>,
    value: &Q,
) {
    match counts.get_mut(value) {
        Some(count) => *count += 1,
        None => drop(counts.insert(value.to_owned(), 1)),
    }
}

impl<K: Hash + Eq + Clone> Tally<K> {
    pub fn new(capacity: usize, seed: u64) -> Self {
        let (exact, random) = (Some(Counts::default()), Rng::with_seed(seed));
        Self {
            capacity,
            seen: 0,
            exact,
            sample: Vec::new(),
            next_sampled: 0,
            threshold: 1.0,
            random,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.exact.is_some()
    }

    #[inline]
    pub fn add<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&mut self, value: &Q)
    where
        K: Borrow<Q>,
    {
        if let Some(counts) = &mut self.exact {
            count(counts, value);
            self.exact.take_if(|counts| counts.len() > self.capacity);
        }
        if self.seen == self.next_sampled {
            self.keep(value.to_owned());
        }
        self.seen += 1;
    }

    #[cold]
    fn keep(&mut self, value: K) {
        match self.sample.len() < self.capacity {
            true => self.sample.push(value),
            false => self.sample[self.random.usize(..self.capacity)] = value,
        }
        self.next_sampled += 1;
        if self.sample.len() == self.capacity {
            let mut log_of_uniform = || (1.0 - self.random.f64()).ln();
            self.threshold *= (log_of_uniform() / self.capacity as f64).exp();
            let passed = log_of_uniform() / (-self.threshold).ln_1p();
            self.next_sampled = self.next_sampled.saturating_add(passed as u64);
        }
    }

    /// The distinct values and their counts, which from a sample are estimates.
    pub fn counts(&self) -> Vec<(K, f64)> {
        let (counts, scale) = match &self.exact {
            Some(exact) => (exact.clone(), 1.0),
            None => {
                let mut counts = Counts::default();
                self.sample.iter().for_each(|value| count::<K, K>(&mut counts, value));
                (counts, self.seen as f64 / self.sample.len() as f64)
            }
        };
        counts.into_iter().map(|(value, count)| (value, count as f64 * scale)).collect()
    }

    /// The commonest values that occur more than once.
    pub fn common(&self, most: usize) -> Vec<(K, u64)> {
        // A value that a sample holds only a few times may well be unique.
        let least =
            if self.is_exact() { 1.0 } else { 3.5 * self.seen as f64 / self.capacity as f64 };
        let mut counts = self.counts();
        counts.retain(|(_, count)| *count > least);
        counts.sort_by(|a, b| b.1.total_cmp(&a.1));
        counts.into_iter().take(most).map(|(value, count)| (value, count.round() as u64)).collect()
    }
}
