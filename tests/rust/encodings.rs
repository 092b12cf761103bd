//! Random Examples in every encoding that protobuf allows, held equal to prost's reading of them.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_select::concat::concat_batches;
use proptest::collection::vec;
use proptest::prelude::*;
use tfarrow::container::tfrecord;
use tfarrow::ops::OpOptions;
use tfarrow::ops::parse::{Parser, infer};
use tfarrow::sink::files::{self, Format, Output, WriteOptions};
use tfarrow::{Decoder, Inference, Input, Mixed, Payload, ReadOptions, ReadPlan, Reader};

use crate::common::oracle::assert_equals_prost;
use crate::common::{plain_field, seeded, varint};

type Wire = BoxedStrategy<Vec<u8>>;

/// How far to stray from what writers emit. Unknown fields are legal, but inference refuses them.
#[derive(Clone, Copy)]
struct Style {
    oddness: u32,
    has_unknown_fields: bool,
}

impl Style {
    fn either(self, usual: Wire, odd: Wire) -> Wire {
        if self.oddness == 0 {
            usual
        } else {
            prop_oneof![20 => usual, self.oddness => odd].boxed()
        }
    }

    fn field(self, number: u64, contents: Wire) -> Wire {
        let paddings = self.either(Just(vec![0, 0]).boxed(), vec(0..4u8, 2).boxed());
        (contents, paddings)
            .prop_map(move |(contents, padding)| {
                [
                    varint(number << 3 | 2, padding[0].into()),
                    varint(contents.len() as u64, padding[1].into()),
                    contents,
                ]
                .concat()
            })
            .boxed()
    }

    fn repeated(self, part: Wire, most: usize) -> Wire {
        let unknown = prop::sample::select(vec![
            vec![0x78, 5],
            vec![0x7a, 1, 9],
            vec![0x7b, 0x08, 1, 0x7c],
            vec![0x09, 0, 0, 0, 0, 0, 0, 0, 0],
        ]);
        let part = if self.has_unknown_fields { self.either(part, unknown.boxed()) } else { part };
        vec(part, 0..=most).prop_map(|parts| parts.concat()).boxed()
    }

    /// Usually exactly one, but protobuf allows none, or several to be merged.
    fn singular(self, part: Wire) -> Wire {
        self.either(part.clone(), self.repeated(part, 3))
    }

    fn numbers(self, number: Wire, unpacked_tag: u8) -> Wire {
        let lengths = prop_oneof![8 => 1..4usize, 1 => 0..120usize];
        let each = number.clone();
        let packed = self.field(
            1,
            lengths
                .prop_flat_map(move |length| vec(each.clone(), length))
                .prop_map(|numbers| numbers.concat())
                .boxed(),
        );
        let unpacked = number.prop_map(move |number| [vec![unpacked_tag], number].concat());
        self.either(packed.clone(), self.repeated(prop_oneof![packed, unpacked].boxed(), 4))
    }

    fn feature(self) -> Wire {
        let integer = (any::<i64>(), 0..64u32, prop_oneof![9 => Just(0), 1 => 0..10usize])
            .prop_map(|(value, shift, padding)| varint((value >> shift) as u64, padding));
        let bytes = prop_oneof![4 => "[a-é]{0,12}".prop_map(String::into_bytes), 2 => vec(any::<u8>(), 0..20), 1 => vec(32..127u8, 240..270)];
        let kind = prop_oneof![
            self.field(1, self.repeated(self.field(1, bytes.boxed()), 3)),
            self.field(2, self.numbers(vec(any::<u8>(), 4).boxed(), 0x0d)),
            self.field(3, self.numbers(integer.boxed(), 0x08)),
        ];
        prop_oneof![9 => self.singular(kind.boxed()), 1 => Just(Vec::new())].boxed()
    }

    fn map(self, value: Wire) -> Wire {
        let keys: [&[u8]; 9] = [
            b"a",
            b"b",
            b"",
            b"a\0",
            b"\xff",
            b"exactly_16_bytes",
            b"exactly_16_bytes+",
            b"a_long_key/that_differs/in_the/middle_only",
            b"a_long_key/that_differs/in_thE/middle_only",
        ];
        let key = self.field(1, prop::sample::select(keys.map(Vec::from).to_vec()).boxed());
        let key = if self.has_unknown_fields { self.singular(key) } else { key };
        let parts = (key, self.singular(self.field(2, value)));
        let entry = self.either(
            parts.clone().prop_map(|(key, value)| [key, value].concat()).boxed(),
            parts.prop_map(|(key, value)| [value, key].concat()).boxed(),
        );
        self.repeated(self.field(1, entry), 4)
    }

    fn record(self) -> Wire {
        let lists = self.field(2, self.map(self.repeated(self.field(1, self.feature()), 3)));
        let features = self.field(1, self.map(self.feature()));
        self.either(
            (features.clone(), prop::option::of(lists.clone()))
                .prop_map(|(features, lists)| [features, lists.unwrap_or_default()].concat())
                .boxed(),
            self.repeated(prop_oneof![features, lists].boxed(), 3),
        )
    }
}

fn records(has_unknown_fields: bool, most: usize) -> impl Strategy<Value = Vec<Vec<u8>>> {
    let styled = |oddness| vec(Style { oddness, has_unknown_fields }.record(), 0..most);
    prop_oneof![styled(0), styled(1), styled(8)]
}

fn slices(records: &[Vec<u8>]) -> Vec<&[u8]> {
    records.iter().map(Vec::as_slice).collect()
}

