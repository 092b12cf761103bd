"""Runs in a reader's own environment: `reader.py LIBRARY TRIALS`. Prints a verdict on each trial.

A trial is a dict of `paths`, a `column`, the pickle of its `expected` values, and `filters`. With no
filters the values are compared, and otherwise the number of rows that each filter keeps.
"""

import importlib
import json
import math
import operator
import pickle
import sys
import warnings
from pathlib import Path

OPERATORS = {"<": operator.lt, "==": operator.eq, ">": operator.gt}


class Pyarrow:
    nan_is_greatest = False

    def values(self, paths, column):
        import pyarrow.parquet as pq

        return pq.read_table(paths, columns=[column])[column].to_pylist()

    def count(self, paths, column, sign, value):
        import pyarrow as pa
        import pyarrow.dataset as ds

        data = ds.dataset(paths)
        value = pa.scalar(value, data.schema.field(column).type)
        return data.to_table([column], filter=OPERATORS[sign](ds.field(column), value)).num_rows


class Polars:
    nan_is_greatest = True

    def values(self, paths, column):
        import polars as pl

        return pl.read_parquet(paths, columns=[column])[column].to_list()

    def count(self, paths, column, sign, value):
        import polars as pl

        frame = pl.scan_parquet(paths).select(column)
        value = pl.lit(value, frame.collect_schema()[column])
        return len(frame.filter(OPERATORS[sign](pl.col(column), value)).collect())


class Duckdb:
    nan_is_greatest = True

    def values(self, paths, column):
        import duckdb

        rows = duckdb.execute(f'SELECT "{column}" FROM read_parquet({paths!r})').fetchall()
        return [value for (value,) in rows]

    def count(self, paths, column, sign, value):
        import duckdb

        query = f'SELECT count(*) FROM read_parquet({paths!r}) WHERE "{column}" {sign} ?'
        return duckdb.execute(query, [value]).fetchone()[0]


class Fastparquet:
    nan_is_greatest = False

    def values(self, paths, column, filters=None):
        import fastparquet
        import pandas as pd

        values = []
        for path in paths:
            file = fastparquet.ParquetFile(path)
            # It gives each field of a struct a column.
            fields = [name for name in file.columns if name.startswith(f"{column}.")]
            frame = file.to_pandas([column] if column in file.columns else fields, filters=filters)
            columns = [[None if cell is pd.NA else cell for cell in frame[name]] for name in frame]
            if column in file.columns:
                values += columns[0]
            else:
                names = [name.removeprefix(f"{column}.") for name in frame]
                rows = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
                values += [None if all(v is None for v in row.values()) else row for row in rows]
        return values

    def count(self, paths, column, sign, value):
        """Its filters only pass over row groups."""
        values = self.values(paths, column, [(column, sign, value)])
        return count_in(values, sign, value, self.nan_is_greatest)


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def count_in(values, sign, bound, nan_is_greatest):
    return sum(
        sign == ">" and nan_is_greatest if is_nan(value) else OPERATORS[sign](value, bound)
        for value in values
        if value is not None
    )


def plain(value):
    """Without NumPy's types and tuples."""
    if type(value) in (int, float, str, bytes):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def problem(reader, trial):
    paths, column = trial["paths"], trial["column"]
    expected = pickle.loads(Path(trial["expected"]).read_bytes())
    for sign, bound in trial["filters"]:
        kept = reader.count(paths, column, sign, bound)
        if kept != (right := count_in(expected, sign, bound, reader.nan_is_greatest)):
            return f"{sign} {bound!r:.40} keeps {kept} rows, not {right}"
    if trial["filters"]:
        return None
    found = plain(reader.values(paths, column))
    if len(found) != len(expected):
        return f"{len(found)} rows, not {len(expected)}"
    for row, (value, right) in enumerate(zip(found, expected, strict=True)):
        # pandas marks what is missing with NaN.
        is_missing = isinstance(reader, Fastparquet) and right is None and is_nan(value)
        # Unlike ==, repr tells 0.0 from -0.0 and 1 from True, and takes NaN for itself.
        if repr(value) != repr(right) and not is_missing:
            return f"row {row} is {value!r:.60}, not {right!r:.60}"
    return None


def main(library, trials):
    warnings.simplefilter("ignore")
    print(json.dumps(importlib.import_module(library).__version__), flush=True)
    reader = {"pyarrow": Pyarrow, "polars": Polars, "duckdb": Duckdb, "fastparquet": Fastparquet}
    for trial in pickle.loads(Path(trials).read_bytes()):
        try:
            verdict = problem(reader[library](), trial)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in polars is no Exception.
            verdict = f"{type(error).__name__}: {' '.join(str(error).split()):.120}"
        print(json.dumps(verdict), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
