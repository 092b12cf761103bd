//! Parquet's repetition and definition levels, made as runs. parquet-rs makes them value by value,
//! at 12 bytes each for a whole row at once.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use parquet::schema::types::ColumnDescriptor;

/// The most values in one bit-packed run, as other writers have it.
pub(super) const PACKED_RUN: usize = 504;

/// The values of one Parquet column, and the way to them from the rows.
pub(super) struct Leaf {
    pub values: ArrayRef,
    /// Outermost first. The last is that of the values.
    layers: Vec<Layer>,
}

#[derive(Clone)]
struct Layer {
    is_optional: bool,
    nulls: Option<NullBuffer>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Lists(OffsetBuffer<i32>),
    FixedLists(usize),
    Structs,
    Values,
}

/// In the order of the file's columns.
pub(super) fn leaves(field: &Field, array: &ArrayRef) -> Vec<Leaf> {
    let (kind, mut found) = match array.data_type() {
        DataType::List(item) => {
            let lists = array.as_list::<i32>();
            (Kind::Lists(lists.offsets().clone()), leaves(item, lists.values()))
        }
        DataType::FixedSizeList(item, size) => {
            (Kind::FixedLists(*size as usize), leaves(item, array.as_fixed_size_list().values()))
        }
        DataType::Struct(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            (Kind::Structs, children.flat_map(|(field, child)| leaves(field, child)).collect())
        }
        _ => (Kind::Values, vec![Leaf { values: array.clone(), layers: Vec::new() }]),
    };
    let is_optional = field.is_nullable();
    let nulls = array.nulls().filter(|nulls| is_optional && nulls.null_count() > 0).cloned();
    let layer = Layer { is_optional, nulls, kind };
    found.iter_mut().for_each(|leaf| leaf.layers.insert(0, layer.clone()));
    found
}

/// The levels of the rows of one page.
pub(super) struct Levels {
    repetition: Runs,
    definition: Runs,
    /// One for each value, null and empty list.
    pub count: usize,
}

impl Levels {
    /// The column's levels must fit in a byte.
    pub fn new(column: &ColumnDescriptor) -> Self {
        Self {
            repetition: Runs::new(column.max_rep_level() as u8),
            definition: Runs::new(column.max_def_level() as u8),
            count: 0,
        }
    }

    /// Gives `take` the ranges of the leaf's values that the rows hold.
    pub fn add_rows(
        &mut self,
        leaf: &Leaf,
        rows: Range<usize>,
        take: &mut impl FnMut(Range<usize>),
    ) {
        self.add(&leaf.layers, rows, 0, [0, 0], take);
    }

    /// `items` are in the first of `layers`. The first item repeats at `first`, and the rest at `later`.
    fn add(
        &mut self,
        layers: &[Layer],
        items: Range<usize>,
        defined: u8,
        [mut first, later]: [u8; 2],
        take: &mut impl FnMut(Range<usize>),
    ) {
        let Some(nulls) = &layers[0].nulls else {
            return self.add_present(layers, items, defined, [first, later], take);
        };
        let mut done = items.start;
        let nulls = nulls.inner().slice(items.start, items.len());
        for (start, end) in nulls.set_slices() {
            let present = items.start + start..items.start + end;
            if done < present.start {
                self.push(defined, [first, later], present.start - done);
                first = later;
            }
            done = present.end;
            self.add_present(layers, present, defined, [first, later], take);
            first = later;
        }
        if done < items.end {
            self.push(defined, [first, later], items.end - done);
        }
    }

