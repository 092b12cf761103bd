"""Serialized records in memory to an Arrow batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

import pyarrow as pa

from tfarrow import _native, _options
from tfarrow._plan_cache import PlanCache
from tfarrow._spec.spec import FeatureMap, SpecLike
from tfarrow._strings import StringsLike, flatten


class ParseOptions(TypedDict, total=False):
    """As in `ReadOptions`."""

    columns: Sequence[str] | None
    overrides: FeatureMap | None
    mixed: Literal["raise", "struct"]
    threads: int | None
    max_features: int
    max_value_bytes: int


_plans = PlanCache(lambda spec, settings: _native.Plan(spec.to_json(), settings))


def parse_example(
    serialized: StringsLike, features: SpecLike = None, **options: Unpack[ParseOptions]
) -> pa.RecordBatch:
    """Parses serialized Examples, with a row for each. Without `features`, the spec is inferred.

    `serialized` is a list of bytes, a NumPy object array, or any Arrow binary array.
    """
    return parse_sequence_example(serialized, features, None, **options)


def parse_sequence_example(
    serialized: StringsLike,
    context_features: SpecLike = None,
    sequence_features: FeatureMap | None = None,
    **options: Unpack[ParseOptions],
) -> pa.RecordBatch:
    """Parses serialized SequenceExamples, as `parse_example` does Examples."""
    records, shape = flatten(serialized)
    if len(shape) > 1:
        raise ValueError(f"serialized must be a flat sequence of records, but has shape {shape}")
    _options.refuse_unknown(options, ParseOptions)
    settings = _options.checked(options) if options else {}
    threads, as_json = settings.get("threads"), _options.to_json(settings) if options else "{}"
    if context_features is None and sequence_features is None:
        return _native.parse_inferred(records, as_json, threads)
    if "overrides" in settings:
        raise ValueError("overrides changes an inferred spec; with a spec of your own, change that")
    return _plans.get(context_features, sequence_features, as_json).parse(records, threads)
