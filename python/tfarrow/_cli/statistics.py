"""Per-feature statistics in one pass and bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfarrow._cli import summaries
from tfarrow._cli.tally import Tally

_VALUES_KEPT_IN_ALL = 2_000_000
_BINS = 16
_COMMON = 5
_LONGEST_COUNTED = 200
_THUMBNAILS, _LARGEST_THUMBNAIL, _THUMBNAIL_BYTES_IN_ALL = 6, 1 << 20, 16 << 20


@dataclass
class _Range:
    """Exact, except that the mean is summed in floating point."""

    count: int = 0
    total: float = 0.0
    least: Any = None
    most: Any = None

    def add(self, values: Any) -> None:
        if len(values):
            self.count += len(values)
            self.total += float(values.sum(dtype=np.float64))
            least, most = values.min().item(), values.max().item()
            self.least = least if self.least is None else min(self.least, least)
            self.most = most if self.most is None else max(self.most, most)

    def result(self) -> dict[str, Any]:
        return {
            "min": self.least,
            "max": self.most,
            "mean": self.total / self.count if self.count else None,
        }


class _Feature:
    def __init__(
        self, name: str, kind: pa.DataType, capacity: int, random: np.random.Generator
    ) -> None:
        self.name, self.type = name, kind
        self.missing = self.values = self.not_finite = 0
        self.lengths, self.numbers = _Range(), _Range()
        """The numbers are the values themselves, or for strings and bytes their sizes."""
        self.number_tally, self.string_tally = Tally(capacity, random), Tally(capacity, random)
        self.is_string = False
        self.images: list[bytes] = []

    def add(self, array: pa.Array, image_room: int) -> None:
        self.missing += array.null_count
        if pa.types.is_nested(array.type):
            self.lengths.add(array.value_lengths().drop_null().to_numpy())
        values = summaries.flat_values(array)
        self.values += len(values)
        self.is_string = values.type in (pa.string(), pa.binary())
        if self.is_string:
            sizes = pc.binary_length(values)
            self.string_tally.add(values.filter(pc.less_equal(sizes, _LONGEST_COUNTED)))
            if values.type == pa.binary() and self.values == len(values):
                blobs = values[:: len(values) // _THUMBNAILS + 1].to_pylist()
                self.images = [
                    blob
                    for blob in blobs
                    if summaries.image(blob)
                    and len(blob) <= min(_LARGEST_THUMBNAIL, image_room // _THUMBNAILS)
                ]
            values = sizes
        if len(values):
            numbers = values.to_numpy(zero_copy_only=False)
            if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
                numbers = numbers[np.isfinite(numbers)]
                self.not_finite += len(values) - len(numbers)
            self.numbers.add(numbers)
            if numbers.dtype.kind == "f":
                # Arrow cannot count half floats, and would count -0.0 apart from 0.0.
                numbers = (
                    numbers.astype(np.promote_types(numbers.dtype, np.float32), copy=False) + 0
                )
            self.number_tally.add(pa.array(numbers))

    def _histogram(self) -> dict[str, Any] | None:
        distinct, counts = self.number_tally.counts()
        least, most = self.numbers.least, self.numbers.most
        if not len(counts):
            return None
        values = distinct.to_numpy(zero_copy_only=False)
        if isinstance(least, int):
            # Whole steps keep the bins even, and unsigned distances are exact over any range.
            step = -(-(most - least + 1) // _BINS)
            bins = (most - least) // step + 1
            places = (values.astype(np.uint64) - np.uint64(least % 2**64)) // np.uint64(step)
        else:
            step, bins = (most / _BINS - least / _BINS) or 1, _BINS if most > least else 1
            # The distance between the ends of float64 overflows unless it is halved.
            scale = 2 if math.isinf(most - least) else 1
            distances = values.astype(np.float64) / scale - least / scale
            places = np.minimum(distances // (step / scale), bins - 1)
        heights = np.bincount(places.astype(np.intp), counts, bins).tolist()
        return {
            "edges": [least + step * index for index in range(bins + 1)],
            "counts": [round(height) for height in heights],
        }

    def result(self, records: int) -> dict[str, Any]:
        tallies = {
            "common": self.string_tally if self.is_string else self.number_tally,
            "histogram": self.number_tally,
        }
        return {
            "name": self.name,
            "type": summaries.type_name(self.type),
            "missing": self.missing,
            "missing_share": self.missing / max(records, 1),
            "values": self.values,
            "lengths": self.lengths.result() if self.lengths.count else None,
            **(_Range() if self.is_string else self.numbers).result(),
            "not_finite": self.not_finite,
            "value_bytes": self.numbers.result() if self.is_string and self.values else None,
            "common": tallies["common"].common(_COMMON),
            "histogram": self._histogram(),
            "approximate": [
                name
                for name, tally in tallies.items()
                if not tally.is_exact or tally.seen < self.values - self.not_finite
            ],
        }


def collect(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[dict[str, Any], dict[str, list[bytes]]]:
    """The statistics, and a few images for each feature that has some."""
    leaves = [
        leaf
        for column in schema
        for leaf in summaries.leaves(column.name, pa.nulls(0, column.type))
    ]
    capacity, random = (
        int(np.clip(_VALUES_KEPT_IN_ALL // max(len(leaves), 1), 100, 10_000)),
        np.random.default_rng(0),
    )
    features = [_Feature(name, empty.type, capacity, random) for name, empty in leaves]
    records = image_bytes = 0
    for batch in batches:
        records += batch.num_rows
        arrays = (
            array
            for name, column in zip(schema.names, batch.columns, strict=True)
            for _, array in summaries.leaves(name, column)
        )
        for feature, array in zip(features, arrays, strict=True):
            image_bytes -= sum(map(len, feature.images))
            feature.add(array, _THUMBNAIL_BYTES_IN_ALL - image_bytes)
            image_bytes += sum(map(len, feature.images))
    result = {
        "records": records,
        "sample_size": capacity,
        "features": [feature.result(records) for feature in features],
    }
    return result, {feature.name: feature.images for feature in features}
