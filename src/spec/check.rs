//! Refuses specs that make no sense, before any data is read.

use super::{DType, Feature, OneOrMany, Partition, default};

pub(crate) const MAX_RANK: usize = 32;

/// The number of elements in a shape, if an Arrow list can hold that many.
pub(crate) fn element_count(shape: impl IntoIterator<Item = usize>) -> Option<usize> {
    let (mut count, mut is_empty) = (1usize, false);
    for size in shape {
        // A zero does not excuse the other dimensions: NumPy and Arrow multiply them too.
        count = count.checked_mul(size.max(1)).filter(|&count| count <= i32::MAX as usize)?;
        is_empty |= size == 0;
    }
    Some(if is_empty { 0 } else { count })
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn check_shape(shape: Vec<usize>, allow_empty: bool) -> Result<usize, String> {
    require(shape.len() <= MAX_RANK, &format!("there are more than {MAX_RANK} dimensions"))?;
    let count = element_count(shape).ok_or("the shape has more than 2^31 - 1 elements")?;
    require(count > 0 || allow_empty, "a dimension is zero")?;
    Ok(count)
}

fn check_listable(dtype: DType) -> Result<(), String> {
    require(
        dtype.kind().is_some(),
        &format!(
            "an Example cannot hold {dtype} values as a list; use RawFeature or TensorFeature"
        ),
    )
}

impl Feature {
    /// `allow_empty` admits fixed shapes with no elements, which NumPy can hold but Arrow's consumers cannot.
    pub(crate) fn check(&self, is_list: bool, allow_empty: bool) -> Result<(), String> {
        let known = |shape: &Option<Vec<Option<usize>>>| {
            shape.iter().flatten().map(|size| size.unwrap_or(1)).collect()
        };
        match self {
            Self::FixedLen { shape, dtype: DType::Null, default_value, .. } => require(
                shape.is_empty() && default_value.is_none(),
                "the null dtype takes no shape or default",
            ),
            Self::FixedLen { shape, dtype, default_value, .. } => {
                check_listable(*dtype)?;
                let count = check_shape(shape.clone(), allow_empty)?;
                default_value
                    .as_ref()
                    .map_or(Ok(()), |value| default::to_array(value, *dtype, count).map(drop))
            }
            Self::FixedLenSequence { shape, dtype, default_value, .. } => {
                check_listable(*dtype)?;
                check_shape(shape.clone(), allow_empty && is_list)?;
                default_value
                    .as_ref()
                    .map_or(Ok(()), |value| default::to_array(value, *dtype, 1).map(drop))
            }
            Self::VarLen { dtype } => check_listable(*dtype),
            Self::Ragged { dtype, partitions, row_splits_dtype, .. } => {
                let length = |partition: &Partition| {
                    if let Partition::UniformRowLength { length } = partition { *length } else { 1 }
                };
                check_shape(partitions.iter().map(length).collect(), false)?;
                require(
                    matches!(row_splits_dtype, None | Some(DType::Int32 | DType::Int64)),
                    "row_splits_dtype must be int32 or int64",
                )?;
                check_listable(*dtype)
            }
            Self::Sparse { index_key, dtype, size, .. } => {
                require(
                    !matches!(index_key, OneOrMany::Many(keys) if keys.is_empty()),
                    "index_key is empty",
                )?;
                require(
                    index_key.as_slice().len() == size.as_slice().len(),
                    "size must have one entry for each index_key",
                )?;
                require(size.as_slice().iter().all(|&size| size >= 0), "size is negative")?;
                check_listable(*dtype)
            }
            Self::Raw { dtype, shape, fixed_length, .. } => {
                let size = dtype.size().ok_or(format!("raw bytes cannot be read as {dtype}"))?;
                check_shape(known(shape), false)?;
                require(
                    shape.iter().flatten().filter(|size| size.is_none()).count() <= 1,
                    "only one dimension may be unknown",
                )?;
                require(
                    fixed_length.is_none_or(|length| length > 0 && length % size == 0),
                    "fixed_length must be a positive multiple of the item size",
                )
            }
            Self::Tensor { dtype, shape, .. } => {
                require(*dtype != DType::Null, "a tensor cannot have the null dtype")?;
                check_shape(known(shape), false).map(drop)
            }
            Self::Mixed { dtypes } => {
                dtypes.iter().try_for_each(|dtype| check_listable(*dtype))?;
                let kinds = self.kinds();
                let is_distinct =
                    kinds.iter().enumerate().all(|(index, kind)| !kinds[..index].contains(kind));
                require(
                    !kinds.is_empty() && is_distinct,
                    "dtypes must name each kind of list at most once, and at least one",
                )
            }
        }
    }
}
