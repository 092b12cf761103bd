//! Serializes map entries a column at a time.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{Array, BinaryArray};
use arrow_schema::DataType;

use super::lower::Leaf;
use crate::common::arrays::Lists;
use crate::common::error::{ErrorKind, Fault, FaultResult};
use crate::common::names;
use crate::wire::protobuf::{
    FIELD_1, FIELD_2, field_size, varint_size, write_header, write_varint,
};

/// The entries of one of a record's two maps, for a batch of records.
#[derive(Default)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    /// Each entry's row and size.
    spans: Vec<(u32, u32)>,
}

/// One kind's lists, ready to be written as `Feature` messages.
struct Source<'a> {
    lists: &'a Lists,
    values: Values<'a>,
}

enum Values<'a> {
    Bytes(&'a BinaryArray),
    Float(&'a [f32]),
    Int64(&'a [i64]),
}

/// A `Feature` whose size has been worked out.
struct Measured<'a> {
    values: &'a Values<'a>,
    range: Range<usize>,
    /// Of the packed numbers, or of all the bytes fields.
    payload: usize,
}

impl<'a> Source<'a> {
    fn new(lists: &'a Lists) -> Self {
        let values = match lists.values.data_type() {
            DataType::Binary => Values::Bytes(lists.values.as_binary()),
            DataType::Float32 => Values::Float(lists.values.as_primitive::<Float32Type>().values()),
            _ => Values::Int64(lists.values.as_primitive::<Int64Type>().values()),
        };
        Self { lists, values }
    }

    #[inline]
    fn measure(&'a self, row: usize) -> Measured<'a> {
        let range = self.lists.range(row);
        let payload = match self.values {
            Values::Bytes(values) => {
                range.clone().map(|at| field_size(values.value_length(at) as usize)).sum()
            }
            Values::Float(_) => range.len() * 4,
            Values::Int64(values) => {
                values[range.clone()].iter().map(|&value| varint_size(value as u64)).sum()
            }
        };
        Measured { values: &self.values, range, payload }
    }
}

impl Measured<'_> {
    #[inline]
    fn list_size(&self) -> usize {
        if self.payload == 0 || matches!(self.values, Values::Bytes(_)) {
            self.payload
        } else {
            field_size(self.payload)
        }
    }

    #[inline]
    fn size(&self) -> usize {
        field_size(self.list_size())
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        let tag = match self.values {
            Values::Bytes(_) => 0x0a,
            Values::Float(_) => 0x12,
            Values::Int64(_) => 0x1a,
        };
        write_header(tag, self.list_size(), out);
        if self.list_size() > self.payload {
            write_header(FIELD_1, self.payload, out);
        }
        match *self.values {
            Values::Bytes(values) => self.range.map(|at| values.value(at)).for_each(|value| {
                write_header(FIELD_1, value.len(), out);
                out.extend_from_slice(value);
            }),
            Values::Float(values) => {
                out.extend_from_slice(bytemuck::cast_slice(&values[self.range]))
            }
            Values::Int64(values) => {
                values[self.range].iter().for_each(|&value| write_varint(value as u64, out))
            }
        }
    }
}

impl Entries {
    /// Several columns may write one key, as when they share a partition, if they agree.
    pub fn add(&mut self, same_key: &[Leaf]) -> FaultResult<()> {
        let (size, count) = (self.bytes.len(), self.spans.len());
        self.add_leaf(&same_key[0]);
        for leaf in &same_key[1..] {
            let mut other = Self::default();
            other.add_leaf(leaf);
            if other.spans != self.spans[count..] || other.bytes != self.bytes[size..] {
                let ours = Self {
                    bytes: self.bytes[size..].to_vec(),
                    spans: self.spans[count..].to_vec(),
                };
                let differing =
                    ours.iter().zip(other.iter()).find(|(a, b)| a != b).map(|(a, b)| a.0.min(b.0));
                return Err(Fault::at(
                    ErrorKind::Value,
                    differing.unwrap_or(0),
                    "two columns would write different values under this key; rename one",
                )
                .of(&leaf.key.name));
            }
        }
        Ok(())
    }

    fn add_leaf(&mut self, leaf: &Leaf) {
        let key = names::key_of(&leaf.key.name);
        let mut key_field = Vec::new();
        write_header(FIELD_1, key.len(), &mut key_field);
        key_field.extend_from_slice(&key);
        let sources: Vec<_> = leaf.kinds.iter().map(Source::new).collect();
        let feature = |row| {
            sources
                .iter()
                .find(|source| source.lists.is_present(row))
                .map(|source| source.measure(row))
        };
        let mut steps = Vec::new();
        let mut add = |row: usize| {
            let start = self.bytes.len();
            let mut open = |size| {
                write_header(FIELD_1, key_field.len() + field_size(size), &mut self.bytes);
                self.bytes.extend_from_slice(&key_field);
                write_header(FIELD_2, size, &mut self.bytes);
            };
            if let Some(lists) = &leaf.steps {
                steps.extend(lists.range(row).map(feature));
                let size = |step: &Option<Measured>| step.as_ref().map_or(0, Measured::size);
                open(steps.iter().map(|step| field_size(size(step))).sum());
                for step in steps.drain(..) {
                    write_header(FIELD_1, size(&step), &mut self.bytes);
                    step.into_iter().for_each(|step| step.write(&mut self.bytes));
                }
            } else if let Some(feature) = feature(row) {
                open(feature.size());
                feature.write(&mut self.bytes);
            } else {
                return;
            }
            self.spans
                .push((row as u32, u32::try_from(self.bytes.len() - start).unwrap_or(u32::MAX)));
        };
        match (&leaf.steps, &leaf.kinds[..]) {
            (Some(outer), _) | (None, [outer]) => match &outer.nulls {
                Some(nulls) => nulls.valid_indices().for_each(add),
                None => (0..outer.len()).for_each(add),
            },
            (None, kinds) => (0..kinds.first().map_or(0, Lists::len)).for_each(&mut add),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut rest = &self.bytes[..];
        self.spans
            .iter()
            .map_while(move |&(row, size)| Some((row as usize, rest.split_off(..size as usize)?)))
    }

    /// The size of each record's map.
    pub fn sizes(&self, rows: usize) -> Vec<usize> {
        let mut sizes = vec![0; rows];
        self.spans.iter().for_each(|&(row, size)| sizes[row as usize] += size as usize);
        sizes
    }

    /// Copies each entry to its record's cursor.
    pub fn scatter(&self, cursors: &mut [usize], out: &mut [u8]) {
        for (row, entry) in self.iter() {
            out[cursors[row]..][..entry.len()].copy_from_slice(entry);
            cursors[row] += entry.len();
        }
    }
}
