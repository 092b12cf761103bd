//! The ops that have no reference in Rust but the format itself.

use proptest::prelude::*;
use tfarrow::DType;
use tfarrow::ops::OpOptions;
use tfarrow::ops::number::to_number;

use crate::common::seeded;

fn parse<T: bytemuck::Pod>(text: &str, dtype: DType) -> T {
    bytemuck::pod_read_unaligned(
        &to_number(&[text.as_bytes()], dtype, &OpOptions::default()).unwrap().bytes,
    )
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn hexadecimal_floats_are_exact_and_round_once(fraction in 0..1u64 << 52, exponent in prop_oneof![0..2047u64, 860..1160u64, Just(0)]) {
        let value = f64::from_bits(exponent << 52 | fraction);
        let text = format!("0x{}.{fraction:013x}p{}", u8::from(exponent > 0), exponent.max(1) as i64 - 1023);
        prop_assert_eq!(parse::<f64>(&text, DType::Float64), value);
        prop_assert_eq!(parse::<f32>(&text, DType::Float32), value as f32);
    }
}
