"""A whole spec, as a value and as a file."""

from __future__ import annotations

import functools
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from tfarrow import _native
from tfarrow._sources.stores import locate
from tfarrow._spec import arguments, json_form
from tfarrow._spec.features import Feature, as_feature
from tfarrow._write.staging import Staging

FeatureMap: TypeAlias = Mapping[str, Any] | Mapping[bytes, Any]
"""Names, each with one of our feature objects or one of TensorFlow's."""

_VERSION = 1
_MAPS = ("features", "sequence_features")


def feature_map(features: FeatureMap | None, what: str) -> dict[str, Feature]:
    if features is None:
        return {}
    if not isinstance(features, Mapping):
        raise TypeError(
            f"{what} must be a dict of names to features, not {type(features).__name__}"
        )
    adopted = {}
    for name, feature in features.items():
        try:
            adopted[arguments.key(name, "a feature's name")] = as_feature(feature)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{what}[{name!r}]: {error}") from None
    return adopted


class Spec(Mapping[str, Feature]):
    """Features and feature lists to read. As a mapping, it is its `features`.

    Columns come in the order listed, or with `sort_columns` by name, as inferred ones do.
    """

    __module__ = "tfarrow"

    def __init__(
        self,
        features: FeatureMap | None = None,
        sequence_features: FeatureMap | None = None,
        sort_columns: bool = False,
    ) -> None:
        self._features = feature_map(features, "features")
        self._sequence_features = feature_map(sequence_features, "sequence_features")
        self._sort_columns = arguments.flag(sort_columns, "sort_columns")

    @property
    def features(self) -> Mapping[str, Feature]:
        return MappingProxyType(self._features)

    @property
    def sequence_features(self) -> Mapping[str, Feature]:
        return MappingProxyType(self._sequence_features)

    def __getitem__(self, name: str) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Spec):
            return (self._features, self._sequence_features) == (
                other._features,
                other._sequence_features,
            )
        return not self._sequence_features and self._features == other

    def __hash__(self) -> int:
        return hash((frozenset(self._features.items()), frozenset(self._sequence_features.items())))

    def _maps(self) -> dict[str, dict[str, Feature]]:
        maps = zip(_MAPS, (self._features, self._sequence_features), strict=True)
        return {name: features for name, features in maps if features or name == "features"}

    def __repr__(self) -> str:
        lines = ["Spec("]
        for map_name, features in self._maps().items():
            entries = [f"        {name!r}: {feature!r}," for name, feature in features.items()]
            lines += [f"    {map_name}={{", *entries, "    },"]
        return "\n".join([*lines, *["    sort_columns=True,"] * self._sort_columns, ")"])

    def to_json(self) -> str:
        """The text of a spec file, with a line for each feature."""
        dump = json.JSONEncoder(ensure_ascii=False).encode
        # Wide specs repeat a few features many times.
        dump_feature = functools.cache(lambda feature: dump(json_form.encode(feature)))
        parts = [f'"version": {_VERSION}', *['"sort_columns": true'] * self._sort_columns]
        for map_name, features in self._maps().items():
            entries = (
                f"\n    {dump(name)}: {dump_feature(feature)}" for name, feature in features.items()
            )
            parts.append(f'"{map_name}": {{{",".join(entries)}\n  }}')
        return "{\n  " + ",\n  ".join(parts) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Spec:
        try:
            parsed = json.loads(text, object_pairs_hook=_without_duplicates)
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise ValueError(f"the spec is not valid JSON: {error}") from None
        except RecursionError:
            raise ValueError("the spec is nested too deeply") from None
        data = json_form.require_object(parsed, "the spec", ["version", "sort_columns", *_MAPS])
        if data.get("version", _VERSION) != _VERSION:
            raise ValueError(
                f"the spec has version {data['version']!r}, but this tfarrow reads version {_VERSION}"
            )
        if not any(name in data for name in _MAPS):
            raise ValueError("the spec has neither 'features' nor 'sequence_features'")
        features, lists = (
            {
                name: json_form.decode(feature, f"{map_name}[{name!r}]")
                for name, feature in json_form.require_object(
                    data.get(map_name, {}), map_name
                ).items()
            }
            for map_name in _MAPS
        )
        return cls(features, lists, data.get("sort_columns", False))

    def save(self, path: str | os.PathLike[str], *, filesystem: Any = None) -> None:
        """Writes a versioned JSON file, replacing any that is there."""
        store, target = locate(path, filesystem)
        with Staging(store, overwrite=True) as staging:
            staging.write_bytes(target, self.to_json().encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, filesystem: Any = None) -> Spec:
        """Reads a file that `save` wrote, or a TensorFlow Metadata schema (`.pbtxt` or `.pb`)."""
        store, target = locate(path, filesystem)
        content = store.read(target)
        try:
            if target.lower().endswith((".pbtxt", ".pb", ".textproto", ".txtpb")):
                from tfarrow._spec import tfx_schema

                spec = cls(
                    *tfx_schema.features(content, is_text=not target.lower().endswith(".pb"))
                )
            else:
                spec = cls.from_json(content)
            _native.Plan(spec.to_json(), "{}")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{store.display(target)}: {error}") from None
        return spec


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        raise ValueError(
            f"{Counter(name for name, _ in pairs).most_common(1)[0][0]!r} appears twice"
        )
    return data


SpecLike: TypeAlias = Spec | FeatureMap | str | os.PathLike[str] | None
"""A spec, its features, or the path of a spec file."""


def as_spec(features: SpecLike, sequence_features: FeatureMap | None) -> Spec | None:
    if isinstance(features, str | os.PathLike):
        features = Spec.load(features)
    if isinstance(features, Spec) and sequence_features is None:
        return features
    return (
        None
        if features is None and sequence_features is None
        else Spec(features, sequence_features)
    )
