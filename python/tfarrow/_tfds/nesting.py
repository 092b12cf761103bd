"""TensorFlow Datasets stores a tree of features flat, under paths. This reads and rebuilds it."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfarrow._errors import TFRecordError, printable
from tfarrow._spec.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    RawFeature,
    RowLengths,
    UniformRowLength,
)
from tfarrow._tfds.description import Description, Group, Leaf, Node, Sequence, join

_FLAT_VALUES = "ragged_flat_values"


@dataclass(frozen=True)
class Nesting:
    columns: dict[str, Node]
    """Features that are not in these trees pass through under their stored names."""
    labels: dict[str, list[str]]
    chosen: list[str] | None = None

    @classmethod
    def of(cls, description: Description, overridden: Container[str]) -> Nesting:
        root = _known(description.root, "", 0, overridden)
        if isinstance(root, Sequence) and isinstance(root.item, Group):
            root = Group(
                {name: replace(root, item=child) for name, child in root.item.children.items()}
            )
        return cls(root.children if isinstance(root, Group) else {}, description.labels)

    def features(self) -> dict[str, Feature]:
        return {
            name: feature
            for column, node in self.columns.items()
            for name, feature in _features(node, column, 0)
        }

    def select(self, names: list[str]) -> Nesting:
        return replace(
            self,
            columns={name: self.columns[name] for name in names if name in self.columns},
            chosen=names,
        )

    def stored_columns(self) -> list[str]:
        return [*self.features(), *(name for name in self.chosen or () if name not in self.columns)]

    def schema(self, stored: pa.Schema) -> pa.Schema:
        return self.apply(
            pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in stored], schema=stored)
        ).schema

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        built = {name: _build(node, name, 0, stored) for name, node in self.columns.items()}
        built |= stored
        order = sorted(built) if self.chosen is None else dict.fromkeys([*self.chosen, *built])
        metadata = {"tfarrow.labels": json.dumps(self.labels)} if self.labels else None
        return (
            pa.RecordBatch.from_arrays(
                [built[name] for name in order], list(order), metadata=metadata
            )
            if built
            else batch
        )


def _known(node: Node, path: str, depth: int, overridden: Container[str]) -> Node:
    """The tree without the features that will be read flat."""
    match node:
        case Group():
            children = {
                name: _known(child, join(path, name), depth, overridden)
                for name, child in node.children.items()
            }
            return (
                Group({name: child for name, child in children.items() if child})
                if any(children.values())
                else None
            )
        case Sequence():
            item = _known(node.item, path, depth + 1, overridden)
            return item and replace(node, item=item)
    return None if path in overridden else node


def _parts(leaf: Leaf) -> dict[str, Leaf]:
    """A tensor with several unknown dimensions is stored as its shape and its bytes."""
    return {"shape": Leaf("int64", (len(leaf.shape),)), "value": replace(leaf, shape=(None,))}


def _features(node: Node, path: str, depth: int) -> Iterator[tuple[str, Feature]]:
    match node:
        case Group():
            for name, child in node.children.items():
                yield from _features(child, join(path, name), depth)
        case Sequence():
            yield from _features(node.item, path, depth + 1)
        case Leaf() if node.shape.count(None) > 1:
            yield from _features(Group({**_parts(node)}), path, depth)
        case Leaf():
            yield from _leaf_features(node, path, depth)


def _leaf_features(leaf: Leaf, path: str, depth: int) -> Iterator[tuple[str, Feature]]:
    rows = [RowLengths(f"{path}/ragged_row_lengths_{level}") for level in range(depth - 1)]
    values_key = join(path, _FLAT_VALUES) if rows else path
    if leaf.encoding != "none":
        yield (
            values_key,
            RawFeature(
                leaf.dtype,
                leaf.shape,
                compression="ZLIB" if leaf.encoding == "zlib" else None,
                repeated=depth > 0,
            ),
        )
        if rows:
            yield path, RaggedFeature("string", values_key, rows)
        return
    dtype = "int64" if leaf.dtype == "uint64" else leaf.dtype
    inner = leaf.shape[leaf.shape.index(None) + 1 :] if None in leaf.shape else leaf.shape
    if rows:
        yield (
            path,
            RaggedFeature(
                dtype, values_key, [*rows, *(UniformRowLength(size or 1) for size in inner)]
            ),
        )
    elif depth or None in leaf.shape:
        yield path, FixedLenSequenceFeature(inner, dtype, allow_missing=True)
    else:
        yield path, FixedLenFeature(inner, dtype, nullable=leaf.is_optional)


def _build(node: Node, path: str, depth: int, stored: dict[str, pa.Array]) -> pa.Array:
    """Takes what it uses out of `stored`. The result has a list level for each enclosing sequence."""
    match node:
        case Group():
            children = [
                _build(child, join(path, name), depth, stored)
                for name, child in node.children.items()
            ]
            return _inside(
                children,
                depth,
                path,
                lambda *arrays: pa.StructArray.from_arrays(arrays, list(node.children)),
            )
        case Sequence():
            items = _build(node.item, path, depth + 1, stored)
            return (
                _inside([items], depth, path, lambda lists: _fixed(lists, node.length, path))
                if node.length
                else items
            )
        case Leaf() if node.shape.count(None) > 1:
            parts = [
                _build(part, join(path, name), depth, stored) for name, part in _parts(node).items()
            ]
            return _inside(
                parts,
                depth,
                path,
                lambda shapes, values: _shaped(
                    values, shapes.flatten().to_numpy(), node.shape, path
                ),
            )
    assert node is not None
    array = stored.pop(path)
    if node.encoding != "none":
        return (
            _inside([array], depth, path, lambda _: stored.pop(join(path, _FLAT_VALUES)).flatten())
            if depth > 1
            else array
        )
    if node.dtype == "uint64":
        array = array.view(_unsigned(array.type))
    if None in node.shape[1:] and not depth:
        outer = node.shape[: node.shape.index(None)]
        groups = math.prod(size or 1 for size in outer)
        shapes = np.column_stack(
            [np.tile(np.array(outer), (len(array), 1)), _lengths(array) // groups]
        )
        return _shaped(array, shapes, (*outer, None), path)
    return array


def _unsigned(kind: pa.DataType) -> pa.DataType:
    return (
        pa.list_(_unsigned(kind.value_type), getattr(kind, "list_size", -1))
        if pa.types.is_nested(kind)
        else pa.uint64()
    )


def _lengths(lists: pa.ListArray) -> Any:
    return np.diff(lists.offsets.to_numpy())


def _lists(lengths: Any, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(
        np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), values
    )


def _require(holds: Any, path: str, cause: str) -> None:
    if not holds:
        raise TFRecordError(f"feature '{printable(path)}': {cause}", feature=path, cause=cause)


def _inside(
    arrays: list[pa.Array], depth: int, path: str, combine: Callable[..., pa.Array]
) -> pa.Array:
    """Combines the items that lie `depth` list levels down."""
    if depth == 0:
        return combine(*arrays)
    lengths = _lengths(arrays[0])
    _require(
        all(np.array_equal(lengths, _lengths(other)) for other in arrays[1:]),
        path,
        "the fields of this sequence differ in length",
    )
    return _lists(lengths, _inside([array.flatten() for array in arrays], depth - 1, path, combine))


def _fixed(lists: pa.ListArray, length: int | None, path: str) -> pa.Array:
    _require(
        (_lengths(lists) == length).all(),
        path,
        f"a sequence does not have the length {length} that features.json gives",
    )
    return pa.FixedSizeListArray.from_arrays(lists.flatten(), length)


def _shaped(
    lists: pa.ListArray, shapes: Any, pattern: tuple[int | None, ...], path: str
) -> pa.Array:
    shapes = shapes.reshape(len(lists), len(pattern))
    fits = (shapes >= 0).all() and (shapes.clip(1).prod(axis=1, dtype=float) < 2**31).all()
    _require(
        fits and np.array_equal(shapes.prod(axis=1), _lengths(lists)),
        path,
        "a tensor's values do not fit its shape",
    )
    values = lists.flatten()
    for axis, size in reversed(list(enumerate(pattern))):
        values = _lists(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)), values)
        values = _fixed(values, size, path) if size else values
    return values
