"""The functions that open and read files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import pyarrow as pa

from tfarrow import _native
from tfarrow._dataset import Dataset, table_of
from tfarrow._options import ReadOptions, RecordOptions, takes
from tfarrow._report import Watcher
from tfarrow._sources.opening import Source, Sources, open_sources
from tfarrow._spec.spec import Spec, SpecLike, loaded


def open_plan(
    source: Source, features: SpecLike, options: Mapping[str, Any], merges_splits: bool = False
) -> tuple[_native.ReadPlan, Sources]:
    """Every interface starts here. The options are checked before any file is looked at."""
    checked = _native.ReadOptions(loaded(features), dict(options))
    found = open_sources(
        source,
        options.get("filesystem"),
        options.get("split"),
        merges_splits,
        checked.feature_names,
    )
    return _native.ReadPlan([*map(_native.Input, found.files)], checked, found.description), found


def read_plan(source: Source, features: SpecLike, options: Mapping[str, Any]) -> _native.ReadPlan:
    """For reading, where shards that are missing are only warned of."""
    plan, found = open_plan(source, features, options)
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
    return Dataset(read_plan(source, features, options))


@takes(ReadOptions)
def read_table(
    source: Source, features: SpecLike = None, **options: Unpack[ReadOptions]
) -> pa.Table:
    """Reads TFRecord files into an Arrow table. `source` and `features` are as for `dataset`."""
    return table_of(read_plan(source, features, options).all_batches_with_text_fallback)


@takes(ReadOptions)
def infer_spec(source: Source, **options: Unpack[ReadOptions]) -> Spec:
    """The tightest spec that fits every record. `source` is as for `dataset`."""
    with Watcher() as watcher:
        return Spec(read_plan(source, None, options).spec(watcher))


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
