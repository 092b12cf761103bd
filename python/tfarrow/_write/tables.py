"""Whatever holds a table, as a stream of Arrow batches that has lost nothing on the way."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from tfarrow._dataset import Dataset
from tfarrow._errors import TFRecordError, printable
from tfarrow._write.destination import PythonBatches


def batches_of(data: Any) -> tuple[Any, int | None]:
    """Something with `__arrow_c_stream__`, and its number of rows if that is known."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(data, Dataset):
        return PythonBatches(data.schema, data._batches()), None
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        data = _from_pandas(pandas.DataFrame(data))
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
        return PythonBatches(data.schema, data), None
    return data, data.num_rows


def _no_counterpart(name: str, kind: object) -> TFRecordError:
    cause = f"an Example has no counterpart for {kind}; cast it to an integer, float or string, or leave it out"
    return TFRecordError(f"feature '{printable(name)}': {cause}", feature=name, cause=cause)


def _from_pandas(frame: Any) -> pa.Table:
    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is not None:
            names.append(str(name))
            columns.append(index.to_series())
        elif len(index) and index.dtype.kind not in "iu":  # Integers only number the rows.
            raise ValueError(
                "the frame's index holds data but has no name; name it, or use reset_index(drop=True)"
            )
    if not columns:
        return pa.table({"": pa.nulls(len(frame))}).select([])
    return pa.table(
        [_from_series(name, column) for name, column in zip(names, columns, strict=True)], names
    )


def _from_series(name: str, column: Any) -> pa.Array:
    try:
        if column.dtype == object and isinstance(
            next(iter(column.dropna()), None), list | tuple | dict | np.ndarray
        ):
            # NaN marks a missing cell, but inside a list it is a value.
            return pa.array(column.to_numpy(na_value=None), from_pandas=False)
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise _no_counterpart(name, f"its values ({error})") from None
