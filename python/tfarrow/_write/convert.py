"""`convert`: files of one format to files of another."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import Any, Unpack, cast

from tfarrow import _options
from tfarrow._dataset import Dataset
from tfarrow._options import ReadOptions
from tfarrow._read import dataset
from tfarrow._report import Watcher
from tfarrow._sources.resolve import Source
from tfarrow._sources.stores import locate
from tfarrow._spec.spec import SpecLike
from tfarrow._write import columnar, tfrecords
from tfarrow._write.destination import (
    Destination,
    FileOptions,
    Format,
    WriteResult,
    batches_for_writing,
    writer_settings,
)
from tfarrow._write.progress import progress_bar


class _OutputOptions(FileOptions, total=False):
    row_group_bytes: int | None
    """The most that a Parquet row group holds, as Arrow arrays. By default 64 MiB."""
    row_group_rows: int | None


class ConvertOptions(ReadOptions, _OutputOptions, total=False):
    destination_filesystem: Any
    """Where the destination is, if not in `filesystem`."""


def convert(
    source: Source,
    destination: str | os.PathLike[str],
    features: SpecLike = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    format: Format | None = None,
    progress: bool = False,
    **options: Unpack[ConvertOptions],
) -> WriteResult:
    """Converts TFRecord files to Parquet, Arrow IPC or JSON Lines, or Parquet and Arrow to TFRecord.

    The destination appears whole or not at all, and memory stays bounded.

    Args:
        source: As for `dataset`.
        destination: Its ending names the format. A directory gets many Parquet files.
        features: As for `dataset`, or as for `write_table` when the source is Parquet or Arrow.
        overwrite: Replace the destination if it exists.
        resume: Continue an interrupted conversion to a directory.
        format: For a destination whose name does not say.
        progress: Show a progress bar on standard error.
        **options: See `ConvertOptions`.
    """
    _options.refuse_unknown(options, ConvertOptions)
    rest: dict[str, Any] = {**options}
    target = Destination.parse(
        destination, rest.pop("destination_filesystem", rest.get("filesystem")), format
    )
    settings = writer_settings(
        {"threads": rest.get("threads")}
        | {name: rest.pop(name, None) for name in _OutputOptions.__annotations__}
    )
    if resume and not target.is_directory:
        raise ValueError(
            "only a conversion to a directory can be resumed; end the destination with /"
        )
    data = dataset(source, features, **cast(ReadOptions, rest))
    if target.is_directory and target.format == "parquet":
        from tfarrow._write.directory import DirectoryJob

        result = DirectoryJob(data, target, settings).run(overwrite, resume, progress)
    else:
        target.check(settings, overwrite, data._files)
        if target.format == "tfrecord" and (source_format := columnar.format_of(data._files)):
            root = (
                locate(source, rest.get("filesystem"))[1]
                if isinstance(source, str | os.PathLike)
                else None
            )
            for name in ("source_column", "infer_records", "mixed"):
                if rest.get(name) is not None:
                    raise ValueError(f"{name} applies only to TFRecord sources")
            settings |= tfrecords.spec_setting(
                rest.get("overrides") or features, rest.get("sequence_features")
            )
            with progress_bar("converting", data._files, progress) as advance:
                batches, rows = columnar.read(
                    data._files, source_format, root, rest.get("columns"), advance
                )
                return target.write(batches, settings, overwrite, rows)
        reshapes = any(
            rest.get(name) is not None
            for name in ("columns", "overrides", "sequence_features", "source_column")
        )
        result = _from_records(
            data,
            target,
            settings,
            overwrite,
            progress,
            copies=target.format == "tfrecord" and features is None and not reshapes,
        )
    result.skipped.warn()
    return result


def _from_records(
    data: Dataset,
    target: Destination,
    settings: dict[str, Any],
    overwrite: bool,
    progress: bool,
    copies: bool,
) -> WriteResult:
    """With `copies`, the payloads pass through untouched, to be sharded or compressed anew."""
    if not copies and (guessed := data._guessed()):
        # Most data is alike throughout, and is then read only once.
        with contextlib.suppress(ValueError):
            return _from_records(guessed, target, settings, overwrite, progress, copies)
    if not copies and data._spec_json is None:
        with progress_bar("inferring", data._files, progress) as advance:
            data._settled_spec(Watcher(advance))
    with progress_bar("converting", data._files, progress) as advance:
        watcher = Watcher(advance)
        if copies:
            payloads = tfrecords.payload_batches(
                itertools.chain.from_iterable(data._reader(watcher).records())
            )
            rows = sum(data._reader().count()) if target.shards else None
            return target.write(
                payloads, settings | {"format": "records"}, overwrite, rows, watcher
            )
        rows = data._count(Watcher()) if target.shards else None
        return target.write(batches_for_writing(data, watcher), settings, overwrite, rows, watcher)
