"""Writes the files that the readers are tried on: ours, and pyarrow's of the same values."""

import dataclasses
import json
import pickle
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import tfarrow

import columns
from columns import NAME
from support import corpus, corpus_files, example
from test_corpus import assert_matches

GROUP_ROWS = 250
CODECS = ["snappy", "gzip", "lz4", "none"]


@dataclasses.dataclass
class Case:
    title: str
    layout: str
    paths: list[str]
    column: str
    expected: str
    """A pickle of the values."""
    references: list[str]
    filters: list = dataclasses.field(default_factory=list)

    def trial(self, paths):
        return {**vars(self), "paths": paths}


def new_folder(parent):
    return Path(tempfile.mkdtemp(dir=parent))


def without_sizes(kind):
    if pa.types.is_struct(kind):
        return pa.struct({field.name: without_sizes(field.type) for field in kind})
    return pa.list_(without_sizes(kind.value_type)) if pa.types.is_nested(kind) else kind


def expect(folder, name, values, kind):
    """pyarrow writes the values twice: as it would by default, and in the form easiest to read."""
    folder = new_folder(folder)
    (folder / "values").write_bytes(pickle.dumps(values))
    references = [str(folder / "usual.parquet"), str(folder / "easy.parquet")]
    pq.write_table(pa.table({name: pa.array(values, kind)}), references[0])
    easy = pa.table({name: pa.array(values, without_sizes(kind))})
    pq.write_table(easy, references[1], write_statistics=False, data_page_version="1.0")
    return {"column": name, "expected": str(folder / "values"), "references": references}


def filters_for(values, kind):
    """At and beside the ends of the range, where wrong statistics would lose rows."""
    if pa.types.is_nested(kind):
        return []
    ordered = sorted(value for value in values if value is not None and value == value)
    bounds = [ordered[0], ordered[len(ordered) // 2], ordered[-1]] if ordered else []
    bounds += [0.0, -0.0, 5.0] if pa.types.is_floating(kind) else []
    return [(sign, bound) for bound in bounds for sign in ("<", "==", ">")]


def write_source(folder, column, values):
    folder = new_folder(folder)
    tfarrow.write_records(column.payloads(values), folder / "d-train.tfrecord-00000-of-00001")
    if column.tfds:
        info = {"name": "d", "splits": [{"name": "train", "shardLengths": [str(len(values))]}]}
        (folder / "dataset_info.json").write_text(json.dumps(info))
        features = {"featuresDict": {"features": {NAME: column.tfds}}}
        (folder / "features.json").write_text(json.dumps(features))
    return folder


def convert(folder, source, column, ending="out.parquet", **options):
    spec = column.feature and {NAME: column.feature}
    destination = f"{new_folder(folder)}/{ending}"
    return tfarrow.convert(source, destination, spec, **column.options, **options).files


def cases_of(folder, column, codecs=()):
    values = column.values()
    source, expected = (
        write_source(folder, column, values),
        expect(folder, NAME, values, column.kind),
    )
    for codec in [None, *codecs]:
        paths = convert(folder, source, column, compression=codec)
        yield Case(column.title, codec or "default", paths, **expected)
    if column.rows != columns.ROWS:
        return
    paths = convert(folder, source, column, row_group_rows=GROUP_ROWS)
    yield Case(column.title, "row groups", paths, **expected)
    if filters := filters_for(values, column.kind):
        yield Case(f"filters on {column.title}", "row groups", paths, **expected, filters=filters)
    if column.nullable:
        size = sum(Path(path).stat().st_size for path in paths)
        parts = convert(
            folder, source, column, "", row_group_rows=GROUP_ROWS, max_file_bytes=size * 2 // 3
        )
        schemas = [pq.read_schema(part) for part in parts]
        assert len(parts) > 1 and all(schema == schemas[0] for schema in schemas), column.title
        yield Case(column.title, "directory", parts, **expected)
    if column.kind != pa.null():
        paths = convert(folder, write_source(folder, column, []), column)
        yield Case(column.title, "empty", paths, **expect(folder, NAME, [], column.kind))


def source_column(folder):
    source, out = new_folder(folder) / "in.tfrecord", new_folder(folder) / "out.parquet"
    tfarrow.write_records([example(n=1)] * 3, source)
    paths = tfarrow.convert(source, out, source_column=NAME).files
    values = [{"path": str(source), "record": row} for row in range(3)]
    kind = pa.struct({"path": pa.string(), "record": pa.int64()})
    return Case("source_column", "default", paths, **expect(folder, NAME, values, kind))


def real_files(folder):
    for path, truth in (each.values for each in corpus_files("example", "sequence_example")):
        table = tfarrow.read_table(corpus(path))
        assert_matches(table, truth)  # So these are the values that TensorFlow read.
        paths = tfarrow.convert(corpus(path), new_folder(folder) / "out.parquet").files
        for name, values in zip(table.column_names, table.columns, strict=True):
            expected = expect(folder, name, values.to_pylist(), values.type)
            yield Case(
                f"corpus {values.type}".replace("item: ", ""), f"{path} {name}", paths, **expected
            )


def write_all(folder):
    for column in columns.of_every_type():
        has_codecs = column.title in ("int64", "repeated utf8", "list<float32>", "list<utf8>")
        yield from cases_of(folder, column, CODECS if has_codecs else ())
    for column in columns.large():
        yield from cases_of(folder, column, CODECS if "narrow" in column.title else ())
    yield source_column(folder)
    yield from real_files(folder)
