"""The many ways to spell an element type, each mapped to one name."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

DTypeLike: TypeAlias = Any
"""A name, a Python or NumPy type, an Arrow type, or a TensorFlow dtype."""

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
STRINGS = ("string", "utf8")
NAMES = ("bool", *INTEGERS, *FLOATS, "complex64", "complex128", *STRINGS, "null")

_SPELLINGS: dict[object, str] = {
    **{name: name for name in NAMES},
    **dict.fromkeys(["bytes", "binary", bytes, "object", object], "string"),
    **dict.fromkeys(["str", str], "utf8"),
    **dict.fromkeys(["float", float], "float32"),
    **dict.fromkeys(["int", int], "int64"),
    "half": "float16",
    "double": "float64",
    bool: "bool",
}
_ARROW_SPELLINGS = {
    "halffloat": "float16",
    **dict.fromkeys(["string", "large_string", "string_view"], "utf8"),
    **dict.fromkeys(["large_binary", "binary_view"], "string"),
}


def dtype_name(dtype: DTypeLike) -> str:
    spelling = dtype
    if isinstance(dtype, str):
        pass
    elif hasattr(dtype, "as_numpy_dtype"):  # TensorFlow's
        spelling = dtype.name
    elif isinstance(dtype, pa.DataType):
        if str(dtype) in _ARROW_SPELLINGS:
            return _ARROW_SPELLINGS[str(dtype)]
        spelling = str(dtype)
    elif isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        spelling = {"S": "bytes", "U": "str"}.get(np.dtype(dtype).kind) or np.dtype(dtype).name
    elif not isinstance(dtype, type):
        raise TypeError(f"{dtype!r} is not a dtype")
    if spelling not in _SPELLINGS:
        raise ValueError(f"unknown dtype {dtype!r}; choose from {', '.join(NAMES)}")
    return _SPELLINGS[spelling]
