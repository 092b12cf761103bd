"""Sparse and ragged results, with the attributes of TensorFlow's classes."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"


def _filled(shape: tuple[int, ...], like: Array, default_value: Any) -> Array:
    if like.dtype != object:
        return np.full(shape, 0 if default_value is None else default_value, like.dtype)
    dense = np.empty(shape, object)
    dense.fill(b"" if default_value is None else default_value)
    return dense


@dataclass(slots=True, eq=False)
class SparseTensor:
    """`values[i]` is at `indices[i]` in an array of shape `dense_shape`."""

    indices: Array
    values: Array
    dense_shape: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dense_shape.tolist())

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def to_dense(self, default_value: Any = None) -> Array:
        """Indices outside the shape, or repeated, are an error, as they are in TensorFlow."""
        if ((self.indices < 0) | (self.indices >= self.dense_shape)).any():
            raise ValueError(f"an index is outside the dense shape {self.shape}")
        dense = _filled(self.shape, self.values, default_value)
        if len(self.values):
            positions = np.ravel_multi_index(tuple(self.indices.T), self.shape)
            if (np.diff(positions) <= 0).any() and len(np.unique(positions)) < len(positions):
                raise ValueError("an index is repeated, so a dense array would lose a value")
            dense.reshape(-1)[positions] = self.values
        return dense


@dataclass(slots=True, eq=False)
class RaggedTensor:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. `values` may be ragged in turn."""

    values: Any
    row_splits: Array
    default_value: Any = None
    """What `to_dense` pads with unless it is told otherwise: the spec's default, if it has one."""

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    @property
    def nested_row_splits(self) -> tuple[Array, ...]:
        inner = self.values.nested_row_splits if isinstance(self.values, RaggedTensor) else ()
        return (self.row_splits, *inner)

    @property
    def flat_values(self) -> Any:
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self), *[None] * self.ragged_rank, *self.flat_values.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.flat_values.dtype

    def row_lengths(self) -> Array:
        return np.diff(self.row_splits)

    def to_list(self) -> list[Any]:
        items = (
            self.values.to_list() if isinstance(self.values, RaggedTensor) else self.values.tolist()
        )
        return [items[start:end] for start, end in itertools.pairwise(self.row_splits.tolist())]

    def to_dense(self, default_value: Any = None) -> Array:
        """Pads every row to the longest. Values that are masked stay so."""
        default_value = self.default_value if default_value is None else default_value
        items = (
            self.values.to_dense(default_value)
            if isinstance(self.values, RaggedTensor)
            else self.values
        )
        lengths = self.row_lengths()
        longest = int(lengths.max(initial=0))
        dense = _filled((len(self), longest, *items.shape[1:]), items, default_value)
        if hasattr(items, "mask"):
            dense = np.ma.MaskedArray(dense, False)
        dense[np.arange(longest) < lengths[:, None]] = items
        return dense

    to_tensor = to_dense
