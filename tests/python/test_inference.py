"""Data that drifts. Reading, streaming and converting must agree on it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfarrow
from tfarrow import TFRecordError

from support import Empty, example, field, frame, sequence_example


@pytest.fixture
def read(tmp_path_factory):
    def every_way(source, **options):
        table, data = tfarrow.read_table(source, **options), tfarrow.dataset(source, **options)
        out = tmp_path_factory.mktemp("out") / "out.parquet"
        tfarrow.convert(source, out, **options)
        others = [
            pa.Table.from_batches(data.to_batches(), data.schema),
            pq.read_table(out),
            tfarrow.read_table(source, data.spec, columns=options.get("columns")),
        ]
        assert all(table.equals(other) for other in others)
        return table

    return every_way


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, None, 2], pa.int64(), [1, None, 2]),
        ([[1, 2], [3, 4]], pa.list_(pa.int64(), 2), [[1, 2], [3, 4]]),
        ([[1, 2], None], pa.list_(pa.int64()), [[1, 2], None]),
        ([0.5, None, Empty.FLOAT], pa.list_(pa.float32()), [[0.5], None, []]),
        ([Empty.INT64], pa.list_(pa.int64()), [[]]),
        ([None, None], pa.null(), [None, None]),
        (["é", ""], pa.string(), ["é", ""]),
        (["a", b"b\0"], pa.binary(), [b"a", b"b\0"]),
        ([b"\xc3", b"\xa9"], pa.binary(), [b"\xc3", b"\xa9"]),
        (
            ["é" * 200, b"x" * 300 + b"\xff"],
            pa.binary(),
            ["é".encode() * 200, b"x" * 300 + b"\xff"],
        ),
    ],
)
@pytest.mark.parametrize("copies", [1, 30_000], ids=["in one block", "in several blocks"])
def test_the_tightest_type(values, kind, expected, copies, put, read):
    copies = min(copies, 1 + 600_000 // len(example(a=values[0])))
    column = read(put(b"".join(frame(example(a=value)) * copies for value in values)))["a"]
    assert (column.type, column.to_pylist()) == (
        kind,
        [value for value in expected for _ in range(copies)],
    )


def test_late_changes(put, read, tmp_path):
    put(frame(example(a=1, gap=2)) * 300_000, "data/0")
    put(frame(example(a=[1, 2], late="x")), "data/1")
    table = read(tmp_path / "data")
    assert table[299_999:].to_pylist() == [
        {"a": [1], "gap": 2, "late": None},
        {"a": [1, 2], "gap": None, "late": "x"},
    ]


@pytest.mark.parametrize(
    ("late", "name"), [({"a": [1, 2]}, "a"), ({"a": 1, "new": 1}, "new"), ({}, "a")]
)
def test_a_sample_that_misses_something_is_an_error(late, name, file_of):
    with pytest.raises(TFRecordError, match="infer_records") as caught:
        tfarrow.read_table(file_of(example(a=1), example(a=2), example(late)), infer_records=2)
    assert (caught.value.record, caught.value.feature) == (2, name)


def test_a_change_of_kind(file_of, read, tmp_path):
    paths = [
        file_of(example(b=1), example(a=1, b=2), name="first"),
        file_of(example(b=3), example(a="x", b=4), name="second"),
    ]
    for call in (
        tfarrow.read_table,
        tfarrow.infer_spec,
        lambda source: tfarrow.convert(source, tmp_path / "out.parquet"),
    ):
        with pytest.raises(
            TFRecordError, match=r'second, record 1.*bytes.*int64.*first, record 1.*mixed="struct"'
        ):
            call(paths)
    assert read(paths, columns=["b"])["b"].to_pylist() == [1, 2, 3, 4]
    expected = [
        None,
        {"bytes_list": None, "int64_list": [1]},
        None,
        {"bytes_list": ["x"], "int64_list": None},
    ]
    assert read(paths, mixed="struct")["a"].to_pylist() == expected


def test_odd_names(file_of, read):
    table = read(
        file_of(example({b"\xff": 1, b"a\0": 2, b"a": 3, b"": 4, rb"\xff": 5, "a.b/é\n": 6}))
    )
    assert table.to_pylist() == [
        {"": 4, r"\x5cxff": 5, r"\xff": 1, "a": 3, "a.b/é\n": 6, r"a\x00": 2}
    ]


def test_examples_and_sequence_examples_together(file_of, read):
    path = file_of(
        example(x=1),
        sequence_example(
            {"x": 2},
            {"x": [1, 2], "b": [[1, 2], [3, 4]], "gaps": [1, None], "r": [[1], [2, 3]], "z": []},
        ),
    )
    table = read(path)
    assert table.column_names == ["b", "feature_lists/x", "gaps", "r", "x", "z"]
    assert [[*row.values()] for row in table.to_pylist()] == [
        [None, None, None, None, 1, None],
        [[[1, 2], [3, 4]], [1, 2], [1, None], [[1], [2, 3]], 2, []],
    ]
    assert read(path, columns=["feature_lists/x", "r"]).to_pylist()[1] == {
        "feature_lists/x": [1, 2],
        "r": [[1], [2, 3]],
    }


def test_unknown_fields_need_a_spec(file_of):
    path = file_of(example(a=1), example(a=2) + field(9, b"more"))
    with pytest.raises(TFRecordError, match=r"record 1.*read_records"):
        tfarrow.read_table(path)
    assert tfarrow.read_table(path, {"a": tfarrow.FixedLenFeature([], "int64")})[
        "a"
    ].to_pylist() == [1, 2]


def test_records_without_features(file_of, put, read, tmp_path):
    assert read(put(b"")).shape == (0, 0)
    assert tfarrow.read_table(file_of(b"", example())).shape == (2, 0)
    with pytest.raises(ValueError, match="no features"):
        tfarrow.convert(file_of(b""), tmp_path / "out.parquet")


def test_prefixed_names_never_collide(file_of, read):
    record = sequence_example({"a": 1, "feature_lists/a": 2}, {"a": [3], "feature_lists/a": [4]})
    assert [*read(file_of(record)).to_pylist()[0].values()] == [1, 2, [3], [4]]


def test_a_sample_is_exact_when_skipping(file_of):
    path = file_of(example(a=1), example(a=1, b=2))
    assert list(tfarrow.infer_spec(path, infer_records=1, on_error="skip")) == ["a"]
