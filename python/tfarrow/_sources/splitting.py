"""Divides files into parts of about equal size, which together hold each record once."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from tfarrow import _native
from tfarrow._sources.files import Cut, File


class Splitter:
    """Borders fall at equal steps through the stored bytes. A file is cut at a record only if moving
    the border to its edge would unbalance the parts, since cutting takes a pass over it.
    """

    def __init__(
        self,
        files: Sequence[File],
        count: int,
        open_reader: Callable[[Sequence[File]], _native.Reader],
        cut_compressed: bool,
    ) -> None:
        self._files, self._open_reader, self._cut_compressed = files, open_reader, cut_compressed
        self._count = count
        self._weights = [max(file.weight(), 1e-3) for file in files]
        self._starts = [0, *itertools.accumulate(self._weights)]
        self._step = self._starts[-1] / count
        self._pieces: dict[int, dict[int, File]] = {}

    def part(self, index: int) -> list[File]:
        first = max(bisect.bisect_left(self._starts, index * self._step) - 2, 0)
        last = min(
            bisect.bisect_right(self._starts, (index + 1) * self._step) + 1, len(self._files)
        )
        near = (number for number in range(first, last) if index in self._parts_touching(number))
        return [pieces[index] for pieces in map(self._divide, near) if index in pieces]

    def _part_at(self, position: float) -> int:
        return min(int(position / self._step), self._count - 1)

    def _parts_touching(self, number: int) -> range:
        return range(
            self._part_at(self._starts[number]), self._part_at(self._starts[number + 1]) + 1
        )

    def _divide(self, number: int) -> dict[int, File]:
        """A file's pieces, by the part that each belongs to."""
        if number not in self._pieces:
            start, weight = self._starts[number], self._weights[number]
            file, parts = self._files[number], self._parts_touching(number)
            fractions = [(part * self._step - start) / weight for part in parts[1:]]
            shares = [after - before for before, after in itertools.pairwise([0, *fractions, 1])]
            if (1 - max(shares)) * weight <= self._step / 32 or not self._may_cut(file):
                self._pieces[number] = {parts[shares.index(max(shares))]: file}
            else:
                stamp, whole = file.stamp(), file.cut.share if file.cut else 1
                (spans,) = self._open_reader([replace(file, expected_records=None)]).cut(
                    [fractions]
                )
                self._pieces[number] = {
                    part: replace(file, listed=stamp, cut=Cut(*span, share * whole))
                    for part, span, share in zip(parts, spans, shares, strict=True)
                    if span[0] < span[1]
                }
        return self._pieces[number]

    def _may_cut(self, file: File) -> bool:
        """Each piece of a compressed file must inflate all that comes before it."""
        return self._cut_compressed or not _native.recognise(file.store.read(file.path, 16))[0]
