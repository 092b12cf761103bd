"""`key=value` folders as columns."""

import pickle

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import tfarrow
from tfarrow import FixedLenFeature, RaggedFeature, TFRecordError

from support import example, frame, numbered

ROWS = [
    {"n": 0, "year": 2020, "country": "de"},
    {"n": 1, "year": 2020, "country": "de"},
    {"n": 2, "year": 2020, "country": "fr"},
    {"n": 3, "year": 2021, "country": None},
]


@pytest.fixture
def root(put, tmp_path):
    put(numbered(0, 2), "at=root/year=2020/country=de/part")
    put(numbered(2, 3), "at=root/year=2020/country=fr/plain/part")
    put(numbered(3, 4), "at=root/year=2021/country=__HIVE_DEFAULT_PARTITION__/part")
    return tmp_path / "at=root"


def converted(root, name):
    destination = f"{root.parent}/{name}"
    tfarrow.convert(root, destination)
    return (tfarrow.read_table if "tfrecord" in name else pq.read_table)(destination)


@pytest.mark.parametrize(
    "read",
    [
        tfarrow.read_table,
        lambda root: tfarrow.read_table(root / "*/*"),
        lambda root: tfarrow.read_table(sorted(root.rglob("part"))),
        lambda root: tfarrow.read_table(root, tfarrow.infer_spec(root)),
        lambda root: tfarrow.read_table(root, infer_records=1),
        lambda root: pa.table(tfarrow.dataset(root)),
        lambda root: tfarrow.dataset(root).head(4),
        lambda root: tfarrow.dataset(root).take([3, 2, 1, 0]).sort_by("n"),
        lambda root: pa.concat_tables(
            pickle.loads(pickle.dumps(tfarrow.dataset(root).shard(index, 4))).to_table()
            for index in range(4)
        ),
        lambda root: converted(root, "out.parquet"),
        lambda root: converted(root, "out/"),
        lambda root: converted(root, "out.tfrecord").select(["n", "year", "country"]),
    ],
)
def test_every_way_of_reading_has_them_last(read, root):
    table = read(root)
    assert (table.column_names, table.to_pylist()) == (["n", "year", "country"], ROWS)


def test_the_folders_that_pyarrow_writes(tmp_path):
    values = ["a b", "a/b=c", "é%20", None, "007"]
    table = pa.table({"n": range(5), "key": values})
    pyarrow.dataset.write_dataset(
        table, tmp_path / "in", format="parquet", partitioning=["key"], partitioning_flavor="hive"
    )
    for path in (tmp_path / "in").rglob("*.parquet"):
        path.with_name("records").write_bytes(
            frame(example(n=pq.ParquetFile(path).read()["n"].to_pylist()))
        )
    assert tfarrow.read_table(tmp_path / "in").sort_by("n").equals(table)
    tfarrow.convert(tmp_path / "in/*/*.parquet", tmp_path / "out.tfrecord")
    assert (
        tfarrow.read_table(tmp_path / "out.tfrecord", columns=["n", "key"])
        .sort_by("n")
        .equals(table)
    )


@pytest.mark.parametrize(
    ("odd", "values"), [("-3", [-3, 5]), ("05", ["05", "5"]), ("%FF", [b"\xff", b"5"])]
)
def test_their_type_loses_nothing(odd, values, put, tmp_path):
    for value in (odd, "5"):
        put(numbered(0, 1), f"_k={value}/part")
    assert tfarrow.read_table(tmp_path)["_k"].to_pylist() == values


def test_a_spec_reads_those_that_it_or_columns_names(root):
    n = {"n": FixedLenFeature([], "int64")}
    assert tfarrow.read_table(root, n).column_names == ["n"]
    assert tfarrow.read_table(root, n, columns=["year"]).to_pydict() == {
        "year": [2020] * 3 + [2021]
    }
    spec = {"country": FixedLenFeature([], bytes, "?"), "year": RaggedFeature(str)}
    assert tfarrow.read_table(root, spec).to_pylist()[2:] == [
        {"country": b"fr", "year": ["2020"]},
        {"country": b"?", "year": ["2021"]},
    ]
    assert (
        tfarrow.read_table(root, overrides={"year": FixedLenFeature([], "int16")})["year"].type
        == pa.int16()
    )
    with pytest.raises(
        TFRecordError, match=r"country=de.*folder's value \"de\" is not of the kind int64"
    ):
        tfarrow.read_table(root, {"country": FixedLenFeature([], "int64")})


