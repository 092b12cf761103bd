"""Whatever holds a table, as a stream of Arrow batches that has lost nothing on the way."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from tfarrow import _remembered
from tfarrow._dataset import Dataset
from tfarrow._errors import TFRecordError, printable


def batches_of(data: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch], int | None]:
    """The schema, the batches, and the number of rows if that is known."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(data, Dataset):
        return data.schema, data.to_batches(), None
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        data = _from_pandas(data if isinstance(data, pandas.DataFrame) else data.to_frame())
    elif polars and isinstance(data, polars.DataFrame | polars.LazyFrame):
        data = data.lazy().collect()
        for name, kind in data.schema.items():
            if str(kind) in ("Object", "Int128", "UInt128"):
                raise _no_counterpart(name, kind)
        data = data.to_arrow()
    elif isinstance(data, dict):
        data = pa.table(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"cannot write a {type(data).__name__}; pass a table, a DataFrame or an Arrow stream"
        )
    if not isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    for field in data.schema:
        # Periods and intervals mean nothing without the unit that their type holds.
        if getattr(field.type, "extension_name", "").startswith("pandas."):
            raise _no_counterpart(field.name, field.type.extension_name)
    if isinstance(data, pa.RecordBatchReader):
        return data.schema, data, None
    return data.schema, data.to_batches() if isinstance(data, pa.Table) else [data], data.num_rows


def _no_counterpart(name: str, kind: object) -> TFRecordError:
    cause = f"an Example has no counterpart for {kind}; cast it to an integer, float or string, or leave it out"
    return TFRecordError(
        f"feature '{printable(name)}': {cause}", feature=name, cause=cause, kind="type"
    )


def _from_pandas(frame: Any) -> pa.Table:
    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    earlier = _remembered.fields_of(frame)
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is not None:
            names.append(str(name))
            columns.append(index.to_series())
            earlier.append(None)
        elif len(index) and index.dtype.kind not in "iu":  # Integers only number the rows.
            raise ValueError(
                "the frame's index holds data but has no name; name it, or use reset_index(drop=True)"
            )
    if not columns:
        return pa.table({"": pa.nulls(len(frame))}).select([])
    fields, arrays = zip(*map(_column, names, columns, earlier), strict=True)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _column(name: str, series: Any, earlier: pa.Field | None) -> tuple[pa.Field, pa.Array]:
    """The values decide the type, since they may have changed. Only where they cannot does `earlier`."""
    is_same = earlier is not None and earlier.name == name
    array = failure = None
    for kind in (None, *[earlier and earlier.type] * is_same):
        try:
            array = _from_series(series, kind)
        except (pa.ArrowException, OverflowError) as error:
            failure = failure or error
        if array is not None and "null" not in re.findall(r": (\w+)", str(array.type)):
            break
    if array is None:
        raise _no_counterpart(name, f"its values ({failure})")
    is_renamed = (
        earlier is not None
        and pa.types.is_nested(array.type)
        and _remembered.innermost(array.type) == _remembered.innermost(earlier.type)
    )
    return pa.field(
        name, array.type, metadata=earlier.metadata if earlier and (is_same or is_renamed) else None
    ), array


def _from_series(series: Any, kind: pa.DataType | None) -> pa.Array:
    if series.dtype == object and isinstance(
        next(iter(series.dropna()), None), list | tuple | dict | np.ndarray
    ):
        # NaN marks a missing cell, but inside a list it is a value.
        return pa.array(series.to_numpy(na_value=None), kind, from_pandas=False)
    return pa.array(series, from_pandas=True)
