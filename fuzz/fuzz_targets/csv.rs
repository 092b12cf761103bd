//! Any record gives one value for each column or an error, and any quoted field comes back as it was.
#![no_main]

use tfarrow::DType;
use tfarrow::ops::OpOptions;
use tfarrow::ops::csv::{Column, Dialect, decode_csv};

libfuzzer_sys::fuzz_target!(|input: (u8, bool, bool, &[u8])| {
    let (types, use_quotes, selects, record) = input;
    let dtypes = [DType::Int64, DType::Float32, DType::Float64, DType::String];
    let column = |dtype: DType| Column { dtype, default: Some(vec![0; dtype.size().unwrap_or(0)]) };
    let columns = [0, 2].map(|shift| column(dtypes[usize::from(types >> shift & 3)]));
    let dialect = Dialect {
        delimiter: b',',
        use_quotes,
        na_value: Vec::new(),
        select: selects.then(|| vec![0, 2]),
    };
    if let Ok(decoded) = decode_csv(&[record], &columns, &dialect, &OpOptions::default()) {
        assert!(decoded.iter().all(|column| column.len() == 1));
    }
    let quoted = [
        &b"\""[..],
        &record.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]),
        b"\"",
    ]
    .concat();
    let dialect = Dialect { use_quotes: true, select: None, ..dialect };
    assert_eq!(
        &*decode_csv(&[&quoted], &[column(DType::String)], &dialect, &OpOptions::default())
            .unwrap()[0]
            .bytes,
        record
    );
});
