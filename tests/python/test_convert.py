"""Destinations: formats, replacing, directories and resuming."""

import json
import os
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfarrow
from tfarrow._write.directory import DirectoryJob

from support import example, frame, numbered, numbers


def test_formats(file_of, tmp_path):
    path = file_of(
        example(i=2**63 - 1, b=b"\xff\0", f=[float("nan"), float("-inf"), 0.1], s='"é\n'),
        example(i=-1),
    )
    tfarrow.convert(path, tmp_path / "out.jsonl")
    rows = [
        {"b": "/wA=", "f": ["NaN", "-Infinity", 0.1], "i": 2**63 - 1, "s": '"é\n'},
        {"b": None, "f": None, "i": -1, "s": None},
    ]
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == rows
    result = tfarrow.convert(path, tmp_path / "out.arrow", columns=["s", "i"], compression="zstd")
    assert pa.ipc.open_file(result.files[0]).read_all().to_pylist() == [
        {"s": row["s"], "i": row["i"]} for row in rows
    ]
    assert (result.rows, result.bytes) == (2, os.path.getsize(tmp_path / "out.arrow"))
    with pytest.raises(ValueError, match=r"\.parquet, \.arrow"):
        tfarrow.convert(path, tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("last", "row"),
    [
        ({"n": 2, "s": "b"}, {"n": 2, "s": "b"}),
        ({"n": 2, "s": "\0"}, {"n": 2, "s": b"\0"}),
        ({"n": [2, 3]}, {"n": [2, 3], "s": None}),
        ({"n": 2, "s": "b", "late": 1}, {"late": 1, "n": 2, "s": "b"}),
    ],
)
def test_the_last_record_has_its_say_in_the_schema(last, row, put, tmp_path):
    path = put(frame(example(n=1, s="a" * 100)) * 50_000 + frame(example(last)))
    result = tfarrow.convert(path, tmp_path / "out/all.parquet")
    table = pq.read_table(tmp_path / "out/all.parquet")
    assert (result.rows, table.slice(50_000).to_pylist()) == (50_001, [row])
    assert os.listdir(tmp_path / "out") == ["all.parquet"]


def test_a_late_change_of_kind_names_both_places(put, tmp_path):
    path = put(frame(example(n=1, s="a" * 100)) * 50_000 + frame(example(n="x")))
    with pytest.raises(tfarrow.TFRecordError, match=r"record 50000.*record 0.*mixed=") as caught:
        tfarrow.convert(path, tmp_path / "out.parquet")
    assert caught.value.__context__ is None


def test_parquet_options(put, tmp_path):
    def row_groups(**options):
        tfarrow.convert(put(numbered(0, 2500)), tmp_path / "out.parquet", overwrite=True, **options)
        assert numbers(pq.read_table(tmp_path / "out.parquet")) == [*range(2500)]
        metadata = pq.read_metadata(tmp_path / "out.parquet")
        return [
            (group.num_rows, group.column(0).compression)
            for group in map(metadata.row_group, range(metadata.num_row_groups))
        ]

    assert row_groups() == [(2500, "ZSTD")]
    assert row_groups(row_group_rows=1000, compression="snappy") == [
        (1000, "SNAPPY"),
        (1000, "SNAPPY"),
        (500, "SNAPPY"),
    ]
    assert max(row_groups(row_group_bytes=4000))[0] <= 4000 / 8
    with pytest.raises(ValueError, match="choose from"):
        row_groups(compression="zip")


def test_other_engines_read_every_encoding_we_choose(tmp_path):
    rng = np.random.default_rng(0)
    extremes = rng.choice([-(2**63), 2**63 - 4097], 5000) + rng.integers(0, 4096, 5000)
    columns = {
        "few": rng.integers(0, 5, 5000),
        "float": rng.random(5000, np.float32),
        "hash": extremes,
        "list": [[int(n), -1] * (n % 3) for n in extremes],
    }
    table = pa.table(
        {**columns, "noise": [rng.bytes(30) for _ in range(5000)], "rising": np.arange(5000)}
    )
    out = tfarrow.convert(
        tfarrow.write_table(table, tmp_path / "in.tfrecord").files, tmp_path / "out.parquet"
    ).files[0]
    for read in (
        pq.read_table(out),
        pl.read_parquet(out).to_arrow(),
        pa.table(duckdb.read_parquet(out)),
    ):
        assert read.to_pydict() == table.to_pydict()


def test_nothing_is_replaced_unasked_or_by_a_failure(put, tmp_path):
    good, bad, old = (
        put(numbered(0, 3), "good"),
        put(numbered(0, 3)[:-1], "bad"),
        put(b"old", "out/out.parquet"),
    )
    old.chmod(0o600)
    with pytest.raises(FileExistsError, match="overwrite"):
        tfarrow.convert(good, old)
    with pytest.raises(tfarrow.TFRecordError):
        tfarrow.convert([good, bad], old, {"n": tfarrow.VarLenFeature("int64")}, overwrite=True)
    assert (old.read_bytes(), os.listdir(old.parent)) == (b"old", ["out.parquet"])
    tfarrow.convert(good, old, overwrite=True)
    assert (numbers(pq.read_table(old)), old.stat().st_mode & 0o777) == ([0, 1, 2], 0o600)


