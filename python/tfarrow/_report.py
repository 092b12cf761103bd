"""What a read has to say while it runs: its progress, and what it skipped."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from tfarrow._errors import TFRecordError, TFRecordWarning, printable, warn

_KEPT_PLACES = 1000
_SHOWN_PLACES = 5


@dataclass
class SkipReport:
    """What `on_error="skip"` left out. It is false if that was nothing."""

    count: int = 0
    """Bad records. A stretch of bytes in which no record could be found counts as one."""
    bytes: int = 0
    errors: list[TFRecordError] = field(default_factory=list)
    """The first thousand."""

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        lines = [
            f"skipped {self.count:,} bad record(s) or stretch(es), {self.bytes:,} bytes in all:"
        ]
        lines += [f"  {error}" for error in self.errors[:_SHOWN_PLACES]]
        if self.count > _SHOWN_PLACES:
            lines.append(f"  and {self.count - _SHOWN_PLACES:,} more")
        return "\n".join(lines)

    def add(self, other: SkipReport) -> None:
        self.count += other.count
        self.bytes += other.bytes
        self.errors += other.errors[: _KEPT_PLACES - len(self.errors)]

    def warn(self) -> None:
        if self:
            warn(SkippedWarning(self))


class SkippedWarning(TFRecordWarning):
    """Records were skipped. `report` has the counts and places."""

    __module__ = "tfarrow"

    def __init__(self, report: SkipReport) -> None:
        super().__init__(report)
        self.report = report


@dataclass
class Watcher:
    """Called by the Rust reader. As a context, it warns at the end of what was skipped."""

    bar: Any = None
    """From `progress_bar`."""
    title: str = "reading"
    """What the bar calls the main pass."""
    report: SkipReport = field(default_factory=SkipReport)
    _bytes_read: int = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A stream that is dropped or fails midway has skipped its records all the same.
        self.report.warn()

    def begin(self, name: str) -> None:
        self._bytes_read = 0
        if self.bar is not None:
            self.bar.set_description(self.title if name == "reading" else name, refresh=False)
            self.bar.reset()

    def poll(self, bytes_read: int) -> None:
        """An exception from here stops the read."""
        gained = max(bytes_read - self._bytes_read, 0)
        self._bytes_read += gained
        if self.bar is not None:
            # Neighbouring ranges overlap a little, so slightly more is read than is stored.
            self.bar.update(min(gained, self.bar.total - self.bar.n))

    def warn(self, message: str) -> None:
        warn(TFRecordWarning(printable(message)))

    def skip(self, error: TFRecordError, size: int) -> None:
        self.report.add(SkipReport(1, size, [error]))


def watched(start: Callable[[Watcher], Iterator[Any]]) -> Iterator[Any]:
    with Watcher() as watcher:
        yield from start(watcher)


def table_of(read: Callable[[Watcher], pa.Table]) -> pa.Table:
    """With a warning of what was skipped."""
    with Watcher() as watcher:
        return read(watcher)


@contextlib.contextmanager
def progress_bar(title: str, inputs: Callable[[], list[Any]], is_shown: bool) -> Iterator[Any]:
    """A bar for passes over the stored bytes of `inputs()`, or None."""
    if not is_shown:
        yield None
        return
    from tqdm import tqdm

    total = round(sum(each.covered_bytes for each in inputs()))
    # Some terminals report a size of zero, at which tqdm would draw nothing.
    columns, rows = shutil.get_terminal_size()
    style: dict[str, Any] = {"unit": "B", "unit_scale": True, "ncols": columns - 1, "nrows": rows}
    with tqdm(desc=title, total=total, leave=False, **style) as bar:
        yield bar
