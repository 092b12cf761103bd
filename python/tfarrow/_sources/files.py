"""One file of a dataset."""

import hashlib
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

from tfarrow._sources.stores import Entry, LocalStore, Stamp, Store

type Folders = tuple[tuple[str, bytes | None], ...]


@dataclass(frozen=True, slots=True)
class File:
    name: str
    store: Store
    path: str
    listed: Stamp | None = None

    expected_records: int | None = None
    folders: Folders = ()
    """The `key=value` folders that it is in."""
    records: tuple[int, int | None] | None = None
    """The number of the first record that is wanted, and of the first that no longer is."""
    root: str = ""
    """The directory that it was named by, or that holds what it was named by."""
    indexes: tuple[tuple[File, str], ...] = ()
    """The indexes that may list it, each with the name that it would have there."""
    owner: object = field(default=None, compare=False)
    """Keeps a temporary copy alive."""
    origin: Stamp | None = None
    """Of the remote file that this is a copy of."""

    @classmethod
    def of(cls, store: Store, entry: Entry, **more: Any) -> File:
        # Absolute, so that a dataset outlives a change of directory.
        path = store.absolute(entry.path)
        return cls(store.display(entry.path), store, path, entry.stamp, **more)

    def remote(self) -> tuple[object, tuple[int, int], int] | None:
        """For the Rust reader: what opens a remote file, its size and time, and its tag as a number."""
        opener = self.listed and self.store.opener(self.path, self.listed)
        if not (opener and self.listed):
            return None
        size, modified, tag = self.listed
        return (
            opener,
            (size, modified),
            int.from_bytes(hashlib.sha256(tag.encode()).digest()[:8]) if tag else 0,
        )


def _ask_stores[Answer](
    files: Sequence[File], ask: Callable[[Store, list[tuple[str, Stamp]]], Answer]
) -> list[tuple[list[File], Answer]]:
    """Asks each remote store about its files, side by side. A list of URIs mostly has one store."""
    groups: list[list[File]] = []
    for file in (file for file in files if not isinstance(file.store, LocalStore)):
        if groups and groups[-1][-1].store == file.store:
            groups[-1].append(file)
        else:
            groups.append([file])
    if not groups:
        return []
    from concurrent.futures import ThreadPoolExecutor

    def about(own: list[File]) -> Answer:
        return ask(own[0].store, [(file.path, file.listed or Stamp(0, 0)) for file in own])

    with ThreadPoolExecutor(16) as pool:
        return [*zip(groups, pool.map(about, groups), strict=True)]


def tagged(files: Sequence[File]) -> list[File]:
    """With all that tells one version of each from another. That may take a request for each."""
    answers = _ask_stores(files, lambda store, own: store.tagged(own))
    stamps = {
        id(file): stamp for own, found in answers for file, stamp in zip(own, found, strict=True)
    }
    return [
        replace(file, listed=stamps[id(file)]) if id(file) in stamps else file for file in files
    ]


def seekable(files: list[File]) -> list[File]:
    """With a temporary copy in place of each that cannot be read in ranges."""
    copies = {}
    for own, whole in _ask_stores(files, lambda store, own: set(store.without_ranges(own))):
        for file in (file for file in own if file.path in whole):
            copy = temporary_file(file.name)
            with open(copy.path, "wb") as target:
                file.store.download(file.path, target)
            copies[id(file)] = replace(
                file,
                store=copy.store,
                path=copy.path,
                listed=None,
                origin=file.listed,
                indexes=(),
                owner=copy.owner,
            )
    return [copies.get(id(file), file) for file in files] if copies else files


class _TemporaryCopy:
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="tfarrow-")
        os.close(descriptor)
        weakref.finalize(self, self._remove, self.path, os.getpid())

    @staticmethod
    def _remove(path: str, creator: int) -> None:
        if os.getpid() == creator:
            LocalStore().remove(path)


def temporary_file(name: str) -> File:
    copy = _TemporaryCopy()
    return File(name, LocalStore(), copy.path, owner=copy)


def from_stream(stream: BinaryIO, name: str | None = None) -> File:
    """An open file on disk is read in place. Anything else is copied, so that it can be read twice."""
    if isinstance(stream, io.TextIOBase):
        raise TypeError("the file is open in text mode; open it with 'rb'")
    path, store = getattr(stream, "name", None), LocalStore()
    is_on_disk = (
        type(stream) in (io.BufferedReader, io.FileIO)
        and isinstance(path, str)
        and os.path.isfile(path)
    )
    if (
        is_on_disk
        and stream.tell() == 0
        and os.path.samestat(os.fstat(stream.fileno()), os.stat(str(path)))
    ):
        return File.of(
            store, Entry(str(path), "file"), root=os.path.dirname(store.absolute(str(path)))
        )
    copy = temporary_file(name or (store.display(path) if isinstance(path, str) else "<stream>"))
    with open(copy.path, "wb") as target:
        shutil.copyfileobj(stream, target, 1 << 20)
        if not target.tell() and getattr(stream, "seekable", bool)() and stream.tell():
            raise ValueError("the file object is at its end; call seek(0) first")
    return copy
