//! From the arrays of each key to the columns that a spec asks for, a whole column at a time.

mod dense;
mod embedded;
mod flat;
mod key_data;
mod nested;
mod ragged;
mod sparse;

use arrow_array::ArrayRef;
use indexmap::IndexSet;

pub(crate) use self::flat::KeyUse;
use self::flat::{Fetch, FlatColumn};
use crate::common::error::FaultResult;
use crate::common::limits::SizeBudget;
use crate::spec::nesting::Stored;
use crate::spec::{Entry, Key};

/// One entry of a spec, ready to be built.
pub(crate) struct Column {
    pub entry: Entry,
    stored: Stored,
    /// One for each of [`Stored::flat`].
    parts: Vec<FlatColumn>,
}

impl Column {
    /// The entry must have been checked. Each key that is not yet in `slots` is added.
    pub fn new(entry: Entry, slots: &mut IndexSet<Key>) -> Self {
        let stored = Stored::of(&entry.feature, &entry.key.name);
        let parts = stored
            .flat()
            .into_iter()
            .map(|flat| FlatColumn::new(&flat.name, &flat.feature, entry.key.is_list, slots));
        Self { parts: parts.collect(), stored, entry }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &KeyUse> {
        self.parts.iter().flat_map(|part| &part.inputs)
    }

    pub fn build(&self, budget: SizeBudget, fetch: &impl Fetch) -> FaultResult<ArrayRef> {
        match self.entry.feature.is_nested() {
            true => nested::build(
                &self.stored,
                &mut self.parts.iter().map(|part| part.build(budget, fetch)),
                budget,
            ),
            false => self.parts[0].build(budget, fetch),
        }
        .map_err(|fault| fault.of(&self.entry.column))
    }
}
