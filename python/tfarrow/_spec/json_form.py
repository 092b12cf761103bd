"""Features to and from the JSON that spec files and the Rust core share."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Mapping
from typing import Any

from tfarrow._spec.dtypes import FLOATS, dtype_name
from tfarrow._spec.features import FEATURES, PARTITIONS, Value, parameters


def encode(value: Any) -> Any:
    if isinstance(value, Value):
        fields = {name: encode(field) for name, field in value._arguments().items()}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, list):
        return [encode(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    return value


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    names = list(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"


def require_object(data: object, place: str, known: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise ValueError(f"{place}: expected an object, not {data!r:.60}")
    for name in data:
        if known is not None and name not in known:
            raise ValueError(f"{place}: unknown field {name!r}; {suggestion(name, known)}")
    return data


def decode(data: object, place: str, kinds: Mapping[str, type] = FEATURES) -> Any:
    """`place` says where `data` is in its file, for messages."""
    name = require_object(data, place).get("type")
    if not isinstance(name, str) or name not in kinds:
        problem = "'type' is missing" if name is None else f"unknown type {name!r}"
        raise ValueError(f"{place}: {problem}; {suggestion(str(name), kinds)}")
    wanted = parameters(kinds[name])
    fields = {**require_object(data, place, ["type", *wanted])}
    del fields["type"]
    for field, parameter in wanted.items():
        if parameter.default is parameter.empty and field not in fields:
            raise ValueError(f"{place}: {field!r} is missing")
    if isinstance(fields.get("partitions"), list):
        fields["partitions"] = [
            decode(partition, f"{place}.partitions[{index}]", PARTITIONS)
            for index, partition in enumerate(fields["partitions"])
        ]
    try:
        if "default_value" in fields:
            is_float = dtype_name(fields["dtype"]) in FLOATS
            fields["default_value"] = _decode_default(fields["default_value"], is_float)
        return kinds[name](**fields)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None


def _decode_default(value: Any, is_float: bool) -> Any:
    if isinstance(value, list):
        return [_decode_default(each, is_float) for each in value]
    if isinstance(value, dict) and list(value) == ["base64"]:
        return base64.b64decode(value["base64"], validate=True)
    return float(value) if is_float and value in ("nan", "inf", "-inf") else value
