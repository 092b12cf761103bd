//! The hot loops on their own: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use prost::Message;
use tfarrow::container::tfrecord::checksum;
use tfarrow::ops::OpOptions;
use tfarrow::ops::parse::{Parser, infer};
use tfarrow::wire::example::{Feature, FeatureEntry, Features, Int64List, SequenceExample, Values};
use tfarrow::wire::varint;
use tfarrow::{Inference, SimdLevel};

fn scrambled(index: u64) -> u64 {
    (index + 1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(23)
        .wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn checksums(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("checksum");
    let bytes = vec![7; 100_001];
    for size in [8, 60, 700, 100_000] {
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(format!("ours/{size}"), |bencher| {
            bencher.iter(|| checksum::masked(black_box(&bytes[1..=size])))
        });
        group.bench_function(format!("crc-fast/{size}"), |bencher| {
            bencher.iter(|| crc_fast::crc32_iscsi(black_box(&bytes[1..=size])))
        });
    }
}

fn varints(criterion: &mut Criterion) {
    const COUNT: usize = 50_000;
    let mut group = criterion.benchmark_group("varints");
    group.throughput(Throughput::Elements(COUNT as u64));
    for bits in [1, 15, 64] {
        let message = Int64List {
            value: (0..COUNT as u64)
                .map(|index| (scrambled(index) >> (64 - bits)) as i64)
                .collect(),
        }
        .encode_to_vec();
        let (packed, mut out) = (&message[4..], vec![0; COUNT]);
        for (name, level) in SimdLevel::NAMED {
            let Some(simd) = level.detect() else { continue };
            group.bench_function(format!("{name}/{bits} bits"), |bencher| {
                bencher.iter(|| {
                    (varint::count_with(simd, packed), varint::decode_with(simd, packed, &mut out))
                })
            });
        }
        group.bench_function(format!("prost/{bits} bits"), |bencher| {
            bencher.iter(|| Int64List::decode(&message[..]))
        });
    }
}

fn scanner(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scanner");
    for (name, is_shuffled) in [("ordered keys", false), ("shuffled keys", true)] {
        let record = |row: u64| {
            let mut keys: Vec<u64> = (0..40).collect();
            keys.sort_by_key(|key| if is_shuffled { scrambled(row * 40 + key) } else { 0 });
            let value = |key| Feature {
                kind: Some(Values::Int64(Int64List {
                    value: vec![(scrambled(row + key) >> 44) as i64],
                })),
            };
            let feature = keys
                .into_iter()
                .map(|key| FeatureEntry {
                    key: format!("feature_{key}").into(),
                    value: Some(value(key)),
                })
                .collect();
            SequenceExample { context: Some(Features { feature }), feature_lists: None }
                .encode_to_vec()
        };
        let records: Vec<_> = (0..2000).map(record).collect();
        let records: Vec<_> = records.iter().map(Vec::as_slice).collect();
        let options = OpOptions { threads: Some(1), ..OpOptions::default() };
        let parser = Parser::new(infer(&records, &Inference::default(), &options).unwrap().into());
        group.throughput(Throughput::Elements(2000 * 40));
        group.bench_function(format!("ours/{name}"), |bencher| {
            bencher.iter(|| parser.parse(&records, &options))
        });
        group.bench_function(format!("prost/{name}"), |bencher| {
            bencher.iter(|| {
                records.iter().map(|record| SequenceExample::decode(*record)).collect::<Vec<_>>()
            })
        });
    }
}

criterion_group!(kernels, checksums, varints, scanner);
criterion_main!(kernels);
