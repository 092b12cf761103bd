//! A conversion trusts a spec from the first records if all the others fit it.

use tfarrow::ops::OpOptions;
use tfarrow::ops::parse::{Parser, infer};
use tfarrow::spec::{METADATA_KEY, Spec};
use tfarrow::{Basis, DecoderOptions, ExampleDecoder, Inference, Mixed, SettledSpec};

use crate::common::plain_field;

/// Every way that inference tells apart in which a record can have the key `k`.
fn records() -> Vec<Vec<u8>> {
    let list = |kind, chunks: &[&[u8]]| {
        plain_field(
            kind,
            &chunks.iter().flat_map(|chunk| plain_field(1, chunk)).collect::<Vec<_>>(),
        )
    };
    let features = [
        Vec::new(),
        list(3, &[]),
        list(3, &[&[1]]),
        list(3, &[&[1, 2]]),
        list(2, &[&[0; 4]]),
        list(1, &[b"a"]),
        list(1, &[b"\0"]),
        list(1, &[b"\xff"]),
        list(1, &[b"a", b"b"]),
        list(1, &[b"a", b"\0"]),
    ];
    let record = |map, value: &[u8]| {
        plain_field(map, &plain_field(1, &[plain_field(1, b"k"), plain_field(2, value)].concat()))
    };
    let both_ways =
        features.iter().flat_map(|each| [record(1, each), record(2, &plain_field(1, each))]);
    both_ways.chain([Vec::new(), record(2, &[])]).collect()
}

fn spec_of(records: &[&[u8]]) -> Spec {
    let inference = Inference { mixed: Mixed::Struct, ..Inference::default() };
    let plan = infer(records, &inference, &OpOptions::default()).unwrap();
    Spec::from_json(&plan.schema().metadata()[METADATA_KEY]).unwrap()
}

#[test]
fn a_record_fits_a_guess_exactly_if_it_leaves_the_spec_as_it_is() {
    let records = records();
    let options = DecoderOptions::default();
    for (index, first) in records.iter().enumerate() {
        for second in &records[index..] {
            let guess = spec_of(&[first, second]);
            let guessed = SettledSpec { basis: Basis::Guessed, ..guess.clone().into() };
            let parser = Parser::new(ExampleDecoder::new(&guessed, &options).unwrap().into());
            for later in &records {
                assert_eq!(
                    parser.parse(&[later], &OpOptions::default()).is_ok(),
                    spec_of(&[first, second, later]) == guess,
                    "{later:?} after {first:?} and {second:?}"
                );
            }
        }
    }
}
