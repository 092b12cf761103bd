//! The things that a scan can make of a run of records.

use std::sync::Arc;

use arrow_array::{LargeBinaryArray, RecordBatch};
use foldhash::{HashMap, HashMapExt};

use crate::assemble::{Plan, Room};
use crate::decode::Key;
use crate::decode::freeze::{Frozen, Layout, Part, freeze};
use crate::decode::scanner::{Scanner, Selection};
use crate::error::Faulty;
use crate::memory::Memory;
use crate::ops;
use crate::scan::Task;
use crate::spec::profile::{Seen, Sightings};
use crate::threads::Spares;

/// Scanners and output memory, each reused by one thread at a time.
pub(super) struct Benches {
    selection: Selection,
    uses_slabs: bool,
    spares: Spares<(Scanner, Memory)>,
}

impl Benches {
    pub fn new(selection: Selection, uses_slabs: bool) -> Self {
        Self { selection, uses_slabs, spares: Spares::default() }
    }

    fn scan<T>(
        &self,
        records: &[&[u8]],
        finish: impl FnOnce(Part, &Memory) -> Faulty<T>,
    ) -> Faulty<T> {
        let new = || {
            (
                Scanner::new(&self.selection),
                if self.uses_slabs { Memory::slabs() } else { Memory::Separate },
            )
        };
        let (mut scanner, memory) = self.spares.take().unwrap_or_else(new);
        let result = scanner
            .scan(records)
            .and_then(|()| finish(Part { scanner: &scanner, records }, &memory));
        self.spares.put((scanner, memory));
        result
    }
}

/// Only the framing is looked at.
pub(super) struct Ignore;

impl Task for Ignore {
    type Output = ();

    fn run(&self, _: &[&[u8]]) -> Faulty<()> {
        Ok(())
    }
}

pub(super) struct Payloads;

impl Task for Payloads {
    type Output = LargeBinaryArray;

    fn run(&self, records: &[&[u8]]) -> Faulty<LargeBinaryArray> {
        Ok(LargeBinaryArray::from_iter_values(records))
    }
}

pub(super) struct Decode {
    pub plan: Arc<Plan>,
    pub benches: Benches,
}

impl Task for Decode {
    type Output = RecordBatch;

    fn columns(&self) -> usize {
        self.plan.columns.len()
    }

    fn run(&self, records: &[&[u8]]) -> Faulty<RecordBatch> {
        let room = Room::new(self.plan.limits.max_value_bytes, records.len() > 1);
        // Even a null takes room, so short records and many columns can make a huge batch.
        if records.len() > 1 {
            room.allow(records.len(), self.plan.row_bytes)?;
        }
        self.benches.scan(records, |part, memory| {
            self.plan.batch(self.plan.build(&[part], memory, room)?, records.len())
        })
    }
}

/// Looks at the features without decoding their values.
pub(super) struct Survey(pub Benches);

impl Task for Survey {
    type Output = Sightings;

    fn run(&self, records: &[&[u8]]) -> Faulty<Sightings> {
        self.0.scan(records, |part, _| Ok(Sightings::of(part.scanner, records)))
    }
}

/// Rows of all columns together, for each byte of their records.
const MOST_ROWS_A_BYTE: usize = 4;

/// Surveys and decodes at once, each feature in the layout that suits these records alone.
pub(super) struct SurveyAndDecode {
    pub benches: Benches,
    pub expected_columns: usize,
}

impl Task for SurveyAndDecode {
    /// Features that would be nearly all nulls are left to a second pass. Inference may yet refuse
    /// so many columns, and should do so before they have filled the memory.
    type Output = (Sightings, Option<HashMap<Key, Frozen>>);

    fn columns(&self) -> usize {
        self.expected_columns
    }

    fn run(&self, records: &[&[u8]]) -> Faulty<Self::Output> {
        self.benches.scan(records, |part, memory| {
            let used: Vec<_> = part.scanner.used_slots().collect();
            let rows_of_all = records.len() * used.len();
            if rows_of_all > MOST_ROWS_A_BYTE * ops::weight(records).max(64 << 10) {
                return Ok((Sightings::of(part.scanner, records), None));
            }
            Room::new(usize::MAX, records.len() > 1).allow(rows_of_all, 4)?;
            let mut sightings = Sightings { records: records.len(), features: Vec::new() };
            let (parts, mut frozen) = ([part], HashMap::with_capacity(used.len()));
            for (index, slot) in used {
                let feature = freeze(&parts, index, Layout::Inferred, memory)?;
                sightings.features.push((slot.key.clone(), Seen::of(slot, feature.has_strings())));
                frozen.insert(slot.key.clone(), feature);
            }
            Ok((sightings, Some(frozen)))
        })
    }
}
