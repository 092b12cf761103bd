"""Parquet and Arrow IPC files as the source of a conversion."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tfarrow._sources.files import File
from tfarrow._sources.stores import LocalStore
from tfarrow._write.destination import PythonBatches

_SPEC_KEY = b"tfarrow.spec"
_BATCH_BYTES = 16 << 20
_EXACT_INTEGER = re.compile(r"0|-?[1-9][0-9]*|__HIVE_DEFAULT_PARTITION__")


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
    if root is not None and (exact := _without_lossy_integers(found, where["partition_base_dir"])):
        found = pyarrow.dataset.dataset(paths, **where | {"partitioning": exact})
    fragments = list(found.get_fragments())
    schema = _united(found.schema, fragments, files)
    counts = [fragment.count_rows() for fragment in fragments]

    def batches() -> Iterator[pa.RecordBatch]:
        for file, fragment, rows in zip(files, fragments, counts, strict=True):
            size = file.stamp().size
            rows_at_once = max(1, min(65_536, _BATCH_BYTES * rows // max(size, 1)))
            for batch in fragment.to_batches(
                schema, columns=chosen.names, batch_size=rows_at_once, batch_readahead=2
            ):
                yield batch
                if on_progress:
                    on_progress(size * batch.num_rows // max(rows, 1))

    for name in set(columns or ()).difference(schema.names):
        raise ValueError(f"there is no column named {name!r}")
    chosen = schema if columns is None else pa.schema(map(schema.field, columns), schema.metadata)
    return PythonBatches(chosen, batches()), sum(counts)


def _without_lossy_integers(found: Any, root: str) -> Any:
    """pyarrow reads `zip=007` as 7. Returns a partitioning that keeps such values text, if any are."""
    import pyarrow.dataset

    folders = {folder for path in found.files for folder in path.removeprefix(root).split("/")[:-1]}
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    lossy = {name for name, value in pairs if not _EXACT_INTEGER.fullmatch(value)}
    inferred = list(found.partitioning.schema) if lossy else []
    kept = [field.with_type(pa.string()) if field.name in lossy else field for field in inferred]
    if kept == inferred:
        return None
    return pyarrow.dataset.partitioning(pa.schema(kept), flavor="hive")


def _united(schema: pa.Schema, fragments: list[Any], files: Sequence[File]) -> pa.Schema:
    """Left alone, pyarrow would drop the columns, and the spec, that the first file lacks."""
    maps: dict[str, dict[str, Any]] = {"features": {}, "sequence_features": {}}
    for fragment, file in zip(fragments, files, strict=True):
        own = fragment.physical_schema
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"{file.name} does not fit the files before it: {error}") from None
        spec = json.loads((own.metadata or {}).get(_SPEC_KEY, "{}"))
        for name, other in itertools.permutations(maps):
            only_here = spec.get(name, {}).keys() - spec.get(other, {}).keys()
            for clash in only_here & (maps[other].keys() - maps[name].keys()):
                raise ValueError(
                    f"{file.name}: {clash!r} is a feature list in some files and not in others"
                )
        for name, features in maps.items():
            features.update(spec.get(name, {}))
    # pandas stores the leftover row numbers of a filtered frame as a column.
    kept = [
        field
        for field in schema
        if not (field.name == "__index_level_0__" and pa.types.is_integer(field.type))
    ]
    return pa.schema(kept, {_SPEC_KEY: json.dumps(maps)})
