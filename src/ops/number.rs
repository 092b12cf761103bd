//! `to_number`, whose rules `decode_csv` shares.

use super::{OpOptions, for_each_value};
use crate::common::error::{Error, ErrorKind, Fault, Result, excerpt};
use crate::spec::DType;
use crate::wire::elements::{self, Elements, ElementsBuilder};

pub fn to_number(values: &[&[u8]], dtype: DType, options: &OpOptions) -> Result<Elements> {
    if !matches!(
        dtype,
        DType::Float32
            | DType::Float64
            | DType::Int32
            | DType::Int64
            | DType::UInt32
            | DType::UInt64
    ) {
        return Err(Error::invalid(format!(
            "text cannot be converted to {dtype}; use float32, float64, int32, int64, uint32 or uint64"
        )));
    }
    let parts = options.map(values, 1.0, |values| {
        let mut numbers = ElementsBuilder::new(dtype, values.len() * dtype.size().unwrap_or(0));
        for_each_value(values, |text| {
            append(text, &mut numbers).map_err(|cause| Fault::new(ErrorKind::Value, cause))
        })?;
        Ok(numbers.finish())
    })?;
    Ok(elements::concat(dtype, parts))
}

/// Parses `text` as the builder's dtype.
#[inline]
pub(super) fn append(text: &[u8], out: &mut ElementsBuilder) -> Result<(), String> {
    let number = trim(text);
    match out.dtype {
        DType::Int32 => signed(number)
            .and_then(|value| i32::try_from(value).ok())
            .map(|value| out.push(&value.to_le_bytes())),
        DType::Int64 => signed(number).map(|value| out.push(&value.to_le_bytes())),
        DType::UInt32 => unsigned(number)
            .and_then(|value| u32::try_from(value).ok())
            .map(|value| out.push(&value.to_le_bytes())),
        DType::UInt64 => unsigned(number).map(|value| out.push(&value.to_le_bytes())),
        DType::Float32 => fast_float2::parse(number)
            .ok()
            .or_else(|| Some(rare_float(number, 24, -149)? as f32))
            .map(|value| out.push(&value.to_le_bytes())),
        _ => fast_float2::parse(number)
            .ok()
            .or_else(|| rare_float(number, 53, -1074))
            .map(|value| out.push(&value.to_le_bytes())),
    }
    .ok_or_else(|| format!("{} is not a valid {}", excerpt(text), out.dtype))
}

/// Unlike Rust's idea of ASCII whitespace, C's includes the vertical tab.
#[inline]
fn trim(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t'..=b'\r', rest @ ..] | [rest @ .., b' ' | b'\t'..=b'\r'] = text {
        text = rest;
    }
    text
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

#[inline]
fn magnitude(digits: &[u8]) -> Option<u64> {
    let append = |value: u64, digit: &u8| {
        value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}

#[inline]
pub(super) fn signed(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = split_sign(text);
    if is_negative {
        0i64.checked_sub_unsigned(magnitude(digits)?)
    } else {
        magnitude(digits)?.try_into().ok()
    }
}

#[inline]
fn unsigned(text: &[u8]) -> Option<u64> {
    magnitude(text.strip_prefix(b"+").unwrap_or(text))
}

/// The forms that C's `strtod` takes and fast-float does not: `nan(...)` and hexadecimal. The result
/// has `precision` bits, none below `2^least_exponent`, so narrowing it does not round again.
#[cold]
fn rare_float(text: &[u8], precision: i64, least_exponent: i64) -> Option<f64> {
    let (is_negative, text) = split_sign(text);
    let text = std::str::from_utf8(text).ok()?.to_ascii_lowercase();
    let value = match text.strip_prefix("nan(").and_then(|rest| rest.strip_suffix(')')) {
        Some(payload) => payload
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            .then_some(f64::NAN)?,
        None => hex_float(text.strip_prefix("0x")?, precision, least_exponent)?,
    };
    Some(if is_negative { -value } else { value })
}

fn hex_float(text: &str, precision: i64, least_exponent: i64) -> Option<f64> {
    let (digits, power) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (is_small, power) = split_sign(power.as_bytes());
    (!power.is_empty() && power.iter().all(u8::is_ascii_digit) && whole.len() + fraction.len() > 0)
        .then_some(())?;
    let power = magnitude(power).unwrap_or(u64::MAX).min(1 << 40) as i64;
    let mut exponent = if is_small { -power } else { power } - 4 * fraction.len() as i64;
    let mut bits = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if bits >> 120 == 0 {
            bits = bits << 4 | digit;
        } else {
            // Digits this far down only break ties.
            bits |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    let excess = (i64::from(128 - bits.leading_zeros()) - precision).max(least_exponent - exponent);
    if excess > 0 {
        let shift = excess.min(127);
        let (kept, rest, half) = (bits >> shift, bits & ((1 << shift) - 1), 1 << (shift - 1));
        bits = kept + u128::from(rest > half || rest == half && kept & 1 == 1);
        exponent += excess;
    }
    // In two steps, because the whole power may be out of range when the product is not.
    let exponent = exponent.min(2000) as i32;
    Some(bits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
