"""Spares a loop of small batches from compiling its spec on every call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tfarrow import _native
from tfarrow._spec.spec import FeatureMap, Spec, SpecLike, as_spec


class PlanCache:
    def __init__(self, compile: Callable[[Spec, Any], _native.Plan]) -> None:
        self._compile = compile
        self._plans: dict[object, _native.Plan] = {}

    def get(self, features: SpecLike, lists: FeatureMap | None, extra: object) -> _native.Plan:
        try:
            return self._plans[_fingerprint(features), _fingerprint(lists), extra]
        except (KeyError, AttributeError):  # New, or not made of our own feature objects.
            spec = as_spec(features, lists)
        spec = Spec() if spec is None else spec
        maps = (
            (spec, None)
            if spec._sort_columns or spec is features
            else (spec._features, spec._sequence_features)
        )
        key = (*map(_fingerprint, maps), extra)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= 16:
                self._plans = {}
            plan = self._plans[key] = self._compile(spec, extra)
        return plan


_identity = operator.attrgetter("_identity")


def _fingerprint(features: Any) -> tuple[object, ...]:
    if type(features) is Spec:
        return (
            _fingerprint(features._features),
            _fingerprint(features._sequence_features),
            features._sort_columns,
        )
    return () if features is None else (*map(_identity, features.values()), *features)
