"""Arrow batches as dicts of NumPy arrays.

A conversion costs many times what a slice does, so small batches are cut from converted runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfarrow import _native
from tfarrow.io._tensors import RaggedTensor

Cutter: TypeAlias = Callable[[int, int], Any]
"""Gives the rows of one array from a start to a stop."""


def as_numpy(runs: Iterable[pa.RecordBatch], size: int | None) -> Iterator[dict[str, Any]]:
    """Each run in batches of `size` rows, or whole."""
    for run in runs:
        cutters = list(zip(run.schema.names, map(_cutter, run.columns), strict=True))
        rows = run.num_rows
        for start in range(0, rows, size or rows or 1):
            stop = min(start + (size or rows), rows)
            yield {name: cut(start, stop) for name, cut in cutters}


def without_nulls(array: pa.Array) -> pa.Array:
    """Flat values as they are stored, so that integers need not become floats to hold NaN."""
    return pa.Array.from_buffers(
        array.type, len(array), [None, *array.buffers()[1:]], offset=array.offset
    )


def _cutter(array: pa.Array) -> Cutter:
    """Nulls are masked among numbers, None among strings, and empty rows among lists."""
    kind = array.type
    if pa.types.is_struct(kind):
        children = [
            (field.name, _cutter(child)) for field, child in zip(kind, array.flatten(), strict=True)
        ]
        return lambda start, stop: {name: cut(start, stop) for name, cut in children}
    if pa.types.is_list(kind):
        return _ragged(array)
    if pa.types.is_fixed_size_list(kind):
        return _masking(array, _fixed(array))
    is_masked = array.null_count > 0 and pa.types.is_primitive(kind) and not pa.types.is_null(kind)
    if kind in (pa.string(), pa.binary()):
        values = _objects(array)
    else:
        values = (without_nulls(array) if is_masked else array).to_numpy(zero_copy_only=False)

    def cut(start: int, stop: int) -> Any:
        # A view would keep the whole run alive.
        return values[start:stop].copy()

    return _masking(array, cut) if is_masked else cut


def _objects(array: pa.Array) -> Any:
    # As binary, text is not validated again on its way to Rust.
    stored = pa.chunked_array([without_nulls(array).view(pa.binary())])
    objects = _native.to_objects(stored, array.type == pa.string())
    if array.null_count:
        objects[array.is_null().to_numpy(zero_copy_only=False)] = None
    return objects


def _ragged(array: pa.ListArray) -> Cutter:
    stored = array.offsets.to_numpy()
    items, offsets = _cutter(array.values[stored[0] : stored[-1]]), stored - stored[0]

    def cut(start: int, stop: int) -> RaggedTensor:
        splits = offsets[start : stop + 1]
        return RaggedTensor(items(splits[0], splits[-1]), splits - splits[0])

    return cut


def _fixed(array: pa.FixedSizeListArray) -> Cutter:
    width = array.type.list_size
    items = _cutter(array.values.slice(array.offset * width, len(array) * width))

    def cut(start: int, stop: int) -> Any:
        values = items(int(start) * width, int(stop) * width)
        if isinstance(values, np.ndarray):
            return values.reshape(stop - start, width, *values.shape[1:])
        return RaggedTensor(values, np.arange(stop - start + 1, dtype=np.int32) * width)

    return cut


def _masking(array: pa.Array, unmasked: Cutter) -> Cutter:
    """Only rows with a null among them come as a masked array."""
    if not array.null_count:
        return unmasked
    nulls = array.is_null().to_numpy(zero_copy_only=False)

    def cut(start: int, stop: int) -> Any:
        values, mask = unmasked(start, stop), nulls[start:stop]
        if not isinstance(values, np.ndarray) or not np.count_nonzero(mask):
            return values
        if values.ndim > 1:
            mask = np.broadcast_to(mask.reshape(-1, *[1] * (values.ndim - 1)), values.shape)
        return np.ma.MaskedArray(values, mask.copy())

    return cut