def test_the_records_own_key_is_the_column(put, tmp_path):
    put(
        frame(example(pad="x" * 100)) * 30_000 + frame(example(k="own", pad="x")),
        "in/k=folder/part",
    )
    tfarrow.convert(tmp_path / "in", tmp_path / "out.parquet")
    for table in (tfarrow.read_table(tmp_path / "in"), pq.read_table(tmp_path / "out.parquet")):
        assert (table.column_names, table["k"][-2:].to_pylist()) == (["k", "pad"], [None, "own"])
    for spec in (
        tfarrow.infer_spec(tmp_path / "in"),
        {"k": FixedLenFeature([], str, nullable=True)},
    ):
        given = tfarrow.dataset(tmp_path / "in", spec)
        assert given.shard(0, 2).select(["k"]).head(1)["k"].to_pylist() == [None]
        assert given.to_table()["k"][-2:].to_pylist() == [None, "own"]
    required = tfarrow.read_table(tmp_path / "in", {"k": FixedLenFeature([], str)})
    assert required["k"][-2:].to_pylist() == ["folder", "own"]
    with pytest.raises(TFRecordError, match=r"record 30000.*'k'.*infer_records"):
        tfarrow.read_table(tmp_path / "in", infer_records=1)


def test_the_spec_of_the_whole_reads_one_part(root):
    spec = tfarrow.infer_spec(root)
    assert tfarrow.read_table(root / "year=2020/country=de/part", spec).to_pylist() == ROWS[:2]
    assert tfarrow.read_table(root / "year=2020/country=de").column_names == ["n"]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_records_that_are_not_examples_are_copied(on_error, put, tmp_path):
    put(frame(b"\x08\x01"), "in/run=1/events")
    with pytest.warns(tfarrow.TFRecordWarning, match='"run".*partition_by'):
        tfarrow.convert(tmp_path / "in", tmp_path / "out.tfrecord", on_error=on_error)
    assert [*tfarrow.read_records(tmp_path / "out.tfrecord")] == [b"\x08\x01"]


def test_partitions_keep_the_folders_of_other_messages(put, tmp_path):
    put(frame(b"\x10\x01"), "in/run=1/day=2/events")
    options = {"message": "tensorflow.Event", "format": "tfrecord"}
    with pytest.warns(tfarrow.TFRecordWarning, match=r'\["day"\]'):
        tfarrow.convert(tmp_path / "in", f"{tmp_path}/some/", partition_by="run", **options)
    tfarrow.convert(tmp_path / "in", f"{tmp_path}/all/", partition_by=["run", "day"], **options)
    assert [*tfarrow.read_records(tmp_path / "all/run=1/day=2")] == [b"\x10\x01"]


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[:1]", [{"n": 0, "zip": "007"}]),
        ("train[1:]", [{"n": 1, "zip": "10"}]),
        ("test", [{"n": 2, "zip": "20", "fold": 3}]),
    ],
)
def test_a_split_has_the_types_of_the_whole_folder(split, expected, put, tmp_path):
    for n, folder in enumerate(["train/zip=007", "train/zip=10", "test/zip=20/fold=3"]):
        put(numbered(n, n + 1), f"in/{folder}/part")
    put(numbered(3, 4), "in/broken/zip=1/zip=2/part")
    data = tfarrow.dataset(tmp_path / "in", split=split, filter="zip != 'none'")
    assert pickle.loads(pickle.dumps(data)).to_table().to_pylist() == expected


def test_one_key_with_two_values_is_refused(put, tmp_path):
    put(numbered(0, 1), "k=1/k=2/part")
    with pytest.raises(ValueError, match="different values"):
        tfarrow.read_table(tmp_path)