fn any_kinds() -> Inference {
    Inference { mixed: Mixed::Struct, ..Inference::default() }
}

fn parse(records: &[&[u8]], threads: usize) -> RecordBatch {
    let options = OpOptions { threads: Some(threads), ..OpOptions::default() };
    Parser::new(infer(records, &any_kinds(), &options).unwrap().into())
        .parse(records, &options)
        .unwrap()
}

fn file_of(records: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Vec::new();
    records.iter().for_each(|record| tfrecord::write_record(record, &mut file));
    file
}

#[derive(Clone, Default)]
struct Shared(Arc<std::sync::Mutex<Vec<u8>>>);

impl std::io::Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A record with one chunk of values under `key`, both as a feature and as two steps.
fn short_record(key: &[u8], kind: u64, chunk: &[u8]) -> Vec<u8> {
    let feature = plain_field(kind, &plain_field(1, chunk));
    let map = |value: &[u8]| plain_field(1, &[plain_field(1, key), plain_field(2, value)].concat());
    let steps = plain_field(1, &feature).repeat(2);
    [plain_field(1, &map(&feature)), plain_field(2, &map(&steps))].concat()
}

/// The inner loops take over only once a feature has been seen.
fn assert_equals_prost_when_warm(key: &[u8], kind: u64, record: &[u8]) {
    let usual = short_record(key, kind, &[1; 4]);
    assert_equals_prost(&[&usual, record, &usual]);
}

#[test]
fn short_chunks_equal_prost_wherever_their_varints_end() {
    for (kind, length) in (1..=3).flat_map(|kind| (0..=18).map(move |length| (kind, length))) {
        for (first, run, last) in (0..=length).flat_map(|first| {
            [(first, 1, 5), (first, 8, 2), (first, 9, 1), (first, 9, 2), (first, 10, 0)]
        }) {
            let byte = |at| if (first..first + run).contains(&at) { 0x81 } else { last };
            let chunk: Vec<u8> = (0..length).map(byte).collect();
            assert_equals_prost_when_warm(b"k", kind, &short_record(b"k", kind, &chunk));
        }
    }
}

#[test]
fn short_entries_equal_prost_with_any_one_byte_changed() {
    for (length, kind) in [0, 1, 8, 15, 16, 17, 31, 32, 33, 49].into_iter().zip((1..=3).cycle()) {
        let key = vec![b'k'; length];
        let record = short_record(&key, kind, &[1, 2, 3, 4]);
        for (at, flip) in
            (0..record.len()).flat_map(|at| [1, 4, 8, 0x20, 0x80].map(|flip| (at, flip)))
        {
            let mut changed = record.clone();
            changed[at] ^= flip;
            assert_equals_prost_when_warm(&key, kind, &changed);
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_legal_encoding_equals_prost(records in records(true, 6)) {
        assert_equals_prost(&slices(&records));
    }

    #[test]
    fn damaged_messages_equal_prost(mut records in records(true, 4), at: prop::sample::Index, byte: u8, is_cut: bool) {
        if let Some(record) = records.last_mut().filter(|record| !record.is_empty()) {
            let at = at.index(record.len());
            if is_cut { record.truncate(at) } else { record[at] = byte }
        }
        assert_equals_prost(&slices(&records));
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn results_are_equal_at_any_thread_count_and_block_size(records in records(false, 25), threads in 1..5usize, block_bytes in 1..2000usize, files in 1..4usize) {
        let expected = parse(&slices(&records), 1);
        let inputs = records.chunks(records.len().div_ceil(files).max(1)).map(|part| Input::memory("part", file_of(part)));
        let options = ReadOptions { threads: Some(threads), block_bytes: Some(block_bytes), ..ReadOptions::default() };
        let plan = ReadPlan::new(inputs.collect(), Payload::InferredExamples(any_kinds().into())).with_options(options);
        let in_one_pass: Vec<_> = plan.all_batches().unwrap().map(Result::unwrap).collect();
        let (schema, reader) = (plan.schema().unwrap(), plan.reader().unwrap());
        let streamed: Vec<_> = reader.batches(reader.infer(&any_kinds()).unwrap()).unwrap().map(Result::unwrap).collect();
        prop_assert_eq!(&concat_batches(&schema, &in_one_pass).unwrap(), &expected);
        prop_assert_eq!(&concat_batches(&schema, &streamed).unwrap(), &expected);
    }

    #[test]
    fn a_batch_is_the_same_when_threads_share_it(records in records(false, 8), threads in 2..5usize) {
        let copies = 500_000 / records.iter().map(|record| record.len() + 16).sum::<usize>().max(1);
        let many = slices(&records).repeat(copies);
        prop_assert!(parse(&many, threads) == parse(&many, 1));
    }

    #[test]
    fn what_is_written_reads_back(records in records(false, 12), compression in "none|gzip|zlib") {
        let (batch, file) = (parse(&slices(&records), 1), Shared::default());
        let options = WriteOptions { format: Format::TfRecord, compression: Some(compression), row_group_bytes: Some(200), ..WriteOptions::default() };
        files::write(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()), None, &options, || Ok(Output::new("file", file.clone()))).unwrap();
        let plan = infer(&slices(&records), &any_kinds(), &OpOptions::default()).unwrap();
        let reader = Reader::new(vec![Input::memory("file", file.0.lock().unwrap().clone())], ReadOptions::default());
        let read: Vec<_> = reader.batches(Decoder::Examples(plan.into())).unwrap().map(Result::unwrap).collect();
        prop_assert_eq!(concat_batches(&batch.schema(), &read).unwrap(), batch);
    }
}
