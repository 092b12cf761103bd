"""Statistics for people: as a table in the terminal, or as one self-contained page."""

from __future__ import annotations

import base64
import html
import math
from importlib import resources
from typing import Any

import click

from tfarrow import _native
from tfarrow._cli import summaries, terminal
from tfarrow._errors import printable
from tfarrow._report import Watcher

_BARS = " ▁▂▃▄▅▆▇█"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def collect(
    plan: _native.ReadPlan, watcher: Watcher
) -> tuple[dict[str, Any], dict[str, list[bytes]]]:
    """The statistics, and a few images for each feature that has some."""
    result, images = plan.statistics(watcher), {}
    for index, field in enumerate(summaries.empty_leaves(plan.schema()).schema):
        found = result["features"][index]
        images[field.name] = [*filter(summaries.image, found.pop("blobs"))]
        result["features"][index] = {
            "name": field.name,
            "type": summaries.type_name(field.type),
        } | found
    return result, images


def _note(result: dict[str, Any]) -> str:
    return f"~ marks estimates from a uniform sample of {result['sample_size']:,} values; all else is exact."


def _figures(feature: dict[str, Any]) -> dict[str, str]:
    """For strings and bytes, the range is that of their sizes."""
    lengths, sizes = feature["lengths"], feature["value_bytes"]

    def figure(name: str) -> str:
        value = feature[name]
        return (
            terminal.size(sizes[name])
            if sizes
            else ""
            if value is None
            else f"{value:.5g}"
            if isinstance(value, float)
            else str(value)
        )

    return {
        "missing": terminal.share(feature["missing_share"]),
        "lengths": terminal.span(lengths["min"], lengths["max"]) if lengths else "",
        **{name: figure(name) for name in ("min", "mean", "max")},
        "NaN/inf": f"{feature['not_finite']:,}" if feature["not_finite"] else "",
    }


def _common(
    feature: dict[str, Any], labels: dict[str, list[str]], width: int
) -> list[tuple[str, str]]:
    def shown(value: Any) -> str:
        names = labels.get(feature["name"], [])
        if isinstance(value, bytes):
            return summaries.describe_bytes(value)
        return (
            names[value]
            if isinstance(value, int) and 0 <= value < len(names)
            else summaries.number(value) or '""'
        )

    mark = "~" * ("common" in feature["approximate"])
    return [
        (
            terminal.shorten(shown(each["value"]), width),
            mark + terminal.share(each["count"] / feature["values"]),
        )
        for each in feature["common"]
    ]


def print_statistics(result: dict[str, Any], labels: dict[str, list[str]]) -> None:
    rows = []
    for feature in result["features"]:
        counts = feature["histogram"]["counts"] if feature["histogram"] else []
        bars = "".join(_BARS[math.ceil(8 * count / max(*counts, 1))] for count in counts)
        common = ", ".join(
            f"{value} ({share})" for value, share in _common(feature, labels, 16)[:2]
        )
        histogram = ("~" if "histogram" in feature["approximate"] else " ") + bars
        rows.append(
            {
                "feature": feature["name"],
                "type": feature["type"],
                **_figures(feature),
                "histogram": histogram,
                "common": common,
            }
        )
    header = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    right = [
        index
        for index, name in enumerate(header)
        if name not in ("feature", "type", "histogram", "common")
    ]
    terminal.print_table(header, [[row[name] for name in header] for row in rows], right)
    click.echo(
        f"\n{result['records']:,} records. For strings and bytes, the figures are of sizes.\n{_note(result)}"
    )


def _text(value: str) -> str:
    return html.escape(printable(value))


def _table(rows: list[tuple[str, str]]) -> str:
    return (
        "<table>"
        + "".join(
            f"<tr><th>{_text(name)}</th><td>{_text(value)}</td></tr>"
            for name, value in rows
            if value
        )
        + "</table>"
    )


def _plot(feature: dict[str, Any]) -> str:
    counts, edges, figures = (
        feature["histogram"]["counts"],
        feature["histogram"]["edges"],
        _figures(feature),
    )
    mark, bars = "~" * ("histogram" in feature["approximate"]), []
    for index, count in enumerate(counts):
        height = max(100 * count / max(*counts, 1), 2 * bool(count))
        title = f"{mark}{count:,} from {summaries.number(edges[index])}, below {summaries.number(edges[index + 1])}"
        box = f'x="{index + 0.05}" y="{100 - height:.1f}" width="0.9" height="{height:.1f}"'
        bars.append(f"<rect {box}><title>{title}</title></rect>")
    caption = (
        figures["min"],
        mark + ("sizes" if feature["value_bytes"] else "values"),
        figures["max"],
    )
    return (
        f'<figure><svg viewBox="0 0 {len(counts)} 100" preserveAspectRatio="none" role="img">{"".join(bars)}</svg>'
        f"<figcaption>{''.join(f'<span>{part}</span>' for part in caption)}</figcaption></figure>"
    )


def _thumbnail(blob: bytes) -> str:
    kind, _ = summaries.image(blob) or ("", ())
    source = f"data:image/{kind.lower()};base64,{base64.b64encode(blob).decode()}"
    return f'<img alt="{summaries.describe_bytes(blob)}" src="{source}">'


def _card(feature: dict[str, Any], images: list[bytes], labels: dict[str, list[str]]) -> str:
    parts = [f"<h2>{_text(feature['name'])}</h2><p>{_text(feature['type'])}</p>"]
    if feature["histogram"] and len(feature["histogram"]["counts"]) > 1:
        parts.append(_plot(feature))
    parts.append(_table(list(_figures(feature).items())))
    if common := _common(feature, labels, 40):
        parts += ["<b>Common values</b>", _table(common)]
    return f"<section>{''.join([*parts, *map(_thumbnail, images)])}</section>"


def page(
    result: dict[str, Any], images: dict[str, list[bytes]], labels: dict[str, list[str]], title: str
) -> str:
    cards = [_card(feature, images[feature["name"]], labels) for feature in result["features"]]
    style = resources.files("tfarrow._cli").joinpath("report.css").read_text()
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{_text(title)}</title><style>{style}</style><h1>{_text(title)}</h1>"
        f"<p>{result['records']:,} records, {len(cards):,} features. {_note(result)}</p>"
        f"<main>{''.join(cards)}</main></html>"
    )
