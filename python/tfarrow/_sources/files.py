"""One file of a dataset."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tempfile
import weakref
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from tfarrow._errors import TFRecordError, printable
from tfarrow._sources.stores import Entry, LocalStore, Stamp, Store


class Cut(NamedTuple):
    """Some consecutive records of a file, found while it had the stamp that it is listed with."""

    start: int
    end: int
    first_record: int
    share: float
    """Of the file's bytes."""


@dataclass(frozen=True, slots=True)
class File:
    name: str
    store: Store
    path: str
    listed: Stamp | None = None
    cut: Cut | None = None
    expected_records: int | None = None
    owner: object = field(default=None, compare=False)
    """Keeps a temporary copy alive."""

    @classmethod
    def of(cls, store: Store, entry: Entry, expected_records: int | None = None) -> File:
        # Absolute, so that a dataset outlives a change of directory.
        path = os.path.abspath(entry.path) if isinstance(store, LocalStore) else entry.path
        return cls(store.display(entry.path), store, path, entry.stamp, None, expected_records)

    def stamp(self) -> Stamp:
        """As it is now for a local file, and as it was listed for a remote one."""
        if self.listed and not isinstance(self.store, LocalStore):
            return self.listed
        status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(
                f"{printable(self.name)} is not a regular file; name it directly to read it as a stream"
            )
        now = Stamp(status.st_size, status.st_mtime_ns)
        if self.cut and now != self.listed:
            raise TFRecordError(
                f"{printable(self.name)}: the file has changed since it was split", self.name
            )
        return now

    def weight(self) -> float:
        return self.stamp().size * (self.cut.share if self.cut else 1)

    def native(self) -> tuple[Any, ...]:
        size = self.stamp().size
        source: object = self.path
        if not isinstance(self.store, LocalStore):
            from tfarrow._sources.remote import RemoteReader, RemoteStore

            assert isinstance(self.store, RemoteStore)
            source = RemoteReader(self.store, self.path, size)
        return self.name, source, size, [self.cut[:3]] if self.cut else None, self.expected_records


class _TemporaryCopy:
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="tfarrow-")
        os.close(descriptor)
        weakref.finalize(self, self._remove, self.path, os.getpid())

    @staticmethod
    def _remove(path: str, creator: int) -> None:
        if os.getpid() == creator:
            LocalStore().remove(path)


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
        return File.of(store, Entry(str(path), "file"))
    copy = _TemporaryCopy()
    with open(copy.path, "wb") as target:
        shutil.copyfileobj(stream, target, 1 << 20)
        if not target.tell() and getattr(stream, "seekable", bool)() and stream.tell():
            raise ValueError("the file object is at its end; call seek(0) first")
    return File(
        name or (store.display(path) if isinstance(path, str) else "<stream>"),
        store,
        copy.path,
        owner=copy,
    )
