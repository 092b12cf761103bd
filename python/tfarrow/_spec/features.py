"""The feature classes. Those that TensorFlow has take its arguments."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

from tfarrow._spec import arguments
from tfarrow._spec.dtypes import DTypeLike, dtype_name

Key: TypeAlias = str | bytes
Shape: TypeAlias = Iterable[int | None] | int


class Value:
    """An immutable value, whose attributes are its constructor's arguments."""

    __slots__ = ("__dict__", "_identity")
    _identity: str

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        # As text, NaN equals itself and -0.0 differs from 0.0, as defaults should.
        object.__setattr__(self, "_identity", f"{type(self).__name__}{[*fields.values()]}")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        shown = (f"{name}={_source(value)}" for name, value in self._arguments().items())
        owner = "RaggedFeature." if isinstance(self, Partition) else ""
        return f"{owner}{type(self).__name__}({', '.join(shown)})"

    def _arguments(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        kind: type = type(self)
        usual = parameters(kind)
        is_usual = {
            name: usual[name].default in (value, () if value == [] else value)
            for name, value in vars(self).items()
        }
        return {name: value for name, value in vars(self).items() if not is_usual[name]}


@functools.cache
def parameters(kind: type) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(kind).parameters)


def _source(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f"float('{value}')" if is_special else repr(value)


class Feature(Value):
    """How to read one column."""


class Partition(Value):
    """How a `RaggedFeature` divides its values into rows."""


class _KeyedPartition(Partition):
    key: str

    def __init__(self, key: Key) -> None:
        self._set(key=arguments.key(key))


class RowSplits(_KeyedPartition):
    """The int64 feature `key` holds 0, then where each row ends."""


class RowLengths(_KeyedPartition):
    """The int64 feature `key` holds each row's length."""


class RowStarts(_KeyedPartition):
    """The int64 feature `key` holds where each row starts."""


class RowLimits(_KeyedPartition):
    """The int64 feature `key` holds where each row ends."""


class ValueRowIds(_KeyedPartition):
    """The int64 feature `key` holds each value's row."""


class UniformRowLength(Partition):
    """Every row has `length` values."""

    length: int

    def __init__(self, length: int) -> None:
        self._set(length=arguments.size(length, "length", least=1))


class FixedLenFeature(Feature):
    """The same number of values in every record: a scalar, or nested fixed-size lists.

    Where the feature is absent the result is `default_value`; failing that, null if `nullable`;
    failing that, an error.
    """

    shape: list[int]
    dtype: str
    default_value: Any
    nullable: bool

    def __init__(
        self, shape: Shape, dtype: DTypeLike, default_value: Any = None, nullable: bool = False
    ) -> None:
        name = dtype_name(dtype)
        self._set(
            shape=arguments.shape(shape),
            dtype=name,
            default_value=arguments.default(default_value, name),
            nullable=arguments.flag(nullable, "nullable"),
        )


class VarLenFeature(Feature):
    """Any number of values: a list column, or a sparse tensor in `tfarrow.io`."""

    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        self._set(dtype=dtype_name(dtype))


class FixedLenSequenceFeature(Feature):
    """Any number of elements of `shape`. `tfarrow.io` pads them with the one `default_value`."""

    shape: list[int]
    dtype: str
    allow_missing: bool
    default_value: Any

    def __init__(
        self, shape: Shape, dtype: DTypeLike, allow_missing: bool = False, default_value: Any = None
    ) -> None:
        name = dtype_name(dtype)
        self._set(
            shape=arguments.shape(shape),
            dtype=name,
            allow_missing=arguments.flag(allow_missing, "allow_missing"),
            default_value=arguments.default(default_value, name),
        )


class RaggedFeature(Feature):
    """A list column, with one more level for each of `partitions`, outermost first.

    Partitions are always checked, record by record, whatever `validate` says.
    """

    RowSplits = RowSplits
    RowLengths = RowLengths
    RowStarts = RowStarts
    RowLimits = RowLimits
    ValueRowIds = ValueRowIds
    UniformRowLength = UniformRowLength

    dtype: str
    value_key: str | None
    partitions: list[Partition]
    row_splits_dtype: str
    validate: bool

    def __init__(
        self,
        dtype: DTypeLike,
        value_key: Key | None = None,
        partitions: Iterable[Any] = (),
        row_splits_dtype: DTypeLike = "int32",
        validate: bool = False,
    ) -> None:
        self._set(
            dtype=dtype_name(dtype),
            value_key=None if value_key is None else arguments.key(value_key, "value_key"),
            partitions=[_adopt(partition, PARTITIONS, "partition") for partition in partitions],
            row_splits_dtype=dtype_name(row_splits_dtype),
            validate=arguments.flag(validate, "validate"),
        )


class SparseFeature(Feature):
    """Indices and values from separate features, as `struct<indices, values, dense_shape>`."""

    index_key: str | list[str]
    value_key: str
    dtype: str
    size: int | list[int]
    already_sorted: bool

    def __init__(
        self,
        index_key: Key | Sequence[Key],
        value_key: Key,
        dtype: DTypeLike,
        size: int | Iterable[int],
        already_sorted: bool = False,
    ) -> None:
        self._set(
            index_key=[arguments.key(key, "index_key") for key in index_key]
            if isinstance(index_key, list | tuple)
            else arguments.key(index_key, "index_key"),
            value_key=arguments.key(value_key, "value_key"),
            dtype=dtype_name(dtype),
            size=[arguments.size(each, "size") for each in size]
            if isinstance(size, Iterable)
            else arguments.size(size, "size"),
            already_sorted=arguments.flag(already_sorted, "already_sorted"),
        )


class RawFeature(Feature):
    """A bytes value read as numbers, as `decode_raw` reads it.

    One dimension of `shape` may be None; no shape is a flat list. `compression` is "ZLIB", "GZIP"
    or "ZSTD". With `repeated`, a record has any number of such values and the column is a list.
    """

    dtype: str
    shape: list[int | None] | None
    little_endian: bool
    fixed_length: int | None
    compression: str | None
    repeated: bool

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Shape | None = None,
        little_endian: bool = True,
        fixed_length: int | None = None,
        compression: str | None = None,
        repeated: bool = False,
    ) -> None:
        if compression not in (None, "ZLIB", "GZIP", "ZSTD"):
            raise ValueError(f"compression must be ZLIB, GZIP or ZSTD, not {compression!r}")
        self._set(
            dtype=dtype_name(dtype),
            shape=None if shape is None else arguments.open_shape(shape),
            little_endian=arguments.flag(little_endian, "little_endian"),
            fixed_length=None
            if fixed_length is None
            else arguments.size(fixed_length, "fixed_length", least=1),
            compression=compression,
            repeated=arguments.flag(repeated, "repeated"),
        )


