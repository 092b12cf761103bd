//! Checks that hold for any input. The property tests and the fuzz targets share them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use prost::Message;
use tfarrow::name_of;
use tfarrow::ops::OpOptions;
use tfarrow::ops::parse::{Parser, infer};
use tfarrow::wire::example::{self as messages, SequenceExample, Values};
use tfarrow::{
    DType, DecoderOptions, ExampleDecoder, Feature, Inference, Input, Mixed, Observer, OnError,
    ReadOptions, Reader, Skipped, Spec,
};

/// Floats are kept as bits, so that NaN equals itself.
#[derive(Clone, Debug, PartialEq)]
enum Cell {
    Null,
    Bytes(Vec<Vec<u8>>),
    Float(Vec<u32>),
    Int64(Vec<i64>),
    Steps(Vec<Cell>),
}

fn from_prost(feature: Option<&messages::Feature>) -> Cell {
    match feature.and_then(|feature| feature.kind.clone()) {
        None => Cell::Null,
        Some(Values::Bytes(list)) => Cell::Bytes(list.value),
        Some(Values::Float(list)) => {
            Cell::Float(list.value.into_iter().map(f32::to_bits).collect())
        }
        Some(Values::Int64(list)) => Cell::Int64(list.value),
    }
}

fn from_arrow(array: &dyn Array, row: usize) -> Cell {
    if array.is_null(row) {
        return Cell::Null;
    }
    if let Some(lists) = array.as_list_opt::<i32>() {
        let steps = lists.value(row);
        return Cell::Steps((0..steps.len()).map(|step| from_arrow(&steps, step)).collect());
    }
    let kinds = array
        .as_struct()
        .columns()
        .iter()
        .map(|kind| kind.is_valid(row).then(|| kind.as_list::<i32>().value(row)));
    match &kinds.collect::<Vec<_>>()[..] {
        [Some(list), None, None] => {
            Cell::Bytes(list.as_binary::<i32>().iter().flatten().map(Vec::from).collect())
        }
        [None, Some(list), None] => Cell::Float(
            list.as_primitive::<Float32Type>()
                .values()
                .iter()
                .map(|value| value.to_bits())
                .collect(),
        ),
        [None, None, Some(list)] => Cell::Int64(list.as_primitive::<Int64Type>().values().to_vec()),
        other => panic!("a feature must have exactly one kind: {other:?}"),
    }
}

/// By whether it is a feature list, and name. Collecting into a map lets the last duplicate win.
fn cells(message: &SequenceExample) -> BTreeMap<(bool, String), Cell> {
    let features = message
        .context
        .iter()
        .flat_map(|map| &map.feature)
        .map(|entry| ((false, name_of(&entry.key)), from_prost(entry.value.as_ref())));
    let lists = message.feature_lists.iter().flat_map(|map| &map.feature_list).map(|entry| {
        let steps =
            entry.value.iter().flat_map(|list| &list.feature).map(|step| from_prost(Some(step)));
        ((true, name_of(&entry.key)), Cell::Steps(steps.collect()))
    });
    features.chain(lists).collect()
}

/// A plan that takes any kind under each of these keys, which are in the order of its columns.
pub fn plan_for(keys: &BTreeSet<(bool, String)>) -> Arc<ExampleDecoder> {
    let mut spec = Spec::default();
    for (is_list, name) in keys {
        let map = if *is_list { &mut spec.sequence_features } else { &mut spec.features };
        map.insert(
            name.clone(),
            Feature::Mixed { dtypes: vec![DType::String, DType::Float32, DType::Int64] },
        );
    }
    Arc::new(
        ExampleDecoder::new(
            &spec.into(),
            &DecoderOptions { skips_unknown_fields: true, ..Default::default() },
        )
        .unwrap(),
    )
}

/// We read what prost reads, with the same values, and refuse what it refuses.
pub fn assert_equals_prost(records: &[&[u8]]) {
    let options = OpOptions { threads: Some(1), ..OpOptions::default() };
    let inferred =
        infer(records, &Inference { mixed: Mixed::Struct, ..Inference::default() }, &options);
    let Ok(messages) = records
        .iter()
        .map(|record| SequenceExample::decode(*record))
        .collect::<Result<Vec<_>, _>>()
    else {
        return assert!(inferred.is_err(), "we accept a record that prost refuses");
    };
    let expected: Vec<_> = messages.iter().map(cells).collect();
    let keys = expected.iter().flat_map(|record| record.keys().cloned()).collect();
    let batch: RecordBatch = Parser::new(plan_for(&keys)).parse(records, &options).unwrap();
    for (key, column) in keys.iter().zip(batch.columns()) {
        column.to_data().validate_full().unwrap();
        for (row, record) in expected.iter().enumerate() {
            assert_eq!(
                &from_arrow(column, row),
                record.get(key).unwrap_or(&Cell::Null),
                "{key:?} in row {row}"
            );
        }
    }
    if let Ok(plan) = inferred {
        assert_eq!(
            Parser::new(plan.into()).parse(records, &options).unwrap().num_columns(),
            keys.len()
        );
    }
}

#[derive(Default)]
struct Skips(Mutex<Vec<Skipped>>);

impl Observer for Skips {
    fn skipped(&self, skipped: Vec<Skipped>) -> tfarrow::Result<()> {
        self.0.lock().unwrap().extend(skipped);
        Ok(())
    }
}

/// The payloads read, and the record number and offset of each problem.
pub type Outcome = (Vec<Vec<u8>>, Vec<(Option<u64>, Option<u64>)>);

pub fn read_payloads(
    file: &[u8],
    on_error: OnError,
    threads: usize,
    block_bytes: usize,
) -> Outcome {
    let skips = Arc::new(Skips::default());
    let options = ReadOptions {
        threads: Some(threads),
        block_bytes: Some(block_bytes),
        on_error,
        observer: Some(skips.clone()),
        ..ReadOptions::default()
    };
    let (mut payloads, mut problems) = (Vec::new(), Vec::new());
    for chunk in Reader::new(vec![Input::memory("file", file.to_vec())], options).records().unwrap()
    {
        match chunk {
            Ok(chunk) => payloads.extend(chunk.iter().flatten().map(Vec::from)),
            Err(tfarrow::Error::Data(error)) => {
                problems.push((error.place.record, error.place.offset))
            }
            Err(other) => panic!("damage must be a data error: {other}"),
        }
    }
    problems.extend(
        skips
            .0
            .lock()
            .unwrap()
            .iter()
            .map(|skip| (skip.error.place.record, skip.error.place.offset)),
    );
    (payloads, problems)
}

/// However a file is divided, it gives the same records and problems, and salvage starts as a
/// strict read does. Returns the strict outcome and the salvaged one.
pub fn assert_framing_is_consistent(
    file: &[u8],
    threads: usize,
    block_bytes: usize,
) -> [Outcome; 2] {
    let [strict, salvaged] = [OnError::Raise, OnError::Skip].map(|on_error| {
        let whole = read_payloads(file, on_error, 1, 1 << 20);
        assert_eq!(read_payloads(file, on_error, threads, block_bytes), whole);
        whole
    });
    assert!(salvaged.0.starts_with(&strict.0));
    assert_eq!(strict.1.first(), salvaged.1.first());
    [strict, salvaged]
}
