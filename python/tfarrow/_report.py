"""What a read has to say while it runs: its progress, and what it skipped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tfarrow._errors import TFRecordError, TFRecordWarning, warn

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
    """Called by the Rust reader. An exception from `on_progress` stops the read."""

    on_progress: Callable[[int], object] | None = None
    """Given the stored bytes read since the last call."""
    report: SkipReport = field(default_factory=SkipReport)
    _bytes_read: int = 0

    def poll(self, bytes_read: int) -> None:
        gained = max(bytes_read - self._bytes_read, 0)
        self._bytes_read += gained
        if self.on_progress:
            self.on_progress(gained)

    def skip(self, error: TFRecordError, size: int) -> None:
        self.report.add(SkipReport(1, size, [error]))
