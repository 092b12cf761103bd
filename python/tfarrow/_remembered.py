"""A pandas frame's memory of the Arrow schema that it was read with, which holds its spec."""

from __future__ import annotations

import base64
from typing import Any

import pyarrow as pa

_KEY = "tfarrow.schema"


def attach(frame: Any, schema: pa.Schema) -> None:
    """As text, which pandas can copy, compare and put into its own files."""
    if any(field.metadata or pa.types.is_nested(field.type) for field in schema):
        frame.attrs[_KEY] = base64.b64encode(schema.remove_metadata().serialize()).decode()


def fields_of(frame: Any) -> list[pa.Field | None]:
    """For each column, the field that it was read as."""
    if _KEY not in frame.attrs:
        return [None] * len(frame.columns)
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(frame.attrs[_KEY])))
    by_name, names = dict(zip(schema.names, schema, strict=True)), set(frame.columns)
    # A new name in the place of one that is gone is taken for a renaming.
    renamed = {index: field for index, field in enumerate(schema) if field.name not in names}
    return [by_name.get(name, renamed.get(index)) for index, name in enumerate(frame.columns)]


def innermost(kind: pa.DataType) -> pa.DataType:
    return innermost(kind.value_type) if hasattr(kind, "value_field") else kind
