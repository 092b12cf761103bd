"""The functions that open and read files."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any, Unpack

import pyarrow as pa

from tfarrow import _options
from tfarrow._dataset import Dataset
from tfarrow._options import ReadOptions, RecordOptions
from tfarrow._report import Watcher
from tfarrow._sources.files import File, from_stream
from tfarrow._sources.resolve import Source, each_source, resolve
from tfarrow._sources.stores import locate
from tfarrow._spec.spec import Spec, SpecLike, as_spec, feature_map
from tfarrow._tfds import folder
from tfarrow._tfds.description import Description
from tfarrow._tfds.nesting import Nesting


def dataset(source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]) -> Dataset:
    """Opens TFRecord files lazily.

    Args:
        source: A path, directory, glob, `name@N` shard pattern, URI or binary file object, or a
            list of these. Compression is recognised by content.
        features: A dict of names to features, a `Spec`, or the path of a spec file. By default,
            the spec is inferred from every record.
        **options: See `ReadOptions`.
    """
    _options.refuse_unknown(options, ReadOptions)
    settings = _options.checked(options)
    spec = as_spec(features, options.get("sequence_features"))
    if spec is not None and "overrides" in settings:
        raise ValueError("overrides changes an inferred spec; with a spec of your own, change that")
    files, described = _open(each_source(source), options.get("filesystem"), options.get("split"))
    columns, nesting = settings.pop("columns", None), None
    if spec is None and described is not None:
        overrides = feature_map(options.get("overrides"), "overrides")
        nesting = Nesting.of(described, overrides)
        spec = Spec({**nesting.features(), **overrides}, sort_columns=True)
        if not described.is_complete:
            settings |= _options.checked({**options, "columns": None, "overrides": spec}) | {
                "trust_overrides": True
            }
            spec = None
        else:
            settings.pop("overrides", None)
    source_column = options.get("source_column")
    opened = Dataset(
        files,
        settings,
        None if spec is None else spec.to_json(),
        spec is None,
        source_column,
        nesting,
    )
    if columns is not None:
        opened = opened.select(
            [*columns, source_column] if source_column and source_column not in columns else columns
        )
    if spec is not None:
        _ = opened._plan  # A bad spec fails here, not at the first read.
    return opened


def _open(
    sources: list[Any], filesystem: Any, split: str | None
) -> tuple[list[File], Description | None]:
    """The files, and what their TensorFlow Datasets folder says of them, if they have one."""

    def open_one(source: Any) -> tuple[list[File], Description | None]:
        if not isinstance(source, str | os.PathLike):
            found = [from_stream(source)]
        elif source == "-":
            found = [from_stream(sys.stdin.buffer, "<stdin>")]
        else:
            store, path = locate(source, filesystem)
            entry, inside = store.survey(path)
            if opened := folder.open_split(store, path, inside, split):
                return opened
            found = resolve(store, path, entry, inside)
        if split is not None:
            raise ValueError(
                "split= needs a TensorFlow Datasets folder, which has a dataset_info.json"
            )
        return found, None

    if len(sources) > 1 and (filesystem is not None or "://" in str(sources[0])):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(16) as pool:
            results = list(pool.map(open_one, sources))
    else:
        results = [open_one(source) for source in sources]
    if any(described != results[0][1] for _, described in results):
        raise ValueError(
            "a TensorFlow Datasets folder can only be read with others that have the same features"
        )
    return [file for files, _ in results for file in files], results[0][1]


def read_table(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> pa.Table:
    """Reads TFRecord files into an Arrow table. The arguments are those of `dataset`."""
    return dataset(source, features, **options).to_table()


def infer_spec(source: Source, **options: Unpack[ReadOptions]) -> Spec:
    """The tightest spec that fits every record. The arguments are those of `dataset`."""
    opened, watcher = dataset(source, **options), Watcher()
    opened._settled_spec(watcher)
    watcher.report.warn()
    return opened.spec


def read_records(source: Source, **options: Unpack[RecordOptions]) -> Iterator[bytes]:
    """Streams the raw payloads, with checksums verified, whatever messages they are."""
    _options.refuse_unknown(options, RecordOptions)
    watcher = Watcher()
    chunks = dataset(source, {}, **options)._reader(watcher).records()

    def payloads() -> Iterator[bytes]:
        try:
            for chunk in chunks:
                yield from chunk
        finally:
            watcher.report.warn()

    return payloads()
