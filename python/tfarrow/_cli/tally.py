"""How often each value occurs, in bounded memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

_STEP = 1 << 16
_NOTHING = pa.nulls(0), np.zeros(0, np.int64)


def _count(values: pa.Array) -> tuple[pa.Array, Any]:
    """The distinct values, in order of appearance, and how many there are of each."""
    counted = values.value_counts()
    return counted.field(0), counted.field(1).to_numpy()


class Tally:
    """Counts exactly up to `capacity` distinct values, and beyond that from a uniform sample."""

    def __init__(self, capacity: int, random: np.random.Generator) -> None:
        self.seen, self.is_exact = 0, True
        self._capacity, self._random = capacity, random
        self._distinct, self._counts = _NOTHING
        self._sample: list[pa.Array] = []
        self._sampled, self._rate = 0, 1.0

    def add(self, values: pa.Array) -> None:
        for start in range(0, len(values), _STEP):
            if self.is_exact:
                self._add_exactly(values[start : start + _STEP])
        self.seen += len(values)
        if self._sampled + self._rate * len(values) > 2 * self._capacity:
            self._thin(self._capacity / self.seen)
        self._keep(values, self._rate)

    def _add_exactly(self, values: pa.Array) -> None:
        distinct, counts = _count(values)
        if len(self._distinct) and len(distinct) <= self._capacity:
            merged = pa.concat_arrays([self._distinct, distinct]).dictionary_encode()
            totals = np.zeros(len(merged.dictionary), np.int64)
            totals[: len(self._counts)] = self._counts
            totals[merged.indices[len(self._counts) :].to_numpy()] += counts
            distinct, counts = merged.dictionary, totals
        self.is_exact = len(distinct) <= self._capacity
        self._distinct, self._counts = (distinct, counts) if self.is_exact else _NOTHING

    def _keep(self, values: pa.Array, share: float) -> None:
        # Rounded at random, so that small batches have their chance too.
        size = min(int(len(values) * share + self._random.random()), len(values))
        if size:
            self._sample.append(
                values.take(self._random.choice(len(values), size, False, shuffle=False))
            )
            self._sampled += size

    def _thin(self, rate: float) -> None:
        parts, self._sample, self._sampled = self._sample, [], 0
        if parts:
            self._keep(pa.concat_arrays(parts), rate / self._rate)
        self._rate = rate

    def counts(self) -> tuple[pa.Array, Any]:
        """The distinct values and their counts, which from a sample are estimates."""
        if self.is_exact:
            return self._distinct, self._counts
        if self._capacity / self.seen < self._rate:
            self._thin(self._capacity / self.seen)
        distinct, counts = _count(pa.concat_arrays(self._sample))
        return distinct, counts * (self.seen / self._sampled)

    def common(self, most: int) -> list[dict[str, Any]]:
        distinct, counts = self.counts()
        # A value that a sample holds only a few times may well be unique.
        least = 1 if self.is_exact else 3.5 * self.seen / self._capacity
        return [
            {"value": distinct[index].as_py(), "count": round(counts[index].item())}
            for index in np.argsort(-counts, kind="stable")[:most]
            if counts[index] > least
        ]
