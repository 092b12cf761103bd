//! `parse_tensor` and `serialize_tensor`.

use prost::Message;

use super::elements::ElementsBuilder;
use super::tensors::Dense;
use crate::decode::wire::{self, Encoding};
use crate::error::{Error, Place, Result};
use crate::options::Limits;
use crate::spec::{DType, MAX_RANK, element_count};

/// Without `tensor_content`, which is read in place instead of being copied into a message.
#[derive(Message)]
struct TensorProto {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    ints: Vec<i32>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    strings: Vec<Vec<u8>>,
    #[prost(float, repeated, tag = "9")]
    complex_floats: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    int64s: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    bools: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    complex_doubles: Vec<f64>,
    #[prost(int32, repeated, tag = "13")]
    halves: Vec<i32>,
    #[prost(uint32, repeated, tag = "16")]
    uint32s: Vec<u32>,
    #[prost(uint64, repeated, tag = "17")]
    uint64s: Vec<u64>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "2")]
    dimensions: Vec<Dimension>,
    #[prost(bool, tag = "3")]
    unknown_rank: bool,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, tag = "1")]
    size: i64,
}

const CONTENT: u8 = 4;
const STRINGS: u8 = 8;
const CODES: [(DType, i32); 17] = [
    (DType::Float32, 1),
    (DType::Float64, 2),
    (DType::Int32, 3),
    (DType::UInt8, 4),
    (DType::Int16, 5),
    (DType::Int8, 6),
    (DType::String, 7),
    (DType::Utf8, 7),
    (DType::Complex64, 8),
    (DType::Int64, 9),
    (DType::Bool, 10),
    (DType::BFloat16, 14),
    (DType::UInt16, 17),
    (DType::Complex128, 18),
    (DType::Float16, 19),
    (DType::UInt32, 22),
    (DType::UInt64, 23),
];

fn code(dtype: DType) -> i32 {
    CODES.iter().find(|(known, _)| *known == dtype).map_or(-1, |(_, code)| *code)
}

pub fn parse_tensor(serialized: &[u8], dtype: DType, limits: &Limits) -> Result<Dense> {
    let mut elements = ElementsBuilder::new(dtype, 0);
    let shape = parse(serialized, limits.max_value_bytes, &mut elements)
        .map_err(|cause| Error::data(Place::default(), None, cause))?;
    Ok(Dense { shape, elements: elements.finish() })
}

/// Appends the tensor's elements to `out`, and returns its shape.
pub(crate) fn parse(
    serialized: &[u8],
    max_bytes: usize,
    out: &mut ElementsBuilder,
) -> Result<Vec<usize>, String> {
    let tensor = TensorProto::decode(serialized)
        .map_err(|error| format!("this is not a serialized tensor ({error})"))?;
    if tensor.dtype != code(out.dtype) {
        return Err(match CODES.iter().find(|(_, code)| *code == tensor.dtype) {
            Some((found, _)) => format!("the tensor holds {found}, but {} is expected", out.dtype),
            None => {
                format!("this is not a serialized tensor of a known dtype (code {})", tensor.dtype)
            }
        });
    }
    let shape = checked_shape(tensor.shape.as_ref())
        .ok_or("the tensor's shape is unknown, negative or too large")?;
    let count: usize = shape.iter().product();
    let contents = wire::fields(serialized).flatten().filter(|field| {
        field.number == u32::from(CONTENT) && field.encoding == Encoding::Delimited
    });
    let content = contents.last().map_or(&[][..], |field| field.contents);
    let item_size = out.dtype.size().unwrap_or(
        8 + tensor.strings.last().filter(|_| tensor.strings.len() < count).map_or(0, Vec::len),
    );
    if count.saturating_mul(item_size) > max_bytes.max(serialized.len()) {
        return Err(format!(
            "a tensor of shape {shape:?} is past the limit of {max_bytes} bytes (max_value_bytes)"
        ));
    }
    match out.dtype.size() {
        _ if count == 0 => {}
        None => append_strings(&tensor.strings, content, count, out)?,
        Some(size) if content.is_empty() => {
            repeat_last(&typed_bytes(&tensor, out.dtype), size, out.grow(count))?
        }
        Some(size) if content.len() != count * size => {
            return Err(format!(
                "the tensor has {} bytes, but its shape {shape:?} needs {}",
                content.len(),
                count * size
            ));
        }
        _ if out.dtype == DType::Bool && content.iter().any(|&byte| byte > 1) => {
            return Err("a bool in the tensor is neither 0 nor 1".into());
        }
        _ => out.push(content),
    }
    Ok(shape)
}

