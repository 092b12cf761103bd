"""The functions that open and read files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from tfarrow import _frames, _native
from tfarrow._dataset import Dataset, dataset_of
from tfarrow._options import FileOptions, ReadOptions, RecordOptions, takes
from tfarrow._query.filters import as_filter
from tfarrow._report import Watcher, table_of
from tfarrow._sources.indexes import name_in
from tfarrow._sources.opening import Request, Source, Sources, open_sources
from tfarrow._spec.messages import with_message_type
from tfarrow._spec.spec import Spec, SpecLike, loaded

if TYPE_CHECKING:
    import pandas
    import polars


def open_plan(
    source: Source, features: SpecLike, options: Mapping[str, Any], **how: Any
) -> tuple[_native.ReadPlan, Sources]:
    """Every interface starts here. The options are checked before any file is looked at.

    `how` has fields of `Request`. Only the command line gives the option `rows`, a slice.
    """
    found, plan = find_sources(source, features, options, **how)
    return plan(), found


def find_sources(
    source: Source, features: SpecLike, options: Mapping[str, Any], **how: Any
) -> tuple[Sources, Callable[[], _native.ReadPlan]]:
    """The files, and what makes the plan for them if they hold records."""
    checked = _native.ReadOptions(loaded(features), with_message_type(options))
    filter = None if (given := options.get("filter")) is None else as_filter(given)
    how.setdefault("allows_gaps", options.get("on_error") == "skip")
    request = Request(options.get("split"), options, [*checked.feature_names], **how)
    found = open_sources(source, options.get("filesystem"), request)

    def plan() -> _native.ReadPlan:
        inputs = [*map(_native.Input, found.files)]
        whole = _native.ReadPlan(inputs, checked, found.description, filter, found.other_folders)
        return whole.sliced(rows.start, rows.stop) if (rows := options.get("rows")) else whole

    return found, plan


def read_plan(
    source: Source, features: SpecLike, options: Mapping[str, Any], **how: Any
) -> _native.ReadPlan:
    """For reading, where shards that are missing are only warned of."""
    plan, found = open_plan(source, features, options, **how)
    found.warn()
    return plan


@takes(ReadOptions)
def dataset(source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]) -> Dataset:
    """Opens TFRecord files lazily.

    Args:
        source: A path, directory, glob, `name@N` shard pattern, URI or binary file object, or a
            list of these. Compression is recognised by content.
        features: A dict of names to features, a `Spec`, or the path of a spec file. By default,
            the spec is inferred from every record.
    """
    return dataset_of(read_plan(source, features, options))


@takes(ReadOptions)
def read_table(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> pa.Table:
    """Reads TFRecord files into an Arrow table. `source` and `features` are as for `dataset`."""
    return table_of(read_plan(source, features, options).all_batches_with_text_fallback)


@takes(ReadOptions)
def read_pandas(
    source: Source,
    features: SpecLike = None,
    *,
    dtype_backend: _frames.DtypeBackend = None,
    **options: Unpack[ReadOptions],
) -> pandas.DataFrame:
    """Reads TFRecord files into a pandas frame. `source` and `features` are as for `dataset`.

    Integers never pass through floats: with nulls they get pandas' nullable dtypes. Lists become
    NumPy arrays. `dtype_backend` is as in pandas' own readers.
    """
    _frames.check_pandas(dtype_backend)
    return _frames.to_pandas(
        read_table(source, features, **options), dtype_backend, options.get("threads")
    )


@takes(ReadOptions)
def read_polars(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> polars.DataFrame:
    """Reads TFRecord files into a polars frame. `source` and `features` are as for `dataset`."""
    _frames.check_polars()
    return _frames.to_polars(read_table(source, features, **options))


@takes(ReadOptions)
def infer_spec(source: Source, **options: Unpack[ReadOptions]) -> Spec:
    """The tightest spec that fits every record. `source` is as for `dataset`."""
    with Watcher() as watcher:
        return Spec(read_plan(source, None, options).spec(watcher))


@takes(FileOptions)
def read_scalars(source: Source, **options: Unpack[FileOptions]) -> pa.Table:
    """The curves in TensorBoard's logs, with the columns run, tag, step, wall_time and value.

    Of a directory, it reads the files with "tfevents" in their names. A run is the folder that
    holds a file, relative to that directory. A step that was logged twice is there twice.
    """
    plan, found = open_plan(
        source, None, {**options, "message": "tensorflow.Event"}, only_logs=True
    )
    root = os.path.commonpath([file.root for file in found.files if file.root] or [""])
    runs = [
        name_in(root, file).rpartition("/")[0] or "." if file.root else "." for file in found.files
    ]
    return table_of(lambda watcher: plan.scalars(runs, watcher))


@takes(RecordOptions)
def read_records(source: Source, **options: Unpack[RecordOptions]) -> Iterator[bytes]:
    """Streams the raw payloads, with checksums verified, whatever messages they are."""
    watcher = Watcher()
    chunks = read_plan(source, {}, options).payloads(watcher)

    def payloads() -> Iterator[bytes]:
        with watcher:
            for chunk in chunks:
                yield from chunk

    return payloads()
