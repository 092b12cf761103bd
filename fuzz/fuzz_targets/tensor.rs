//! Whatever parses must serialize and parse again to the same tensor.
#![no_main]

use tfarrow::wire::tensor_proto::{Content, parse_tensor, serialize_tensor};
use tfarrow::{DType::*, Limits};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let limits = Limits { max_value_bytes: 1 << 16, ..Limits::default() };
    for dtype in [
        Bool, Int8, UInt16, Int32, UInt32, Int64, UInt64, Float16, Float32, Float64, Complex64,
        Complex128, String, Utf8,
    ] {
        let Ok(tensor) = parse_tensor(bytes, dtype, &limits) else { continue };
        assert_eq!(tensor.shape.iter().product::<usize>(), tensor.elements.len());
        let strings: Vec<_> = tensor.elements.strings().collect();
        let content = if dtype.size().is_some() {
            Content::Numbers(&tensor.elements.bytes)
        } else {
            Content::Strings(&strings)
        };
        let (head, tail) = serialize_tensor(dtype, &tensor.shape, content);
        let again = parse_tensor(&[&head, tail].concat(), dtype, &Limits::default()).unwrap();
        assert_eq!((again.shape, again.elements.bytes), (tensor.shape, tensor.elements.bytes));
    }
});
