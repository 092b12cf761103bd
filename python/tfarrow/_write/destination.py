"""What a destination's name asks for, and writing a stream of batches there."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import pyarrow as pa

from tfarrow import _native
from tfarrow._dataset import Dataset
from tfarrow._report import SkipReport, Watcher
from tfarrow._sources.files import File
from tfarrow._sources.resolve import SHARD_NAME, SHARD_PATTERN, shard_name
from tfarrow._sources.stores import Store, locate
from tfarrow._spec import arguments
from tfarrow._write.staging import Staging, refuse_existing

Format = Literal["parquet", "arrow", "jsonl", "tfrecord"]

_ENDINGS: dict[Format, str] = {
    "parquet": r"\.(parquet|parq|pq)$",
    "arrow": r"\.(arrow|feather|ipc)$",
    "jsonl": r"\.(jsonl|ndjson)$",
    "tfrecord": r"[.-](tfrecords?|tfrec|tfr)(-\d+-of-\d+)?(\.(gz|gzip|zlib|zz))?$",
}
_CODEC_ENDINGS = {".gz": "gzip", ".gzip": "gzip", ".zlib": "zlib", ".zz": "zlib"}
_SIZES = ("max_file_bytes", "row_group_bytes", "row_group_rows", "threads")


class FileOptions(TypedDict, total=False):
    compression: str | None
    """Parquet: zstd (the default), snappy, gzip, lz4 or none. Arrow: none, zstd or lz4.
    TFRecord: none, gzip or zlib; by default as the name ends."""
    compression_level: int | None
    max_file_bytes: int | None
    """Write as many files as it takes to keep each within this size."""


@dataclass(frozen=True)
class WriteResult:
    rows: int
    bytes: int
    """Written, over all the files."""
    files: list[str]
    skipped: SkipReport = field(default_factory=SkipReport)


def format_named(path: str) -> Format | None:
    return next(
        (known for known, ending in _ENDINGS.items() if re.search(ending, path, re.IGNORECASE)),
        None,
    )


def writer_settings(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return given | {
        name: arguments.size(given[name], name, least=1) for name in _SIZES if name in given
    }


@dataclass(frozen=True)
class Destination:
    store: Store
    path: str
    """Without any `@N`."""
    suffix: str
    """What follows the shard numbers."""
    shards: int | None
    format: Format
    is_directory: bool

    @classmethod
    def parse(
        cls, name: str | os.PathLike[str], filesystem: Any, format: Format | None
    ) -> Destination:
        if name == "-":
            raise ValueError("the destination must be a file or a directory, not standard output")
        store, path = locate(name, filesystem)
        if format is not None and format not in _ENDINGS:
            raise ValueError(f"format must be one of {', '.join(_ENDINGS)}, not {format!r}")
        entry = store.find(path)
        if path.endswith(("/", os.sep)) or (entry and entry.kind == "directory"):
            return cls(store, path, "", None, format or "parquet", is_directory=True)
        pattern = SHARD_PATTERN.fullmatch(path)
        whole = pattern["stem"] + (pattern["suffix"] or "") if pattern else path
        format = format or format_named(whole) or ("tfrecord" if pattern else None)
        if format is None:
            raise ValueError(
                f"cannot tell a format from the name {store.display(path)!r}; end it with .parquet, .arrow, "
                ".jsonl or .tfrecord, or with / for a directory, or give --format (format=)"
            )
        if pattern:
            count = arguments.size(int(pattern["count"]), "the number of shards", least=1)
            return cls(store, pattern["stem"], pattern["suffix"] or "", count, format, False)
        stem, ending = os.path.splitext(path)
        is_suffix = ending.lower() in _CODEC_ENDINGS or format != "tfrecord"
        return cls(
            store, stem if is_suffix else path, ending if is_suffix else "", None, format, False
        )

    def existing(self, is_sharded: bool) -> list[str]:
        """What writing here would replace. Shards of another count would be read along with ours."""
        if not is_sharded:
            return [path for path in [self.path + self.suffix] if self.store.find(path)]
        directory, stem = os.path.split(self.path)
        entries = self.store.children(directory) if self.store.find(directory or ".") else []
        shards = (
            (entry.path, SHARD_NAME.fullmatch(os.path.basename(entry.path))) for entry in entries
        )
        return [
            path
            for path, shard in shards
            if shard and (shard["stem"], shard["suffix"]) == (stem, self.suffix)
        ]

    def check(
        self, settings: dict[str, Any], overwrite: bool, sources: Sequence[File] = ()
    ) -> list[str]:
        """Fails before any work is done. Returns the files that will be replaced."""
        if self.is_directory:
            raise IsADirectoryError(
                f"{self.store.display(self.path)} is a directory; name a file in it, or shards such as data.tfrecord@16"
            )
        if self.shards and "max_file_bytes" in settings:
            raise ValueError("give either a number of shards or max_file_bytes, not both")
        existing = self.existing(bool(self.shards) or "max_file_bytes" in settings)
        refuse_sources(self.store, existing, sources)
        for path in existing:
            refuse_existing(self.store, path, overwrite)
        return existing

    def write(
        self,
        batches: Any,
        settings: dict[str, Any],
        overwrite: bool,
        rows: int | None = None,
        watcher: Watcher | None = None,
    ) -> WriteResult:
        """`rows` is needed to write a given number of shards."""
        replaced = self.check(settings, overwrite)
        settings = {"format": self.format, **settings}
        if self.format == "tfrecord":
            ending = os.path.splitext(self.path + self.suffix)[1]
            settings.setdefault("compression", _CODEC_ENDINGS.get(ending.lower()))
        if self.shards and rows is not None:
            each, extra = divmod(rows, self.shards)
            settings["rows_per_file"] = [each + (index < extra) for index in range(self.shards)]
        with Staging(self.store, overwrite) as staging:
            written = write_staged(batches, settings, staging, self.path + self.suffix, watcher)
            targets = [self.path + self.suffix]
            if self.shards or "max_file_bytes" in settings:
                targets = [
                    shard_name(self.path, index, len(written), self.suffix)
                    for index in range(len(written))
                ]
            staging.commit(targets)
        for stale in set(replaced).difference(targets):
            self.store.remove(stale)
        rows, size = map(sum, zip(*written, strict=True))
        return WriteResult(
            rows,
            size,
            [self.store.display(target) for target in targets],
            watcher.report if watcher else SkipReport(),
        )


def refuse_sources(store: Store, paths: Sequence[str], sources: Sequence[File]) -> None:
    identities = {store.identity(path) for path in paths}
    for source in sources if identities else ():
        if source.store.identity(source.path) in identities:
            raise ValueError(f"{source.name} is both a source and the destination")


@dataclass
class PythonBatches:
    """Batches made in Python. An exception would reach Rust as mere text, so it is kept here."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    error: BaseException | None = None

    def _watched(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self.batches
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            raise

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self._watched()).__arrow_c_stream__()


def batches_for_writing(data: Dataset, watcher: Watcher, **changes: Any) -> Any:
    """Unless Python must reshape them, batches go from reader to writer without leaving Rust."""
    return (
        PythonBatches(data.schema, data._batches(watcher, **changes))
        if data._nesting
        else data._stream(watcher, **changes)
    )


def write_staged(
    batches: Any, settings: dict[str, Any], staging: Staging, beside: str, watcher: Watcher | None
) -> list[tuple[int, int]]:
    """Each file's rows and bytes."""
    try:
        return _native.write(
            batches, json.dumps(settings), lambda: staging.open_next(beside), watcher
        )
    except RuntimeError:
        if isinstance(batches, PythonBatches) and batches.error:
            raise batches.error from None
        raise
