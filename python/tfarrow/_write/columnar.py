"""Parquet and Arrow IPC files as the source of a conversion."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tfarrow._sources.files import File
from tfarrow._sources.stores import LocalStore
from tfarrow._write.destination import PythonBatches

_BATCH_BYTES = 16 << 20


def format_of(files: Sequence[File]) -> str | None:
    head = files[0].store.read(files[0].path, 6)
    return "parquet" if head.startswith(b"PAR1") else "ipc" if head == b"ARROW1" else None


def read(
    files: Sequence[File],
    format: str,
    root: str | None,
    columns: Sequence[str] | None,
    on_progress: Callable[[int], object] | None,
) -> tuple[PythonBatches, int]:
    """The batches and the number of rows. `name=value` directories under `root` become columns."""
    import pyarrow.dataset

    store = files[0].store
    if any(type(file.store) is not type(store) for file in files):
        raise ValueError("Parquet and Arrow sources must all be on one filesystem")
    where: dict[str, Any] = {"format": format, "filesystem": getattr(store, "filesystem", None)}
    if root is not None:
        where |= {
            "partitioning": "hive",
            "partition_base_dir": os.path.abspath(root) if isinstance(store, LocalStore) else root,
        }
    paths = [file.path for file in files]
    found = pyarrow.dataset.dataset(paths, **where)
    fragments = list(found.get_fragments())
    # Left alone, pyarrow would drop the columns that the first file lacks.
    schema = pa.unify_schemas(
        [found.schema, *(fragment.physical_schema for fragment in fragments)],
        promote_options="permissive",
    )
    counts = [fragment.count_rows() for fragment in fragments]

    def batches() -> Iterator[pa.RecordBatch]:
        for file, fragment, rows in zip(files, fragments, counts, strict=True):
            size = file.stamp().size
            rows_at_once = max(1, min(65_536, _BATCH_BYTES * rows // max(size, 1)))
            for batch in fragment.to_batches(
                schema, columns=columns, batch_size=rows_at_once, batch_readahead=2
            ):
                yield batch
                if on_progress:
                    on_progress(size * batch.num_rows // max(rows, 1))

    for name in set(columns or ()).difference(schema.names):
        raise ValueError(f"there is no column named {name!r}")
    chosen = schema if columns is None else pa.schema(map(schema.field, columns), schema.metadata)
    return PythonBatches(chosen, batches()), sum(counts)
