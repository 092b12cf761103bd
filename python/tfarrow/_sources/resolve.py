"""Expands directories, globs and shard patterns, and tells data from its neighbours."""

from __future__ import annotations

import codecs
import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, TypeAlias

from tfarrow import _native
from tfarrow._errors import TFRecordWarning, printable, warn
from tfarrow._sources.files import File, from_stream
from tfarrow._sources.stores import Entry, Store, is_visible

OneSource: TypeAlias = str | os.PathLike[str] | BinaryIO
Source: TypeAlias = OneSource | Iterable[OneSource]
"""A path, directory, glob, `name@N`, URI, binary file object or `"-"`, or a list of these."""

SHARD_PATTERN = re.compile(r"(?P<stem>.*)@(?P<count>\d+)(?P<suffix>\.[^/\\]*)?", re.DOTALL)
SHARD_NAME = re.compile(
    r"(?P<stem>.*)-(?P<index>\d{4,})-of-(?P<count>\d{4,})(?P<suffix>[^/\\]*)", re.DOTALL
)
# A `.spec` file is itself a TFRecord file, so unlike these it is never judged by its content.
_SIDECAR = re.compile(
    r".*\.(json|jsonl|txt|text|md|markdown|pbtxt|textproto)|readme|licen[cs]e|notice"
    r"|(?P<binary>.*(\.(crc|index|idx|tfindex)|[_-]index|_\$folder\$))",
    re.IGNORECASE | re.DOTALL,
)
_MAGIC = re.compile(r"[*?[]")
_MOST_SHARDS = 1_000_000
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


def resolve(store: Store, path: str, entry: Entry | None, found: list[Entry]) -> list[File]:
    """`entry` and `found` are the store's survey of `path`."""
    if entry and entry.kind == "stream":
        with open(path, "rb") as stream:
            return [from_stream(stream)]
    if entry and entry.kind == "file":
        entries = [entry]
    elif entry:
        entries = _data_files(store, found)
        _warn_of_mixed_splits(store, found, entries)
        _warn_of_uneven_shards(store, entries, "*")
    elif (pattern := SHARD_PATTERN.fullmatch(path)) and not re.search(r"[*?]", path):
        entries = _shards(store, pattern["stem"], int(pattern["count"]), pattern["suffix"] or "")
    else:
        entries = _data_files(store, _glob(store, path))
        _warn_of_uneven_shards(store, entries, os.path.basename(path) or "*")
    if not entries:
        problem = (
            "No TFRecord files in this directory"
            if entry
            else "No such file, and no TFRecord files match"
        )
        raise FileNotFoundError(errno.ENOENT, problem, store.display(path))
    return [File.of(store, entry) for entry in entries]


def _data_files(store: Store, entries: Iterable[Entry]) -> list[Entry]:
    def is_data(entry: Entry) -> bool:
        name = os.path.basename(entry.path)
        if sidecar := _SIDECAR.fullmatch(name):
            return _may_hold_records(store, entry.path, should_be_text=not sidecar["binary"])
        return not name.lower().endswith(".spec")

    return sorted(filter(is_data, set(entries)))


def _may_hold_records(store: Store, path: str, should_be_text: bool) -> bool:
    """A shard under a misleading name must not be lost, even if it is damaged."""
    try:
        head = store.read(path, _HEAD_BYTES)
    except (FileNotFoundError, PermissionError):
        return False
    is_text = b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return (should_be_text and not is_text) or _native.recognise(head)[1]


def _glob(store: Store, path: str) -> Iterator[Entry]:
    # Directories that exist are taken as they are spelled, brackets and all.
    directory = os.path.dirname(path)
    while _MAGIC.search(directory) and not store.find(directory):
        directory = os.path.dirname(directory)
    patterns = [name for name in path[len(directory) :].replace(os.sep, "/").split("/") if name]
    start = store.find(directory or ".") if _MAGIC.search(path) else None
    for entry in _expand(store, start._replace(path=directory), patterns, set()) if start else []:
        yield from store.walk(entry.path) if entry.kind == "directory" else [entry]


