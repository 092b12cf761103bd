"""Tables and payloads to TFRecord files."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import pyarrow as pa

from tfarrow import _options
from tfarrow._dataset import Dataset
from tfarrow._report import Watcher
from tfarrow._spec.spec import FeatureMap, SpecLike, as_spec
from tfarrow._write.destination import (
    Destination,
    FileOptions,
    PythonBatches,
    WriteResult,
    format_named,
    writer_settings,
)
from tfarrow._write.tables import batches_of

_PAYLOADS = pa.schema([("payload", pa.large_binary())])


class WriteOptions(FileOptions, total=False):
    threads: int | None
    filesystem: Any
    """A pyarrow or fsspec filesystem that the destination is in."""


def write_table(
    data: Any,
    destination: str | os.PathLike[str],
    features: SpecLike = None,
    *,
    sequence_features: FeatureMap | None = None,
    overwrite: bool = False,
    **options: Unpack[WriteOptions],
) -> WriteResult:
    """Writes each row as an Example, or as a SequenceExample if there are feature lists.

    Args:
        data: A pyarrow table, batch or reader, a pandas or polars frame, or anything else with
            `__arrow_c_stream__`.
        destination: A path or URI. `name@16` writes 16 shards of consecutive rows.
        features: Specs for the columns whose type does not say how to store them. A table that
            tfarrow has read remembers its own.
        sequence_features: Specs for the columns that are to be feature lists.
        overwrite: Replace the destination if it exists.
        **options: See `WriteOptions`.
    """
    target, settings = _prepare(destination, {**options}, overwrite)
    settings |= spec_setting(features, sequence_features)
    sources = data._files if isinstance(data, Dataset) else ()
    target.check(settings, overwrite, sources)
    return write_counted(target, *batches_of(data), settings, overwrite)


def write_records(
    records: Iterable[bytes],
    destination: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    **options: Unpack[WriteOptions],
) -> WriteResult:
    """Writes payloads that are already serialized: any iterable of bytes, or an Arrow binary array."""
    if isinstance(records, bytes | bytearray | str):
        raise TypeError("records must be an iterable of bytes; put a single payload in a list")
    if getattr(getattr(records, "dtype", None), "kind", None) == "S":
        raise TypeError(
            "NumPy's S dtype drops trailing NULs; keep payloads in a list or an object array"
        )
    target, settings = _prepare(destination, {**options}, overwrite)
    if isinstance(records, pa.Array | pa.ChunkedArray):
        batches, rows = batches_of(pa.table({"payload": records}))
    else:
        batches, rows = (
            payload_batches(records),
            len(records) if isinstance(records, list | tuple) else None,
        )
    return write_counted(target, batches, rows, settings | {"format": "records"}, overwrite)


def _prepare(
    destination: str | os.PathLike[str], options: dict[str, Any], overwrite: bool
) -> tuple[Destination, dict[str, Any]]:
    _options.refuse_unknown(options, WriteOptions)
    target = Destination.parse(destination, options.pop("filesystem", None), "tfrecord")
    if format_named(target.path + target.suffix) not in (None, "tfrecord"):
        raise ValueError(
            "this writes TFRecord files, but the destination's name says another format"
        )
    settings = writer_settings(options)
    target.check(settings, overwrite)
    return target, settings


def spec_setting(features: SpecLike, sequence_features: FeatureMap | None) -> dict[str, Any]:
    spec = as_spec(features, sequence_features)
    return {} if spec is None else {"spec": json.loads(spec.to_json())}


def payload_batches(records: Iterable[bytes]) -> PythonBatches:
    def batches() -> Iterator[pa.RecordBatch]:
        held, size = [], 0
        for record in records:
            if not isinstance(record, bytes | bytearray | memoryview):
                raise TypeError(f"a payload must be bytes, not {type(record).__name__}")
            held.append(record)
            size += len(record) + 64
            if size >= 8 << 20:
                yield pa.record_batch([held], schema=_PAYLOADS)
                held, size = [], 0
        yield pa.record_batch([held], schema=_PAYLOADS)

    return PythonBatches(_PAYLOADS, batches())


def write_counted(
    target: Destination,
    batches: Any,
    rows: int | None,
    settings: dict[str, Any],
    overwrite: bool,
    watcher: Watcher | None = None,
) -> WriteResult:
    """Equal shards of consecutive rows need the total first, so a stream of unknown length waits on disk."""
    if not target.shards or rows is not None:
        return target.write(batches, settings, overwrite, rows, watcher)
    with tempfile.TemporaryFile() as waiting:
        rows = 0
        with pa.ipc.new_stream(waiting, batches.schema) as writer:
            for batch in batches.batches:
                writer.write_batch(batch)
                rows += batch.num_rows
        waiting.seek(0)
        return target.write(
            PythonBatches(batches.schema, pa.ipc.open_stream(waiting)),
            settings,
            overwrite,
            rows,
            watcher,
        )
