"""`tfarrow schema`."""

from __future__ import annotations

import json
import re
from typing import Any

import click
import pyarrow as pa

from tfarrow._cli import summaries, terminal
from tfarrow._dataset import Dataset
from tfarrow._report import Watcher
from tfarrow._spec.spec import Spec


def survey(data: Dataset, watcher: Watcher) -> dict[str, Any]:
    profile_json = data._reader(
        watcher, **({} if data._is_inferred else {"mixed": "struct"})
    ).profile()
    if data._spec_json is None:
        data._settle([profile_json])
    profile = json.loads(profile_json)
    seen = {(key["name"], key["is_list"]): found for key, found in profile["features"]}
    sample = next(data._batches(Watcher(), limit=8), None)
    features = []
    for index, field in enumerate(data.schema):
        for name, empty in summaries.leaves(field.name, pa.nulls(0, field.type)):
            values = (
                dict(summaries.leaves(field.name, sample.column(index)))[name] if sample else empty
            )
            keys = [
                (name, False),
                (name, True),
                (name.removeprefix("feature_lists/"), True),
                (field.name, False),
            ]
            found = next((seen[key] for key in keys if key in seen), None)
            features.append(
                {
                    "name": name,
                    "type": summaries.type_name(empty.type),
                    **_counts(found),
                    "hint": _hint(values, data.labels.get(name)),
                }
            )
    return {"records": profile["records"], "files": len(data.files), "features": features}


def _counts(seen: dict[str, Any] | None) -> dict[str, Any]:
    if seen is None:
        return {"present": None, "values": None, "steps": None}
    kinds, lists = [kind["counts"] for kind in seen["kinds"] if kind], seen["lists"]
    values = (
        {"min": min(kind["least"] for kind in kinds), "max": max(kind["most"] for kind in kinds)}
        if kinds
        else None
    )
    return {
        "present": lists["present"] if lists else sum(kind["present"] for kind in kinds),
        "values": values,
        "steps": lists and {"min": lists["least"], "max": lists["most"]},
    }


def _hint(values: pa.Array, labels: list[str] | None) -> str | None:
    if labels:
        return f"{len(labels)} classes: {terminal.shorten(', '.join(labels), 50)}"
    flat = summaries.flat_values(values)
    if flat.type not in (pa.binary(), pa.string()):
        return None
    blobs = flat[:8].view(pa.binary()).to_pylist()
    if formats := {found[0] for found in map(summaries.image, blobs) if found}:
        return f"{' and '.join(sorted(formats))} images"
    if found := next(filter(None, map(summaries.tensor, blobs)), None):
        return f"serialized tensors; read with TensorFeature({found[0]!r}, {list(found[1])})"
    return None


def print_survey(result: dict[str, Any]) -> None:
    def lengths(feature: dict[str, Any]) -> str:
        steps, values = (
            counts and terminal.span(counts["min"], counts["max"])
            for counts in (feature["steps"], feature["values"])
        )
        return f"{steps} steps of {values or 0}" if steps else values or ""

    def presence(feature: dict[str, Any]) -> str:
        return (
            ""
            if feature["present"] is None
            else terminal.share(feature["present"] / max(result["records"], 1))
        )

    rows = [
        [
            feature["name"],
            feature["type"],
            presence(feature),
            lengths(feature),
            feature["hint"] or "",
        ]
        for feature in result["features"]
    ]
    terminal.print_table(["feature", "type", "present", "values", ""], rows, right=[2])
    click.echo(f"\n{result['records']:,} records in {result['files']:,} file(s)")


def python_source(spec: Spec) -> str:
    features = (*spec.features.values(), *spec.sequence_features.values())
    names = ", ".join(sorted({"Spec", *(type(feature).__name__ for feature in features)}))
    return f"from tfarrow import {names}\n\nspec = {spec!r}"


def spec_file(spec: Spec) -> str:
    """JSON escapes the ASCII controls by itself, but not the others that a terminal acts on."""
    return re.sub(
        r"[^\n -~]",
        lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1],
        spec.to_json(),
    )
