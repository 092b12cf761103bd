"""From what a user names to the files to read."""

import contextlib
import errno
import itertools
import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

from tfarrow import _native
from tfarrow._errors import TFRecordError, TFRecordWarning, warn
from tfarrow._report import Watcher
from tfarrow._sources import indexes, shards, splits, tfds
from tfarrow._sources.files import File, Folders, from_stream, seekable
from tfarrow._sources.globs import glob
from tfarrow._sources.locate import locate
from tfarrow._sources.neighbours import has_a_csv_name, is_log, sort_out
from tfarrow._sources.stores import INDEX_NAME, Entry, Store

type OneSource = str | os.PathLike[str] | BinaryIO
type Source = OneSource | Iterable[OneSource]
"""A path, directory, glob, `name@N`, URI, binary file object or `"-"`, or a list of these."""

_NULL_FOLDER = b"__HIVE_DEFAULT_PARTITION__"


@dataclass
class _Tally(Watcher):
    damaged: Counter[str | None] = field(default_factory=Counter)

    def skip(self, error: TFRecordError, size: int) -> None:
        self.damaged[error.path] += error.kind != "incomplete"


@dataclass(frozen=True)
class Request:
    split: object = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """How to count records for a slice."""
    features: Collection[str] = ()
    """Those of a spec, which may name `key=value` folders above the sources too."""
    merges_splits: bool = False
    """All the splits of a TensorFlow Datasets folder may be read unasked."""
    allows_gaps: bool = False
    """A shard that such a folder lists may be missing."""
    uses_indexes: bool = True
    only_logs: bool = False
    """Of a directory, only TensorBoard's files are wanted."""
    allows_csv: bool = False
    """Where there is nothing else, CSV files are what is meant."""

    def count(self, files: Sequence[File], most: int | None) -> list[int]:
        """A damaged record keeps its number, so it counts too."""

        def attempt(on_error: str, watcher: Watcher | None) -> list[int]:
            options = {name: self.options.get(name) for name in ("threads", "max_record_bytes")}
            checked = _native.ReadOptions({}, options | {"on_error": on_error})
            plan = _native.ReadPlan([*map(_native.Input, seekable([*files]))], checked, None, None)
            return (plan if most is None else plan.limited(most)).count_by_input(watcher)

        try:
            return attempt("raise", None)
        except TFRecordError:
            if self.options.get("on_error") != "skip":
                raise
        counts = attempt("skip", tally := _Tally())
        return [count + tally.damaged[file.name] for file, count in zip(files, counts, strict=True)]


@dataclass
class Sources:
    files: list[File]
    roots: list[str] = field(default_factory=list)
    """The directories that were named, or that hold what was."""
    description: _native.Description | None = None
    """What their TensorFlow Datasets folder says of the files."""
    tables: list[File] = field(default_factory=list)
    """Parquet and Arrow files that were passed over."""
    problems: list[TFRecordError] = field(default_factory=list)
    """Shards that are missing or doubled."""
    gaps: list[TFRecordError] = field(default_factory=list)
    """Those of the problems that leave a whole directory incomplete."""
    indexes: list[File] = field(default_factory=list)
    """Those that were met in the listing."""
    is_split: bool = False
    """Whether its own metadata has chosen the files."""
    directories: list[str] = field(default_factory=list)
    """Those of the roots whose files are all here."""
    other_folders: list[Folders] = field(default_factory=list)
    """Those of all the files that a split was chosen from."""

    def warn(self) -> None:
        for problem in self.problems:
            warn(TFRecordWarning(str(problem)))


def _each(source: Any) -> list[Any]:
    if isinstance(source, str | os.PathLike | File) or hasattr(source, "read"):
        return [source]
    if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
        raise TypeError(
            f"a source is a path, a binary file or a list of them, not {type(source).__name__}; "
            "wrap a file's contents in io.BytesIO, or give serialized Examples to parse_example"
        )
    sources = [one for part in source for one in _each(part)]
    if not sources:
        raise FileNotFoundError("the list of sources is empty")
    return sources


def open_sources(source: Source, filesystem: Any, request: Request) -> Sources:
    split = None if request.split is None else splits.parse(request.split)

    def open_one(one: Any) -> Sources:
        if isinstance(one, File):
            return Sources([one])
        if isinstance(one, str | os.PathLike) and one != "-":
            return _open_path(*locate(one, filesystem), split, request)
        return Sources(
            [from_stream(sys.stdin.buffer, "<stdin>") if one == "-" else from_stream(one)]
        )

    sources = _each(source)
    if len(sources) > 1 and (filesystem is not None or "://" in str(sources[0])):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(16) as pool:
            parts = list(pool.map(open_one, sources))
    else:
        parts = list(map(open_one, sources))
    found = Sources([], description=parts[0].description, is_split=parts[0].is_split)
    for part in parts:
        if (part.description, part.is_split) != (found.description, found.is_split):
            raise ValueError(
                "a TensorFlow Datasets folder can only be read with others that have the same features"
            )
        for name in ("files", "roots", "tables", "problems", "gaps", "indexes", "directories"):
            getattr(found, name).extend(getattr(part, name))
    if request.uses_indexes:
        found.files = indexes.attach(found.files, [*found.indexes, *_indexes_around(found)])

    levels = zip(*map(_names, found.roots), strict=False)
    depth = len([*itertools.takewhile(lambda names: len({*names}) == 1, levels)])
    if split is not None and not found.is_split:
        for file in found.files:
            # What is wrong with another split's folders is no fault of this one.
            with contextlib.suppress(ValueError):
                found.other_folders.append(_in_folders(file, depth, request.features).folders)
        found.files = splits.by_names(found.files, split, request.count)
    found.files, found.tables = (
        seekable([_in_folders(file, depth, request.features) for file in each])
        for each in (found.files, found.tables)
    )
    return found


