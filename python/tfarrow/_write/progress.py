"""A progress bar for one pass over the input."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence

from tfarrow._sources.files import File


@contextlib.contextmanager
def progress_bar(
    title: str, files: Sequence[File], is_shown: bool
) -> Iterator[Callable[[int], object] | None]:
    """Yields a function to call with the stored bytes read since its last call."""
    if not is_shown:
        yield None
        return
    from tqdm import tqdm

    total = round(sum(file.weight() for file in files))
    # Some terminals report a size of zero, at which tqdm would draw nothing.
    columns, rows = shutil.get_terminal_size()
    with tqdm(
        desc=title,
        total=total,
        unit="B",
        unit_scale=True,
        leave=False,
        ncols=columns - 1,
        nrows=rows,
    ) as bar:
        # Neighbouring ranges overlap a little, so slightly more is read than is stored.
        yield lambda gained: bar.update(min(gained, total - bar.n))