def test_a_source_cannot_be_the_destination(put, tmp_path):
    source = put(numbered(0, 3), "data/misnamed.parquet")
    (tmp_path / "link.parquet").symlink_to(source)
    for destination in (source, tmp_path / "link.parquet"):
        with pytest.raises(ValueError, match="both a source and the destination"):
            tfarrow.convert(tmp_path / "data", destination, overwrite=True)
    with pytest.raises(FileExistsError, match="of its own"):
        tfarrow.convert(source, tmp_path / "data", overwrite=True)
    assert source.read_bytes() == numbered(0, 3)


@pytest.fixture
def shards(put, tmp_path):
    rng = np.random.default_rng(0)
    for shard in range(3):
        put(
            frame(*(example(n=shard * 1000 + row, noise=rng.bytes(100)) for row in range(1000))),
            f"in/{shard}",
        )
    put(frame(example(n=3000, late=1.5)), "in/3")
    return tmp_path / "in"


def assert_complete(result, directory):
    assert sorted(os.listdir(directory)) == ["_SUCCESS", *map(os.path.basename, result.files)]
    assert len({pq.read_schema(path).to_string() for path in result.files}) == 1
    assert (
        numbers(pq.read_table(directory))
        == pl.read_parquet(directory)["n"].to_list()
        == [*range(3001)]
    )
    assert (result.rows, result.bytes) == (3001, sum(map(os.path.getsize, result.files)))


def test_a_directory_gets_files_of_bounded_size(shards, tmp_path):
    result = tfarrow.convert(shards, f"{tmp_path}/out/", max_file_bytes=30_000)
    assert_complete(result, tmp_path / "out")
    assert len(result.files) > 10 and max(map(os.path.getsize, result.files)) <= 30_000
    with pytest.raises(FileExistsError):
        tfarrow.convert(shards, tmp_path / "out")
    assert_complete(tfarrow.convert(shards, tmp_path / "out", overwrite=True), tmp_path / "out")


@pytest.fixture
def interrupted(shards, tmp_path, monkeypatch):
    """A conversion that failed at its fourth unit. Returns the units that are converted afterwards."""
    convert, later = DirectoryJob._convert, []

    def failing(job, unit, *rest):
        if unit >= 3:
            raise OSError("the network went away")
        return convert(job, unit, *rest)

    monkeypatch.setattr(DirectoryJob, "_convert", failing)
    with pytest.raises(OSError, match="network"):
        tfarrow.convert(shards, f"{tmp_path}/out/", max_file_bytes=70_000)
    monkeypatch.setattr(
        DirectoryJob,
        "_convert",
        lambda job, unit, *rest: later.append(unit) or convert(job, unit, *rest),
    )
    return later


def test_resuming(interrupted, shards, tmp_path):
    out = tmp_path / "out"
    assert not [*out.rglob("*.parquet"), *out.glob("_SUCCESS")]
    with pytest.raises(FileExistsError, match="--resume"):
        tfarrow.convert(shards, out, max_file_bytes=70_000)
    result = tfarrow.convert(shards, out, max_file_bytes=70_000, resume=True, threads=1)
    assert_complete(result, out)
    assert min(interrupted) == 3
    interrupted.clear()
    assert tfarrow.convert(shards, out, max_file_bytes=70_000, resume=True) == result
    assert not interrupted


def test_resuming_notices_changes(interrupted, shards, tmp_path):
    with pytest.raises(ValueError, match="options changed"):
        tfarrow.convert(shards, tmp_path / "out", max_file_bytes=70_000, resume=True, columns=["n"])
    os.utime(Path(shards, "1"), ns=(0, 0))
    with pytest.raises(ValueError, match="input files changed"):
        tfarrow.convert(shards, tmp_path / "out", max_file_bytes=70_000, resume=True)
    assert_complete(tfarrow.convert(shards, tmp_path / "out", overwrite=True), tmp_path / "out")


def test_resuming_notices_missing_files(interrupted, shards, tmp_path):
    out = tmp_path / "out"
    min(out.rglob("*.waiting")).unlink()
    result = tfarrow.convert(shards, out, max_file_bytes=70_000, resume=True)
    assert_complete(result, out)
    assert sorted(interrupted)[:2] == [0, 3]
    os.remove(result.files[-1])
    with pytest.raises(FileExistsError, match="part of the result"):
        tfarrow.convert(shards, out, max_file_bytes=70_000, resume=True)
