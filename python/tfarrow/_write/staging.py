"""Files are written under hidden names, and take their real ones only when all are complete."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Sequence
from typing import BinaryIO, Self

from tfarrow._sources.stores import LocalStore, Store


def refuse_existing(store: Store, path: str, overwrite: bool) -> None:
    entry = store.find(path)
    if entry and entry.kind != "file":
        raise FileExistsError(
            errno.EEXIST, "The destination is not a regular file", store.display(path)
        )
    if entry and not overwrite:
        problem = "The destination exists; replace it with --overwrite (overwrite=True)"
        raise FileExistsError(errno.EEXIST, problem, store.display(path))


class Staging:
    """Leaving the `with` block removes whatever has not been committed."""

    def __init__(self, store: Store, overwrite: bool) -> None:
        self._store, self._overwrite = store, overwrite
        self._paths: list[str] = []
        self._upload: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(Exception):
            self._finish_upload()
        for path in self._paths:
            with contextlib.suppress(OSError):
                self._store.remove(path)

    def _next_path(self, beside: str) -> str:
        self._finish_upload()
        # A rename cannot leave its disk, and a link may lead to another.
        directory, name = os.path.split(
            os.path.realpath(beside) if isinstance(self._store, LocalStore) else beside
        )
        self._store.make_directory(directory)
        self._paths.append(
            self._store.join(directory, f".{name[:40]}.{os.urandom(6).hex()}.partial")
        )
        return self._paths[-1]

    def _finish_upload(self) -> None:
        upload, self._upload = self._upload, None
        if upload is not None:
            upload.close()

    def open_next(self, beside: str) -> tuple[str, str | BinaryIO]:
        """For the Rust writer: a name for errors, and a path that it opens or an open upload."""
        path = self._next_path(beside)
        if isinstance(self._store, LocalStore):
            return self._store.display(beside), path
        self._upload = self._store.create(path)
        return self._store.display(beside), self._upload

    def commit(self, targets: Sequence[str]) -> None:
        self._finish_upload()
        for target in targets:
            refuse_existing(self._store, target, self._overwrite)
        for path, target in zip(self._paths, targets, strict=True):
            self._store.move(path, target)
        self._paths = []

    def write_bytes(self, target: str, content: bytes) -> None:
        self._upload = self._store.create(self._next_path(target))
        self._upload.write(content)
        self.commit([target])
