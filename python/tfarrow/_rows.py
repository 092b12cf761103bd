"""`Rows`: a dataset as a sequence."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

from tfarrow import _native
from tfarrow._report import Watcher

type Row = dict[str, Any]
_ROWS_AT_ONCE = 256


class Rows(Sequence[Row]):
    """A dataset's rows as dicts, by position: a map-style source for PyTorch and Grain.

    It stands for the files as they were when it was made. A pickle holds the rows' places, so that a
    worker process need not look for them again.
    """

    __module__ = "tfarrow"

    def __init__(self, plan: _native.ReadPlan, places: str | None = None) -> None:
        if places is not None:
            plan.assume_index(places)
        with Watcher() as watcher:
            self._plan, self._access = plan, plan.row_access(watcher)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self._plan, self._access.index())

    def __len__(self) -> int:
        return self._access.rows

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Row]:
        """These rows, in this order. It is much faster than asking for each."""
        positions = [*map(operator.index, indices)]
        rows: list[Row] = self._access.take(positions).to_pylist()
        return rows

    def __iter__(self) -> Iterator[Row]:
        if self._plan.row_access(None).rows != len(self):
            raise OSError("the files have changed since these rows were counted")
        # A compressed file would be inflated again for each lookup.
        with Watcher() as watcher:
            for batch in self._plan.ordered(_ROWS_AT_ONCE, False, None, 1).arrow_batches(watcher):
                yield from batch.to_pylist()

    def __repr__(self) -> str:
        """Grain compares this when it restores a checkpoint, so it has no address."""
        return f"<tfarrow.Rows: {len(self):,} rows of {len(self._plan.inputs):,} file(s)>"
