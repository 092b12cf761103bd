"""Checks and normalises the arguments of the feature classes. The Rust core checks how they combine."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tfarrow import _native
from tfarrow._spec.dtypes import FLOATS, INTEGERS, STRINGS


def key(value: object, what: str = "a key") -> str:
    """Bytes that cannot be in a column's name are escaped, as the reader escapes them."""
    if isinstance(value, bytes):
        return _native.name_of(value)
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    return value.replace("\0", "\\x00")


def flag(value: object, what: str) -> bool:
    if value is True or value is False or isinstance(value, np.bool_) or value in (0, 1):
        return bool(value)
    raise TypeError(f"{what} must be true or false, not {value!r}")


def size(value: Any, what: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {value!r}")
    number = operator.index(value)
    if not least <= number < 2**63:
        raise ValueError(f"{what} must be from {least} to 2**63 - 1, not {number}")
    return number


def open_shape(value: Any) -> list[int | None]:
    """A shape in which None and -1 are unknown dimensions."""
    if isinstance(value, int | np.integer):
        value = [value]
    if isinstance(value, str | bytes | dict) or not hasattr(value, "__iter__"):
        raise TypeError(f"shape must be a list of integers, not {value!r}")
    return [None if each is None or each == -1 else size(each, "a dimension") for each in value]


def shape(value: Any) -> list[int]:
    if type(value) in (list, tuple) and not value:
        return []
    sizes = open_shape(value)
    if None in sizes:
        raise ValueError(
            f"shape {value!r} has an unknown or negative dimension; for a first dimension that "
            "varies, use FixedLenSequenceFeature"
        )
    return [each for each in sizes if each is not None]


def default(value: Any, dtype: str) -> Any:
    """None, one element, or a flat list of elements."""
    if isinstance(value, int | float | str | bytes):
        return _element(value, dtype)
    if value is None:
        return None
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        # np.zeros and its kin make floats, which TensorFlow takes for an integer default.
        if (
            array.dtype.kind == "f"
            and dtype in INTEGERS
            and (np.abs(array) < 2**53).all()
            and not (array % 1).any()
        ):
            array = array.astype(np.int64)
        return default(array.tolist(), dtype)
    if not isinstance(value, list | tuple) or any(each is None for each in value):
        raise TypeError(f"default_value {value!r} does not fit {dtype}")
    parts = [default(each, dtype) for each in value]
    return [element for part in parts for element in (part if isinstance(part, list) else [part])]


def _element(value: float | str | bytes, dtype: str) -> float | bytes:
    if isinstance(value, str | bytes):
        if dtype in STRINGS:
            return value.encode() if isinstance(value, str) else bytes(value)
    elif dtype in FLOATS and (isinstance(value, float) or abs(value) < 2**1023):
        return float(value)
    elif dtype not in STRINGS and isinstance(value, int) and -(2**63) <= value < 2**64:
        return int(value)
    raise TypeError(f"default_value {value!r} does not fit {dtype}")
