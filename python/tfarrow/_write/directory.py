"""A conversion to a directory of Parquet files, which can be resumed.

The input is split into units. Each is converted into the directory's `_unfinished` folder and leaves
a receipt there. Only when all have one are the files moved up, and `_SUCCESS` written last.
"""

from __future__ import annotations

import errno
import hashlib
import json
import math
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from tfarrow._dataset import Dataset
from tfarrow._errors import TFRecordError
from tfarrow._report import SkipReport, Watcher
from tfarrow._sources.resolve import shard_name
from tfarrow._write.destination import (
    Destination,
    WriteResult,
    batches_for_writing,
    refuse_sources,
    write_staged,
)
from tfarrow._write.progress import progress_bar
from tfarrow._write.staging import Staging

_STATE_VERSION = 1
_PUBLISHING = "publishing"
_USUAL_FILE_BYTES = 512 << 20
_SMALLEST_UNIT_BYTES = 64 << 10
_PART = re.compile(r"part-\d{5,}-of-\d{5,}-[0-9a-f]{12}\.parquet")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _without_threads(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "threads"}


class DirectoryJob:
    def __init__(self, data: Dataset, target: Destination, settings: dict[str, Any]) -> None:
        self._data, self._store, self._directory = data, target.store, target.path
        self._settings = {"format": "parquet", "max_file_bytes": _USUAL_FILE_BYTES, **settings}
        self._work = self._store.join(self._directory, "_unfinished")
        self._inputs = _digest(
            [(file.store.display(file.path), file.stamp()) for file in data._files]
        )
        reading = [
            _without_threads(data._settings),
            data._spec_json,
            data._source_column,
            repr(data._nesting),
        ]
        self._options = _digest([reading, _without_threads(self._settings)])
        self._name = _digest([_STATE_VERSION, self._inputs, self._options])
        self._stopped = threading.Event()

    def run(self, overwrite: bool, resume: bool, progress: bool) -> WriteResult:
        old = self._listing(self._directory)
        parts = [path for name, path in sorted(old.items()) if _PART.fullmatch(name)]
        self._refuse_strangers(old)
        refuse_sources(self._store, parts, self._data._files)
        state = self._read("job") if resume and "_unfinished" in old else None
        if state is not None:
            self._refuse_changes(state)
            self._data._spec_json = state["spec"]
        elif resume and "_SUCCESS" in old and parts and parts == self._final_paths(len(parts)):
            return self._finished_result(parts)
        elif not overwrite and (parts or ("_unfinished" in old and not resume)):
            what = (
                "an unfinished conversion; continue it with --resume, or"
                if "_unfinished" in old
                else "the result, or part of the result, of another conversion;"
            )
            raise FileExistsError(
                errno.EEXIST,
                f"The destination holds {what} replace it with --overwrite",
                self._store.display(self._directory),
            )
        else:
            self._start(progress, has_leftovers="_unfinished" in old)
        return self._publish(self._convert_units(progress), parts)

    def _listing(self, directory: str) -> dict[str, str]:
        entries = self._store.children(directory) if self._store.find(directory) else []
        return {os.path.basename(entry.path): entry.path for entry in entries}

    def _refuse_strangers(self, names: dict[str, str]) -> None:
        """They would be read along with our files, and are not ours to delete."""
        for name, path in names.items():
            if not name.startswith(("_", ".")) and not _PART.fullmatch(name):
                raise FileExistsError(
                    errno.EEXIST,
                    "The destination must be a directory of its own, but it holds",
                    self._store.display(path),
                )

    def _refuse_changes(self, state: dict[str, Any]) -> None:
        now = {"version": _STATE_VERSION, "input files": self._inputs, "options": self._options}
        for what, value in now.items():
            if state.get(what) != value:
                advice = "start again with --overwrite and without --resume"
                raise ValueError(
                    f"cannot resume: the {what} changed since this conversion began; {advice}"
                )

    def _read(self, name: str) -> dict[str, Any] | None:
        path = self._store.join(self._work, f"{name}.json")
        return json.loads(self._store.read(path)) if self._store.find(path) else None

    def _write(self, path: str, content: bytes) -> None:
        with Staging(self._store, overwrite=True) as staging:
            staging.write_bytes(path, content)

    def _start(self, progress: bool, has_leftovers: bool) -> None:
        with progress_bar("inferring", self._data._files, progress) as advance:
            spec = self._data._settled_spec(Watcher(advance))
        if has_leftovers:
            self._store.remove_directory(self._work)
        state = {
            "version": _STATE_VERSION,
            "input files": self._inputs,
            "options": self._options,
            "spec": spec,
        }
        self._write(self._store.join(self._work, "job.json"), json.dumps(state).encode())

    def _convert_units(self, progress: bool) -> list[dict[str, Any]]:
        unit_bytes = max(self._settings["max_file_bytes"], _SMALLEST_UNIT_BYTES)
        count = max(math.ceil(sum(file.weight() for file in self._data._files) / unit_bytes), 1)
        splitter, done = (
            self._data._splitter(count, cut_compressed=False),
            self._listing(self._work),
        )
        receipts = {unit: self._read(str(unit)) for unit in range(count) if f"{unit}.json" in done}
        if _PUBLISHING not in done:
            receipts = {
                unit: each
                for unit, each in receipts.items()
                if each and done.keys() >= each["files"].keys()
            }
        waiting = {
            unit: files
            for unit in range(count)
            if unit not in receipts and (files := splitter.part(unit))
        }
        # One unit of plain files can use every core; a unit of one gzip file only a few.
        threads = self._settings.get("threads") or os.cpu_count() or 1
        workers = min(max(threads // 4, 2), len(waiting) or 1)
        left = [file for files in waiting.values() for file in files]
        with (
            progress_bar("converting", left, progress) as advance,
            ThreadPoolExecutor(workers) as pool,
        ):
            try:
                futures = {
                    pool.submit(
                        self._convert, unit, self._data._part(files), workers, advance
                    ): unit
                    for unit, files in waiting.items()
                }
                for future, unit in futures.items():
                    # A wait without a timeout can sleep through Ctrl-C.
                    while not wait([future], timeout=0.1).done:
                        pass
                    receipts[unit] = future.result()
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
        return [receipt for _, receipt in sorted(receipts.items()) if receipt]

    def _convert(
        self, unit: int, part: Dataset, workers: int, advance: Callable[[int], object] | None
    ) -> dict[str, Any]:
        def on_progress(gained: int) -> None:
            if self._stopped.is_set():
                raise InterruptedError
            if advance:
                advance(gained)

        watcher = Watcher(on_progress)
        with Staging(self._store, overwrite=True) as staging:
            beside = self._store.join(self._work, f"part-{unit:05}")
            written = write_staged(
                batches_for_writing(part, watcher, concurrent_jobs=workers),
                {**self._settings, "concurrent_jobs": workers},
                staging,
                beside,
                watcher,
            )
            names = [f".{unit}-{index}.waiting" for index in range(len(written))]
            staging.commit([self._store.join(self._work, name) for name in names])
        errors = [error.__reduce__()[1] for error in watcher.report.errors]
        receipt = {
            "files": dict(zip(names, written, strict=True)),
            "skipped": [watcher.report.count, watcher.report.bytes, errors],
        }
        self._write(self._store.join(self._work, f"{unit}.json"), json.dumps(receipt).encode())
        return receipt

    def _final_paths(self, count: int) -> list[str]:
        """The names say which conversion this was and how many files it made."""
        names = (
            shard_name("part", index, count, f"-{self._name}.parquet") for index in range(count)
        )
        return [self._store.join(self._directory, name) for name in names]

    def _publish(self, receipts: list[dict[str, Any]], old_parts: list[str]) -> WriteResult:
        """Every step can be repeated, so an interruption here is resumed like any other."""
        files = {
            name: written for receipt in receipts for name, written in receipt["files"].items()
        }
        success, waiting = self._store.join(self._directory, "_SUCCESS"), self._listing(self._work)
        paths = self._final_paths(len(files))
        self._write(self._store.join(self._work, _PUBLISHING), b"")
        for path in [success, *set(old_parts).difference(paths)]:
            self._store.remove(path)
        for name, path in zip(files, paths, strict=True):
            if name in waiting or not self._store.find(path):
                self._store.move(self._store.join(self._work, name), path)
        self._write(success, b"")
        self._store.remove_directory(self._work)
        skipped = SkipReport()
        for count, size, errors in (receipt["skipped"] for receipt in receipts):
            skipped.add(SkipReport(count, size, [TFRecordError(*fields) for fields in errors]))
        rows, size = map(sum, zip(*files.values(), strict=True))
        return WriteResult(rows, size, [self._store.display(path) for path in paths], skipped)

    def _finished_result(self, parts: list[str]) -> WriteResult:
        from pyarrow import fs, parquet

        filesystem = getattr(self._store, "filesystem", fs.LocalFileSystem())
        rows = sum(parquet.read_metadata(path, filesystem=filesystem).num_rows for path in parts)
        return WriteResult(
            rows,
            sum(info.size for info in filesystem.get_file_info(parts)),
            [self._store.display(path) for path in parts],
        )
