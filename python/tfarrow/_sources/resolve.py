"""Expands directories, globs and shard patterns, and tells data from its neighbours."""

from __future__ import annotations

import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, TypeAlias

from tfarrow import _native
from tfarrow._errors import TFRecordWarning, printable, warn
from tfarrow._sources.files import File, from_stream
from tfarrow._sources.stores import Entry, Store

OneSource: TypeAlias = str | os.PathLike[str] | BinaryIO
Source: TypeAlias = OneSource | Iterable[OneSource]
"""A path, directory, glob, `name@N`, URI, binary file object or `"-"`, or a list of these."""

SHARD_PATTERN = re.compile(r"(?P<stem>.*)@(?P<count>\d+)(?P<suffix>\.[^/\\]*)?", re.DOTALL)
SHARD_NAME = re.compile(
    r"(?P<stem>.*)-(?P<index>\d{4,})-of-(?P<count>\d{4,})(?P<suffix>[^/\\]*)", re.DOTALL
)
# A `.spec` file is itself a TFRecord file, so unlike these it is never judged by its content.
_SIDECAR = re.compile(
    r".*(\.(json|jsonl|txt|text|md|markdown|pbtxt|textproto|crc|index|idx|tfindex)|[_-]index|_\$folder\$)"
    r"|readme|licen[cs]e|notice",
    re.IGNORECASE | re.DOTALL,
)
_MAGIC = re.compile(r"[*?[]")
_HEAD_BYTES = 512 << 10


def each_source(source: Any) -> list[Any]:
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return [source]
    if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
        raise TypeError(
            f"a source is a path, a binary file or a list of them, not {type(source).__name__}; "
            "wrap a file's contents in io.BytesIO, or give serialized Examples to parse_example"
        )
    sources = [one for part in source for one in each_source(part)]
    if not sources:
        raise FileNotFoundError("the list of sources is empty")
    return sources


def resolve(store: Store, path: str, entry: Entry | None) -> list[File]:
    """`entry` is what `store` has at `path`."""
    if entry and entry.kind == "stream":
        with open(path, "rb") as stream:
            return [from_stream(stream)]
    if entry and entry.kind == "file":
        entries = [entry]
    elif entry:
        entries = _data_files(store, store.walk(path, _is_visible))
        _warn_of_missing_shards(store, entries)
    elif (pattern := SHARD_PATTERN.fullmatch(path)) and not re.search(r"[*?]", path):
        entries = _shards(store, pattern["stem"], int(pattern["count"]), pattern["suffix"] or "")
    else:
        entries = _data_files(store, _glob(store, path))
    if not entries:
        problem = (
            "No TFRecord files in this directory"
            if entry
            else "No such file, and no TFRecord files match"
        )
        raise FileNotFoundError(errno.ENOENT, problem, store.display(path))
    return [File.of(store, entry) for entry in entries]


def _is_visible(name: str) -> bool:
    return not name.startswith(("_", "."))


def _data_files(store: Store, entries: Iterable[Entry]) -> list[Entry]:
    def is_data(entry: Entry) -> bool:
        name = os.path.basename(entry.path)
        if not _is_visible(name) or name.lower().endswith(".spec"):
            return False
        # A shard under a misleading name must not be lost.
        return not _SIDECAR.fullmatch(name) or _holds_records(store, entry.path)

    return sorted(filter(is_data, set(entries)))


def _holds_records(store: Store, path: str) -> bool:
    try:
        return _native.recognise(store.read(path, _HEAD_BYTES))[1]
    except (FileNotFoundError, PermissionError):
        return False


def _glob(store: Store, path: str) -> Iterator[Entry]:
    # Directories that exist are taken as they are spelled, brackets and all.
    directory = os.path.dirname(path)
    while _MAGIC.search(directory) and not store.find(directory):
        directory = os.path.dirname(directory)
    pattern = path[len(directory) :].lstrip("/" + os.sep)
    for entry in store.glob(directory, pattern) if _MAGIC.search(pattern) else []:
        # A wildcard must not lead into `_temporary`, where Hadoop leaves unfinished copies.
        names = re.split(r"[/\\]", entry.path[len(directory) :])
        if all(_is_visible(name) or name in pattern.split("/") for name in names):
            yield from store.walk(entry.path, _is_visible) if entry.kind == "directory" else [entry]


def _shards(store: Store, stem: str, count: int, suffix: str) -> list[Entry]:
    directory, found = os.path.dirname(stem), defaultdict[str, dict[int, Entry]](dict)
    entries = store.children(directory) if store.find(directory or ".") else []
    for entry in entries:
        shard = SHARD_NAME.fullmatch(os.path.basename(entry.path))
        if shard and (shard["stem"], int(shard["count"])) == (os.path.basename(stem), count):
            found[shard["suffix"]][int(shard["index"])] = entry
    others = sorted(each for each in found if not _SIDECAR.fullmatch(each) and each != ".spec")
    if not suffix and suffix not in found and others:
        if len(others) > 1:
            raise ValueError(
                f"{store.display(stem)}@{count} could mean several sets of shards; add one of the endings {others}"
            )
        suffix = others[0]
    missing = next((index for index in range(count) if index not in found[suffix]), None)
    if missing is not None:
        problem = f"{count - len(found[suffix])} of {count} shards are missing, the first being"
        raise FileNotFoundError(
            errno.ENOENT, problem, store.display(shard_name(stem, missing, count, suffix))
        )
    return [found[suffix][index] for index in range(count)]


def shard_name(stem: str, index: int, count: int, suffix: str) -> str:
    return f"{stem}-{index:05}-of-{count:05}{suffix}"


def _warn_of_missing_shards(store: Store, entries: list[Entry]) -> None:
    sets = defaultdict[tuple[str, int], set[int]](set)
    for entry in entries:
        if shard := SHARD_NAME.fullmatch(entry.path):
            sets[shard["stem"], int(shard["count"])].add(int(shard["index"]))
    for (stem, count), indices in sets.items():
        if len(indices) < count:
            name = printable(f"{store.display(stem)}-*-of-{count:05}")
            warn(
                TFRecordWarning(
                    f"{count - len(indices)} of the {count} shards of {name} are missing"
                )
            )