    fn add_present(
        &mut self,
        layers: &[Layer],
        items: Range<usize>,
        defined: u8,
        [mut first, later]: [u8; 2],
        take: &mut impl FnMut(Range<usize>),
    ) {
        let (layer, inner) = (&layers[0], &layers[1..]);
        let defined = defined + u8::from(layer.is_optional);
        let holds_values = matches!(inner, [Layer { kind: Kind::Values, nulls: None, .. }]);
        let mut add_list = |list: Range<usize>| {
            if list.is_empty() {
                self.push(defined, [first, later], 1);
            } else if holds_values {
                // What the next branch would do, without two calls for each short list.
                let defined = defined + 1 + u8::from(inner[0].is_optional);
                self.push(defined, [first, later + 1], list.len());
                take(list);
            } else {
                self.add(inner, list, defined + 1, [first, later + 1], take);
            }
            first = later;
        };
        match &layer.kind {
            Kind::Lists(offsets) => offsets[items.start..=items.end]
                .windows(2)
                .for_each(|ends| add_list(ends[0] as usize..ends[1] as usize)),
            Kind::FixedLists(size) => {
                items.for_each(|item| add_list(item * size..(item + 1) * size))
            }
            Kind::Structs => self.add(inner, items, defined, [first, later], take),
            Kind::Values => {
                self.push(defined, [first, later], items.len());
                take(items);
            }
        }
    }

    #[inline]
    fn push(&mut self, defined: u8, [first, later]: [u8; 2], count: usize) {
        self.definition.push(defined, count);
        self.repetition.push(first, 1);
        if count > 1 {
            self.repetition.push(later, count - 1);
        }
        self.count += count;
    }

    /// As a data page of version 1 starts.
    pub fn finish(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for runs in [self.repetition, self.definition].into_iter().filter(|runs| runs.bits > 0) {
            let encoded = runs.finish();
            bytes.extend((encoded.len() as u32).to_le_bytes());
            bytes.extend(encoded);
        }
        bytes
    }
}

/// Parquet's hybrid of run lengths and bit packing.
#[derive(Default)]
struct Runs {
    bits: usize,
    encoded: Vec<u8>,
    /// Levels of runs too short to be counted, not yet packed.
    loose: Vec<u8>,
    level: u8,
    count: usize,
}

impl Runs {
    /// Shorter runs take less room packed.
    const LONG: usize = 24;

    fn new(max_level: u8) -> Self {
        Self { bits: (u8::BITS - max_level.leading_zeros()) as usize, ..Self::default() }
    }

    #[inline]
    fn push(&mut self, level: u8, count: usize) {
        if level != self.level {
            self.end_run();
            (self.level, self.count) = (level, 0);
        }
        self.count += count;
    }

    fn end_run(&mut self) {
        // Levels are packed in eights, so a long run lends what the last eight lacks.
        let length = self.loose.len();
        let is_long = self.count >= Self::LONG;
        let lent = if is_long { length.next_multiple_of(8) - length } else { self.count };
        // A copy of fixed size is faster than a fill of the right size.
        self.loose.extend([self.level; Self::LONG]);
        self.loose.truncate(length + lent);
        if is_long || self.loose.len() >= PACKED_RUN {
            self.pack();
        }
        if is_long {
            push_varint(&mut self.encoded, (self.count - lent) << 1);
            self.encoded.push(self.level);
        }
    }

    /// Packs the whole eights of the loose levels.
    fn pack(&mut self) {
        let whole = self.loose.len() / 8 * 8;
        for run in self.loose[..whole].chunks(PACKED_RUN) {
            push_varint(&mut self.encoded, (run.len() / 8) << 1 | 1);
            for eight in run.as_chunks::<8>().0 {
                let packed =
                    eight.iter().rfold(0, |all, &level| all << self.bits | u64::from(level));
                let length = self.encoded.len() + self.bits;
                self.encoded.extend(packed.to_le_bytes());
                self.encoded.truncate(length);
            }
        }
        self.loose.drain(..whole);
    }

    fn finish(mut self) -> Vec<u8> {
        self.end_run();
        self.loose.resize(self.loose.len().next_multiple_of(8), 0);
        self.pack();
        self.encoded
    }
}

pub(super) fn push_varint(bytes: &mut Vec<u8>, value: usize) {
    crate::wire::protobuf::write_varint(value as u64, bytes);
}