fn checked_shape(shape: Option<&Shape>) -> Option<Vec<usize>> {
    let Some(shape) = shape else { return Some(Vec::new()) };
    let sizes: Vec<usize> = shape
        .dimensions
        .iter()
        .map(|dimension| dimension.size.try_into().ok())
        .collect::<Option<_>>()?;
    element_count(sizes.iter().copied())?;
    (!shape.unknown_rank && sizes.len() <= MAX_RANK).then_some(sizes)
}

fn typed_bytes(tensor: &TensorProto, dtype: DType) -> Vec<u8> {
    let narrowed = |values: &[i32]| {
        values
            .iter()
            .flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size().unwrap_or(0)))
            .collect()
    };
    match dtype {
        DType::Float32 => bytemuck::cast_slice(&tensor.floats).to_vec(),
        DType::Float64 => bytemuck::cast_slice(&tensor.doubles).to_vec(),
        DType::Complex64 => bytemuck::cast_slice(&tensor.complex_floats).to_vec(),
        DType::Complex128 => bytemuck::cast_slice(&tensor.complex_doubles).to_vec(),
        DType::Int64 => bytemuck::cast_slice(&tensor.int64s).to_vec(),
        DType::UInt32 => bytemuck::cast_slice(&tensor.uint32s).to_vec(),
        DType::UInt64 => bytemuck::cast_slice(&tensor.uint64s).to_vec(),
        DType::Bool => bytemuck::cast_slice(&tensor.bools).to_vec(),
        DType::Float16 | DType::BFloat16 => narrowed(&tensor.halves),
        _ => narrowed(&tensor.ints),
    }
}

const TOO_MANY: &str = "the tensor has more values than its shape holds";

fn repeat_last(given: &[u8], size: usize, out: &mut [u8]) -> Result<(), &'static str> {
    let (start, rest) = out.split_at_mut_checked(given.len()).ok_or(TOO_MANY)?;
    start.copy_from_slice(given);
    match given.rchunks_exact(size).next() {
        _ if !given.len().is_multiple_of(size) => {
            return Err("the tensor has half a complex number");
        }
        Some(last) => rest.chunks_exact_mut(size).for_each(|item| item.copy_from_slice(last)),
        None => {}
    }
    Ok(())
}

fn append_strings(
    listed: &[Vec<u8>],
    mut content: &[u8],
    count: usize,
    out: &mut ElementsBuilder,
) -> Result<(), &'static str> {
    const MISMATCH: &str = "the tensor's string lengths do not match its bytes";
    let is_utf8 = out.dtype == DType::Utf8;
    let mut push = |string: &[u8]| match is_utf8 && simdutf8::basic::from_utf8(string).is_err() {
        true => Err("a value is not valid UTF-8; read it as bytes"),
        false => {
            out.push(string);
            Ok(())
        }
    };
    if content.is_empty() {
        let missing = count.checked_sub(listed.len()).ok_or(TOO_MANY)?;
        let last = listed.last().map_or(&[][..], Vec::as_slice);
        return listed
            .iter()
            .map(Vec::as_slice)
            .chain(std::iter::repeat_n(last, missing))
            .try_for_each(push);
    }
    let lengths = (0..count)
        .map(|_| wire::read_varint(&mut content))
        .collect::<Option<Vec<_>>>()
        .ok_or(MISMATCH)?;
    lengths
        .into_iter()
        .try_for_each(|length| push(content.split_off(..length as usize).ok_or(MISMATCH)?))?;
    if content.is_empty() { Ok(()) } else { Err(MISMATCH) }
}

/// What a tensor holds: the bytes of its numbers, or its strings.
pub enum Content<'a> {
    Numbers(&'a [u8]),
    Strings(&'a [&'a [u8]]),
}

/// A serialized tensor is these bytes followed by the second part, which is left uncopied.
pub fn serialize_tensor<'a>(
    dtype: DType,
    shape: &[usize],
    content: Content<'a>,
) -> (Vec<u8>, &'a [u8]) {
    let dimensions = shape.iter().map(|&size| Dimension { size: size as i64 }).collect();
    let shape = Some(Shape { dimensions, unknown_rank: false });
    let mut head =
        TensorProto { dtype: code(dtype), shape, ..TensorProto::default() }.encode_to_vec();
    match content {
        Content::Numbers([]) => (head, &[]),
        Content::Numbers(bytes) => {
            wire::write_header(CONTENT << 3 | 2, bytes.len(), &mut head);
            (head, bytes)
        }
        Content::Strings(strings) => {
            head.reserve(strings.iter().map(|string| wire::field_size(string.len())).sum());
            for string in strings {
                wire::write_header(STRINGS << 3 | 2, string.len(), &mut head);
                head.extend_from_slice(string);
            }
            (head, &[])
        }
    }
}
