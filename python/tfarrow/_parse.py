"""Serialized records in memory to an Arrow batch."""

from __future__ import annotations

from typing import Any, Unpack

import pyarrow as pa

from tfarrow import _native
from tfarrow._options import ParseOptions, takes
from tfarrow._spec.spec import FeatureMap, SpecLike, loaded
from tfarrow._strings import StringsLike, flatten


def _records(serialized: StringsLike) -> Any:
    records, shape = flatten(serialized)
    if len(shape) > 1:
        raise ValueError(f"serialized must be a flat sequence of records, but has shape {shape}")
    return records


@takes(ParseOptions)
def parse_example(
    serialized: StringsLike, features: SpecLike = None, **options: Unpack[ParseOptions]
) -> pa.RecordBatch:
    """Parses serialized Examples, with a row for each. Without `features`, the spec is inferred.

    `serialized` is a list of bytes, a NumPy object array, or any Arrow binary array.
    """
    return _native.parse(_records(serialized), loaded(features), None, options)


@takes(ParseOptions)
def parse_sequence_example(
    serialized: StringsLike,
    context_features: SpecLike = None,
    sequence_features: FeatureMap | None = None,
    **options: Unpack[ParseOptions],
) -> pa.RecordBatch:
    """Parses serialized SequenceExamples, as `parse_example` does Examples."""
    return _native.parse(_records(serialized), loaded(context_features), sequence_features, options)