class TensorFeature(Feature):
    """A bytes value that holds a serialized `TensorProto`, as `parse_tensor` reads it.

    Any dimension of `shape` may be None. With no shape, the column is `struct<values, shape>`.
    With `repeated`, a record has any number of tensors and the column is a list.
    """

    dtype: str
    shape: list[int | None] | None
    repeated: bool

    def __init__(
        self, dtype: DTypeLike, shape: Shape | None = None, repeated: bool = False
    ) -> None:
        self._set(
            dtype=dtype_name(dtype),
            shape=None if shape is None else arguments.open_shape(shape),
            repeated=arguments.flag(repeated, "repeated"),
        )


class MixedFeature(Feature):
    """A feature whose kind differs between records: a struct with a list for each of `dtypes`."""

    dtypes: list[str]

    def __init__(self, dtypes: Iterable[DTypeLike] = ("string", "float32", "int64")) -> None:
        self._set(dtypes=[dtype_name(dtype) for dtype in dtypes])


FEATURES: dict[str, type[Feature]] = {kind.__name__: kind for kind in Feature.__subclasses__()}
PARTITIONS: dict[str, type[Partition]] = {
    kind.__name__: kind for kind in (*_KeyedPartition.__subclasses__(), UniformRowLength)
}


def _adopt(value: Any, kinds: dict[str, Any], what: str) -> Any:
    """Ours as they are. TensorFlow's are named tuples with the same names and fields."""
    kind = next(
        (kinds[base.__name__] for base in type(value).__mro__ if base.__name__ in kinds), None
    )
    if kind and isinstance(value, kind):
        return value
    if kind and isinstance(value, tuple):
        return kind(*value)
    raise TypeError(f"{value!r} is not a {what}; use one of {', '.join(kinds)}")


def as_feature(value: object) -> Feature:
    return value if isinstance(value, Feature) else _adopt(value, FEATURES, "feature")
