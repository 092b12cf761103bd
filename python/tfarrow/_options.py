"""The options that every reading function takes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from tfarrow._spec import arguments, json_form
from tfarrow._spec.spec import FeatureMap, feature_map


class RecordOptions(TypedDict, total=False):
    on_error: Literal["raise", "skip"]
    """With "skip", keep every intact record and warn about the rest."""
    threads: int | None
    """By default, one for each core, or 16 for remote files."""
    filesystem: Any
    """A pyarrow or fsspec filesystem that the paths are in."""
    split: str | None
    """Of a TensorFlow Datasets folder."""
    max_record_bytes: int
    """By default 1 GiB, and at most 2 GiB."""


class ReadOptions(RecordOptions, total=False):
    sequence_features: FeatureMap | None
    """Specs for the feature lists of SequenceExamples."""
    columns: Sequence[str] | None
    """Return these, in this order, and decode nothing else."""
    overrides: FeatureMap | None
    """Specs for some columns. The others are inferred."""
    mixed: Literal["raise", "struct"]
    """With "struct", a feature that changes kind becomes a struct with a list for each kind."""
    infer_records: int | None
    """Infer from this many records. A later one that does not fit is an error."""
    source_column: str | None
    """Add a column of this name with each row's `path` and `record` number."""
    max_features: int
    """Distinct features that inference may find. By default 50,000."""
    max_value_bytes: int
    """Of one value once it is decompressed or expanded. By default 1 GiB."""


_CHOICES = {"on_error": ("raise", "skip"), "mixed": ("raise", "struct")}
_COUNTS = ("threads", "infer_records", "max_record_bytes", "max_features", "max_value_bytes")


def refuse_unknown(options: Mapping[str, Any], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(
                f"unknown option {name!r}; {json_form.suggestion(name, known.__annotations__)}"
            )


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the Rust reader takes, as plain values."""
    given = {name: value for name, value in options.items() if value is not None}
    settings: dict[str, Any] = {
        name: arguments.size(given[name], name, least=1) for name in _COUNTS if name in given
    }
    for name, choices in _CHOICES.items():
        if given.setdefault(name, choices[0]) not in choices:
            raise ValueError(
                f"{name} must be {' or '.join(map(repr, choices))}, not {given[name]!r}"
            )
        settings[name] = given[name]
    if "columns" in given:
        settings["columns"] = column_names(given["columns"])
    if "overrides" in given:
        overrides = feature_map(given["overrides"], "overrides")
        settings["overrides"] = {
            name: json_form.encode(feature) for name, feature in overrides.items()
        }
    return settings


def column_names(columns: Sequence[str]) -> list[str]:
    if isinstance(columns, str | bytes):
        raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
    return [arguments.key(name, "a column's name") for name in columns]


def to_json(settings: Mapping[str, Any], **changes: Any) -> str:
    return json.dumps({**settings, **changes})
