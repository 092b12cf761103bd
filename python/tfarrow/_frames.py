"""pandas and polars. Each is imported only when it is asked for."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from tfarrow._numpy_batches import without_nulls
from tfarrow._options import ReadOptions
from tfarrow._read import dataset
from tfarrow._sources.resolve import Source
from tfarrow._spec.spec import SpecLike

if TYPE_CHECKING:
    import pandas
    import polars


def _require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {name}; install it with: pip install {name}", name=name
        ) from error


def read_pandas(
    source: Source,
    features: SpecLike = None,
    *,
    dtype_backend: Literal["numpy_nullable", "pyarrow"] | None = None,
    **options: Unpack[ReadOptions],
) -> pandas.DataFrame:
    """Reads TFRecord files into a pandas frame. The other arguments are those of `dataset`.

    Integers never pass through floats: with nulls they get pandas' nullable dtypes. Lists become
    NumPy arrays. `dtype_backend` is as in pandas' own readers.
    """
    pd = _require("pandas")
    if dtype_backend not in (None, "numpy_nullable", "pyarrow"):
        raise ValueError(
            f"dtype_backend must be 'numpy_nullable' or 'pyarrow', not {dtype_backend!r}"
        )
    table = dataset(source, features, **options).to_table()
    if dtype_backend == "pyarrow":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
    always_nullable = dtype_backend == "numpy_nullable"
    masked = {
        name: column
        for name, column in zip(table.column_names, table.columns, strict=True)
        if _needs_mask(column, always_nullable)
    }
    strings = {pa.string(): pd.StringDtype()}.get if always_nullable else None
    others = table.drop_columns(list(masked)).to_pandas(
        types_mapper=strings,
        integer_object_nulls=True,
        split_blocks=False,
        # Sharing equal objects takes a hash and a copy of each, which long values never repay.
        deduplicate_objects=not any(map(_holds_blobs, table.columns)),
    )
    if not masked:
        return others
    columns = {
        name: _masked(pd, masked[name]) if name in masked else others[name]
        for name in table.column_names
    }
    return pd.DataFrame(columns, copy=False)


def _holds_blobs(column: pa.ChunkedArray) -> bool:
    return bool(column.type == pa.binary() and column.nbytes > 256 * len(column))


def _needs_mask(column: pa.ChunkedArray, always: bool) -> bool:
    if pa.types.is_float32(column.type) or pa.types.is_float64(column.type):
        # NaN is how pandas marks a missing float, which serves unless the data has NaNs of its own.
        return always or (
            column.null_count > 0 and bool(column.is_nan().drop_null().to_numpy().any())
        )
    return (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)) and (
        always or column.null_count > 0
    )


def _masked(pd: Any, column: pa.ChunkedArray) -> Any:
    values = np.concatenate(
        [
            without_nulls(chunk).to_numpy(zero_copy_only=False)
            for chunk in column.chunks or [pa.array([], column.type)]
        ]
    )
    kind = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}.get(
        values.dtype.kind, pd.arrays.IntegerArray
    )
    return kind(values, column.is_null().to_numpy().copy())


def read_polars(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> polars.DataFrame:
    """Reads TFRecord files into a polars frame. The arguments are those of `dataset`."""
    _require("polars")
    return _to_polars(dataset(source, features, **options).to_table())


def _to_polars(data: pa.Table | pa.RecordBatch) -> polars.DataFrame:
    import polars

    frame = polars.from_arrow(data, rechunk=False)
    assert isinstance(frame, polars.DataFrame)
    return frame


def scan_polars(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> polars.LazyFrame:
    """A lazy polars frame. A query decodes only its columns, and stops reading at its row limit."""
    _require("polars")
    from polars.io.plugins import register_io_source

    data = dataset(source, features, **options)

    def read(
        columns: list[str] | None,
        predicate: polars.Expr | None,
        n_rows: int | None,
        _batch_size: int | None,
    ) -> Iterator[polars.DataFrame]:
        chosen = data
        # A record that is skipped for one column must be skipped in every query.
        if columns is not None and not data._is_skipping:
            needed = {*columns, *([] if predicate is None else predicate.meta.root_names())}
            # polars cannot count the rows of a frame that has no columns.
            chosen = data.select(
                [name for name in data.schema.names if name in needed] or data.schema.names[:1]
            )
        # The limit counts rows before the predicate: polars only passes both for head().filter().
        for batch in chosen._batches(limit=n_rows):
            frame = _to_polars(batch)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame.select(columns) if columns else frame

    return register_io_source(read, schema=lambda: _to_polars(data.schema.empty_table()).schema)
