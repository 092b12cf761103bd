"""Batches as training loops want them: of exact size, and shuffled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    try:
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
        raise ValueError(
            f"so many rows do not fit one Arrow batch; ask for fewer ({error})"
        ) from None


def in_multiples(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Runs whose rows are a multiple of `size`, but for the last. Only rows at a border are copied."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if held and rows + batch.num_rows >= size:
            yield _joined([*held, batch.slice(0, size - rows)])
            batch, held, rows = batch.slice(size - rows), [], 0
        whole = batch.num_rows // size * size
        if whole:
            yield batch.slice(0, whole)
        if whole < batch.num_rows:
            held.append(batch.slice(whole))
            rows += batch.num_rows - whole
    if held:
        yield _joined(held)


def sliced(runs: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    return (run.slice(start, size) for run in runs for start in range(0, run.num_rows, size))


def shuffled(
    batches: Iterable[pa.RecordBatch], window: int, random: np.random.Generator
) -> Iterator[pa.RecordBatch]:
    """Half of the window leaves at each step and half stays, so rows mix across steps.

    The steps have a fixed size, which makes the order independent of how the rows were read.
    """
    step, kept = -(-window // 2), None
    for batch in sliced(in_multiples(batches, step), step):
        pool = batch if kept is None else _joined([kept, batch])
        order = random.permutation(pool.num_rows)
        kept = pool.take(order[:step])
        if pool.num_rows > step:
            yield pool.take(order[step:])
    if kept is not None:
        yield kept
