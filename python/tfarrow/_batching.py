"""Batches as training loops want them: of exact size, shuffled, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfarrow.io._tensors import RaggedTensor


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    try:
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
        raise ValueError(
            f"so many rows do not fit one Arrow batch; ask for fewer ({error})"
        ) from None


def resized(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Batches of exactly `size` rows, but for the last. Only those across a border are copied."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        start = 0
        while rows + batch.num_rows - start >= size:
            yield _joined([*held, batch.slice(start, size - rows)])
            start, held, rows = start + size - rows, [], 0
        if start < batch.num_rows:
            held.append(batch.slice(start))
            rows += batch.num_rows - start
    if held:
        yield _joined(held)


def shuffled(
    batches: Iterable[pa.RecordBatch], window: int, random: np.random.Generator
) -> Iterator[pa.RecordBatch]:
    """Half of the window leaves at each step and half stays, so rows mix across steps.

    The steps have a fixed size, which makes the order independent of how the rows were read.
    """
    step, kept = -(-window // 2), None
    for batch in resized(batches, step):
        pool = batch if kept is None else _joined([kept, batch])
        order = random.permutation(pool.num_rows)
        kept = pool.take(order[:step])
        if pool.num_rows > step:
            yield pool.take(order[step:])
    if kept is not None:
        yield kept


def without_nulls(array: pa.Array) -> pa.Array:
    """Numbers as they are stored, so that integers need not become floats to hold NaN."""
    return pa.Array.from_buffers(
        array.type, len(array), [None, array.buffers()[1]], offset=array.offset
    )


def to_numpy(array: pa.Array) -> Any:
    """Nulls are masked among numbers, None among strings, and empty rows among lists."""
    kind = array.type
    if pa.types.is_struct(kind):
        return {
            field.name: to_numpy(child) for field, child in zip(kind, array.flatten(), strict=True)
        }
    if pa.types.is_list(kind):
        offsets = array.offsets.to_numpy()
        return RaggedTensor(to_numpy(array.values[offsets[0] : offsets[-1]]), offsets - offsets[0])
    if pa.types.is_fixed_size_list(kind):
        width = kind.list_size
        values = to_numpy(array.values.slice(array.offset * width, len(array) * width))
        if not isinstance(values, np.ndarray):
            return RaggedTensor(values, np.arange(len(array) + 1, dtype=np.int32) * width)
        values = values.reshape(len(array), width, *values.shape[1:])
    elif array.null_count and pa.types.is_primitive(kind) and not pa.types.is_null(kind):
        values = to_numpy(without_nulls(array))
    else:
        return array.to_numpy(zero_copy_only=False, writable=True)
    if array.null_count:
        values = np.ma.asarray(values)
        values[array.is_null().to_numpy(zero_copy_only=False)] = np.ma.masked
    return values