def _indexes_around(found: Sources) -> Iterator[File]:
    stores = {file.root: file.store for file in found.files if not file.owner}
    listed = set(found.directories)
    for root, store in stores.items():
        yield from (File.of(store, each) for each in indexes.around(store, root, root in listed))


def _open_path(
    store: Store, path: str, split: list[splits.Part] | None, request: Request
) -> Sources:
    entry, inside = store.survey(path)

    def found(root: str, entries: list[Entry], **more: Any) -> Sources:
        root = store.absolute(root)
        files = [File.of(store, each, root=root) for each in entries]
        listed = [File.of(store, each) for each in inside if _is_index(each)]
        whole = [root] * bool(entry and entry.kind == "directory")
        return Sources(files, [root], indexes=listed, directories=whole, **more)

    if opened := tfds.open_split(store, path, inside, split, request.merges_splits, request.count):
        tfds.refuse_missing([] if request.allows_gaps else opened.missing)
        gaps = (
            [shards.absence(opened.missing, len(opened.files), store.display(path))]
            if opened.missing
            else []
        )
        sources = found(
            path, [], description=opened.description, problems=gaps, gaps=gaps, is_split=True
        )
        return replace(
            sources, files=[replace(file, root=sources.roots[0]) for file in opened.files]
        )
    if entry and entry.kind == "stream":
        with open(path, "rb") as stream:
            return Sources([from_stream(stream)])
    if entry and entry.kind == "file":
        return found(os.path.dirname(path), [entry])
    if not entry and (pattern := shards.SHARD_PATTERN.fullmatch(path)) and not {"*", "?"} & {*path}:
        named = shards.find_all(
            store, pattern["stem"], int(pattern["count"]), pattern["suffix"] or ""
        )
        return found(os.path.dirname(path), named)
    root, matches = (path, []) if entry else glob(store, path)
    inside += matches
    files = inside
    files = [each for each in files if not _is_index(each)]
    data, tables = sort_out(store, [*filter(is_log, files)] if request.only_logs else files)
    if request.allows_csv and not data and not tables:
        tables = sorted(each for each in set(files) if has_a_csv_name(each.path))
    if not data and not tables:
        problem = (
            f"No {'tfevents' if request.only_logs else 'TFRecord'} files in this directory"
            if entry
            else "No such file, and no TFRecord files match"
        )
        raise FileNotFoundError(errno.ENOENT, problem, store.display(path))
    if not request.merges_splits and split is None:
        tfds.refuse_merging(store, inside, data)
    # Tables are neighbours only of records. By themselves they are what was meant.
    data, tables = (data, tables) if data else (tables, [])
    # What another split lacks is no loss to this one.
    own = [
        each
        for each in data
        if split is None or any(part.is_in(each.path[len(root) :]) for part in split)
    ]
    problems = list(shards.problems(store, own, "*" if entry else os.path.basename(path) or "*"))
    gaps = [problem for problem in problems if entry and problem.kind == "incomplete"]
    return found(
        root, data, tables=[File.of(store, each) for each in tables], problems=problems, gaps=gaps
    )


def _is_index(entry: Entry) -> bool:
    return os.path.basename(entry.path) == INDEX_NAME


def _names(path: str) -> list[str]:
    return [name for name in path.replace(os.sep, "/").split("/") if name]


def _in_folders(file: File, depth: int, wanted: Collection[str]) -> File:
    """With the `key=value` folders below the first `depth` names of its path, and those `wanted`."""
    if "=" not in file.path or file.owner:
        return file
    above: dict[str, bytes | None] = {}
    below: dict[str, bytes | None] = {}
    for level, folder in enumerate(_names(file.path)[:-1]):
        key, equals, text = map(unquote_to_bytes, os.fsencode(folder).partition(b"="))
        name, value = _native.name_of(key), None if text == _NULL_FOLDER else text
        if not (key and equals):
            continue
        if level >= depth and below.setdefault(name, value) != value:
            raise ValueError(f"{file.name} is in two folders that give {name!r} different values")
        if level < depth and name in wanted:
            above[name] = value
    return replace(file, folders=tuple((above | below).items()))
