//! Whatever is accepted must be a valid Example.
#![no_main]

use prost::Message;
use tfarrow::ops::OpOptions;
use tfarrow::ops::json::decode_json_example;
use tfarrow::wire::example::SequenceExample;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Wrapping the input lets it reach the value parsers without first finding the field names.
    let wrapped = ["int64List", "floatList", "bytesList"].map(|kind| {
        [
            br#"{"features":{"feature":{"a":{""#,
            kind.as_bytes(),
            br#"":{"value":["#,
            bytes,
            b"]}}}}}",
        ]
        .concat()
    });
    for json in wrapped.iter().map(Vec::as_slice).chain([bytes]) {
        if let Ok(parts) = decode_json_example(&[json], &OpOptions::default()) {
            SequenceExample::decode(&*parts[0].bytes).unwrap();
        }
    }
});
