//! Framing under damage, however the file is divided among threads.

use proptest::collection::vec;
use proptest::prelude::*;
use tfarrow::container::tfrecord;
use tfarrow::{Input, ReadOptions, Reader};

use crate::common::oracle::assert_framing_is_consistent;
use crate::common::seeded;

fn framed(payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Vec::new();
    payloads.iter().for_each(|payload| tfrecord::write_record(payload, &mut file));
    file
}

fn plain_payloads() -> impl Strategy<Value = Vec<u8>> + Clone {
    prop_oneof![vec(any::<u8>(), 0..40), vec(Just(0), 0..40)]
}

/// Some hold frames of their own, which mislead a reader that starts in the middle.
fn payloads() -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(
        prop_oneof![plain_payloads(), vec(plain_payloads(), 1..4).prop_map(|inner| framed(&inner))],
        1..12,
    )
}

/// The record that holds a byte, and where that record starts.
fn owner(payloads: &[Vec<u8>], at: usize) -> (usize, usize) {
    let starts = (0..payloads.len()).map(|record| (record, framed(&payloads[..record]).len()));
    starts.take_while(|(_, start)| *start <= at).last().unwrap()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn intact_files_give_their_records(payloads in payloads(), threads in 1..4usize, block_bytes in 1..200usize) {
        for outcome in assert_framing_is_consistent(&framed(&payloads), threads, block_bytes) {
            prop_assert_eq!(outcome, (payloads.clone(), vec![]));
        }
    }

    #[test]
    fn a_changed_byte_costs_exactly_its_record(mut payloads in payloads(), at: prop::sample::Index, flip in 1..=255u8, threads in 1..4usize, block_bytes in 1..200usize) {
        let mut file = framed(&payloads);
        let at = at.index(file.len());
        file[at] ^= flip;
        let (record, start) = owner(&payloads, at);
        let place = vec![(Some(record as u64), Some(start as u64))];
        let [strict, salvaged] = assert_framing_is_consistent(&file, threads, block_bytes);
        prop_assert_eq!(strict, (payloads[..record].to_vec(), place.clone()));
        payloads.remove(record);
        prop_assert_eq!(salvaged, (payloads, place));
    }

    #[test]
    fn salvage_keeps_every_record_outside_a_gap(payloads in vec(vec(any::<u8>(), 8..40), 2..12), at: prop::sample::Index, lost in 1..60usize, noise in vec(any::<u8>(), 0..60), block_bytes in 1..200usize) {
        let mut file = framed(&payloads);
        let start = at.index(file.len());
        let end = file.len().min(start + lost);
        let (first, last) = (owner(&payloads, start).0, owner(&payloads, end - 1).0);
        file.splice(start..end, noise);
        let [_, (kept, _)] = assert_framing_is_consistent(&file, 2, block_bytes);
        prop_assert!(kept.starts_with(&payloads[..first]) && kept.ends_with(&payloads[last + 1..]));
        prop_assert!(kept.iter().all(|payload| payloads.contains(payload)));
    }

    #[test]
    fn cut_parts_hold_each_record_once(payloads in payloads(), mut fractions in vec(0.0..1.0f64, 0..5), block_bytes in 1..200usize) {
        let (input, options) = (Input::memory("file", framed(&payloads)), ReadOptions { block_bytes: Some(block_bytes), ..ReadOptions::default() });
        fractions.sort_by(f64::total_cmp);
        let spans = Reader::new(vec![input.clone()], options.clone()).cut(&[fractions]).unwrap().remove(0);
        let parts = spans.into_iter().filter(|span| span.start < span.end).map(|span| Input { spans: Some(vec![span]), ..input.clone() });
        let chunks: Vec<_> = Reader::new(parts.collect(), options).records().unwrap().map(Result::unwrap).collect();
        prop_assert_eq!(chunks.iter().flatten().flatten().collect::<Vec<_>>(), payloads);
    }
}

#[test]
fn a_source_that_ends_early_is_an_error_even_between_records() {
    let file = framed(&[b"one".to_vec(), b"two".to_vec()]);
    let shrunk = Input { size: file.len() as u64, ..Input::memory("shrunk", file[..19].to_vec()) };
    let error = Reader::new(vec![shrunk], ReadOptions::default()).count().unwrap_err();
    assert!(matches!(error, tfarrow::Error::Io { .. }), "{error}");
}