def _expand(store: Store, entry: Entry, patterns: list[str], seen: set[object]) -> Iterator[Entry]:
    """The `glob` module would pass over a directory that it cannot list, and knows no buckets."""
    if not patterns:
        yield entry
        return
    if (
        entry.kind != "directory"
        or (state := (store.identity(entry.path or "."), len(patterns))) in seen
    ):
        return
    seen.add(state)
    pattern = patterns[0]
    # A wildcard must not lead into `_temporary`, where Hadoop leaves unfinished copies.
    children = {os.path.basename(child.path): child for child in sorted(store.children(entry.path))}
    names = [name for name in children if is_visible(name) or not is_visible(pattern)]
    if pattern == "**":
        yield from _expand(store, entry, patterns[1:], seen)
    as_set, as_text = (
        [name for name in names if fnmatchcase(name, each)]
        for each in (pattern, pattern.replace("[", "[[]"))
    )
    if as_set and as_text and as_set != as_text:
        raise ValueError(
            f"{pattern!r} matches both {as_set[0]!r} and {as_text[0]!r}; write [[] for a literal bracket"
        )
    for name in as_set or as_text:
        yield from _expand(
            store, children[name], patterns if pattern == "**" else patterns[1:], seen
        )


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
                f"{store.display(stem)}@{count} is ambiguous; add one of the endings {others}"
            )
        suffix = others[0]
    missing = next((index for index in range(count) if index not in found[suffix]), None)
    if missing is not None:
        present = sum(index < count for index in found[suffix])
        problem = f"{count - present} of {count} shards are missing, the first being"
        raise FileNotFoundError(
            errno.ENOENT, problem, store.display(shard_name(stem, missing, count, suffix))
        )
    return [found[suffix][index] for index in range(count)]


def shard_name(stem: str, index: int, count: int, suffix: str) -> str:
    return f"{stem}-{index:05}-of-{count:05}{suffix}"


def _warn_of_mixed_splits(store: Store, found: list[Entry], data: list[Entry]) -> None:
    for directory in (
        os.path.dirname(entry.path) for entry in found if entry.path.endswith("dataset_info.json")
    ):
        shards = (
            SHARD_NAME.fullmatch(entry.path)
            for entry in data
            if os.path.dirname(entry.path) == directory
        )
        if len({shard["stem"] for shard in shards if shard}) > 1:
            name = printable(store.display(directory))
            warn(
                TFRecordWarning(
                    f"all the splits of {name} are read together; name that folder and a split to choose"
                )
            )


def _warn_of_uneven_shards(store: Store, entries: list[Entry], wanted: str) -> None:
    """Only shards whose names would match `wanted` count as missing."""
    sets = defaultdict[tuple[str, int], list[re.Match[str]]](list)
    for entry in entries:
        if (shard := SHARD_NAME.fullmatch(entry.path)) and int(shard["count"]) <= _MOST_SHARDS:
            sets[shard["stem"], int(shard["count"])].append(shard)
    for (stem, count), shards in sets.items():
        name = printable(f"{store.display(stem)}-*-of-{count:05}")
        indices = {int(shard["index"]) for shard in shards}
        pattern = wanted if fnmatchcase(os.path.basename(shards[0][0]), wanted) else "*"
        # Some writers number their shards from 1.
        first = 1 if count in indices else 0
        absent = set(range(first, first + count)) - indices
        names = (
            shard_name(os.path.basename(stem), index, count, shards[0]["suffix"])
            for index in absent
        )
        if missing := sum(fnmatchcase(each, pattern) for each in names):
            warn(TFRecordWarning(f"{missing} of the {count} shards of {name} are missing"))
        if len(indices) < len(shards):
            warn(
                TFRecordWarning(
                    f"some shards of {name} are there under several endings, and each copy is read"
                )
            )
