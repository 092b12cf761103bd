"""Folders, patterns and streams."""

import gzip
import io
import os
import zlib

import fsspec
import pytest
from pyarrow import fs

import tfarrow

from support import example, frame, numbered, numbers


@pytest.fixture(params=["local", "pyarrow", "fsspec"])
def read(request, tmp_path):
    """Reads a path in the test's directory, as a local file or through another filesystem."""
    filesystem = {
        "local": None,
        "pyarrow": fs.SubTreeFileSystem("/", fs.LocalFileSystem()),
        "fsspec": fsspec.filesystem("file"),
    }[request.param]
    return lambda path="": numbers(tfarrow.read_table(f"{tmp_path}/{path}", filesystem=filesystem))


def test_a_folder_as_people_have_it(put, read):
    shards = {
        "a b/[é].gz": numbered(0, 1),
        "a b/deep/x": gzip.compress(numbered(1, 2)),
        "b.txt": numbered(2, 3),
        "c.json": zlib.compress(numbered(3, 4)),
        "empty": b"",
        "empty.gz": gzip.compress(b""),
    }
    neighbours = [
        "_SUCCESS",
        ".x.crc",
        "x.crc",
        "info.JSON",
        "README.md",
        "LICENSE",
        "labels.txt",
        "schema.pbtxt",
        "x.index",
        "x.idx",
    ]
    for name, content in {
        **shards,
        **dict.fromkeys(neighbours, b"not a record"),
        "x.spec": numbered(8, 9),
        "_temporary/0/part": numbered(8, 9),
    }.items():
        put(content, name)
    assert read() == read("*") == read("**") == [0, 1, 2, 3]
    assert read("a b/[é].gz") == [0]
    assert read("*/*/*") == read("**/x") == [1]
    put(b"who knows what this was", "a b/part-7")
    with pytest.raises(tfarrow.TFRecordError, match="part-7"):
        read()


def test_a_glob_inside_a_folder_with_brackets(put, read):
    for number in (1, 0, 2):
        put(numbered(number, number + 1), f"run [v1]/train-{number}")
    assert read("run [v1]/train-[01]") == [0, 1]


@pytest.mark.parametrize(
    "path", ["absent", "absent/*", "*.tfrecord", "only-neighbours", "absent@3"]
)
def test_no_match(path, put, read):
    put(b"{}", "only-neighbours/info.json")
    with pytest.raises(FileNotFoundError):
        read(path)


def test_shard_patterns(put, read):
    paths = [
        put(gzip.compress(numbered(index, index + 1)), f"train-{index:05}-of-00003.gz")
        for index in range(3)
    ]
    assert read("train@3") == read("train@3.gz") == [0, 1, 2]
    paths[1].unlink()
    with pytest.raises(FileNotFoundError, match=r"train-00001-of-00003\.gz"):
        read("train@3")
    with pytest.warns(tfarrow.TFRecordWarning, match="1 of the 3 shards"):
        assert read() == [0, 2]


def test_lists_keep_their_order(put):
    first, second = put(numbered(0, 1), "a"), put(numbered(1, 2), "b")
    assert numbers(tfarrow.read_table([second, str(first), second])) == [1, 0, 1]


def test_links(put, tmp_path):
    put(numbered(0, 1), "elsewhere/x")
    put(numbered(1, 2), os.fsdecode(b"data/z\xff"))
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    assert numbers(tfarrow.read_table(tmp_path / "data")) == [0, 1]
    (tmp_path / "data/broken").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match="broken"):
        tfarrow.read_table(tmp_path / "data")


def test_file_objects(put):
    class OnlyOnce:
        read = io.BytesIO(gzip.compress(numbered(0, 3))).read

    data = tfarrow.dataset(OnlyOnce())
    assert numbers(data.to_table()) == numbers(data.to_table()) == [0, 1, 2]
    path = put(numbered(0, 3))
    with path.open("rb") as whole, path.open("rb") as rest, path.open() as text:
        rest.seek(len(numbered(0, 1)))
        assert numbers(tfarrow.read_table([whole, rest, path.as_uri()])) == [0, 1, 2, 1, 2, 0, 1, 2]
        with pytest.raises(TypeError, match="text mode"):
            tfarrow.read_table(text)


def test_globs_notice_missing_and_doubled_shards(put, read):
    for index in (0, 2):
        put(numbered(index, index + 1), f"t-0000{index}-of-00003")
    assert read("t-0000[02]-*") == [0, 2]
    with pytest.warns(tfarrow.TFRecordWarning, match="1 of the 3 shards"):
        read("t-*")
    put(numbered(0, 1), "t-00000-of-00003.gz")
    with pytest.warns(tfarrow.TFRecordWarning, match="several endings"):
        read("t-00000-*")


def test_brackets_and_underscores_in_patterns(put, read):
    put(numbered(0, 1), "x[1]-0")
    put(numbered(1, 2), "_mine")
    assert (read("x[1]-*"), read("_*")) == ([0], [1])
    put(numbered(2, 3), "x1-0")
    with pytest.raises(ValueError, match="matches both"):
        read("x[1]-*")
    assert read("x[[]1]-*") == [0]


def test_a_glob_does_not_pass_over_a_directory_that_it_cannot_list(put, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(path)
        return real(path)

    put(numbered(0, 1), "open/x")
    put(numbered(1, 2), "locked/x")
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(PermissionError):
        tfarrow.read_table(f"{tmp_path}/*/x")


@pytest.mark.parametrize("name", ["train_index", "b.json"])
def test_a_damaged_shard_is_not_taken_for_a_neighbour(name, put, read):
    put(numbered(0, 1), "a")
    put("notes".encode("utf-16"), "notes.txt")
    put(b"\xff" + numbered(1, 3)[1:], name)
    with pytest.raises(tfarrow.TFRecordError, match=name):
        read()


def test_a_file_object_at_its_end():
    stream = io.BytesIO()
    stream.write(numbered(0, 1))
    with pytest.raises(ValueError, match="seek"):
        tfarrow.read_table(stream)


@pytest.mark.parametrize(
    "name",
    ["beam-temp-out-5f2c/81aa.out", "incomplete.AB12CD_1.0.0/part", "1.0.0.incompleteAB12CD/part"],
)
def test_what_a_job_left_unfinished_is_not_data(name, put, read):
    put(numbered(0, 1), "out-00000-of-00001")
    put(numbered(0, 1), name)
    assert read() == read("*") == read("**") == read(name) == [0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", b"a,b\n1,2\n"),
        ("labels.tsv.gz", gzip.compress(b"a\tb\n")),
        ("config.YAML", b"a: 1\n"),
        ("make_data.py", b"import os\n"),
        ("slurm-1.out", b"started\n"),
        ("preview.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF" + bytes(40)),
        ("copy.parquet", b"PAR1" + bytes(40) + b"PAR1"),
    ],
)
def test_ordinary_neighbours_are_passed_over_unless_they_hold_records(name, content, put, read):
    put(numbered(0, 1), "a")
    put(content, name)
    assert read() == [0]
    put(numbered(1, 2), name)
    assert read() == [0, 1]
    put(b"\xff" + numbered(1, 3)[1:], name)
    with pytest.raises(tfarrow.TFRecordError, match=name):
        read()


def test_convert_refuses_a_directory_with_shards_missing(put, tmp_path):
    part, out = put(numbered(0, 1), "in/train-00000-of-00002"), tmp_path / "out.parquet"
    with pytest.raises(
        tfarrow.TFRecordError, match=r"train-00001-of-00002.*--on-error skip"
    ) as caught:
        tfarrow.convert(part.parent, out)
    assert (caught.value.kind, out.exists()) == ("incomplete", False)
    for source, options in ((part.parent, {"on_error": "skip"}), (part.parent / "*", {})):
        with pytest.warns(tfarrow.TFRecordWarning, match="1 of the 2 shards"):
            result = tfarrow.convert(source, out, overwrite=True, **options)
        # A glob names only what is there.
        kinds = [error.kind for error in result.skipped.errors]
        assert (result.rows, kinds) == (1, ["incomplete"] if options else [])
    assert tfarrow.convert([part], out, overwrite=True).rows == 1
    put(numbered(1, 2), "in/elsewhere/train-00001-of-00002")
    assert tfarrow.convert(part.parent, out, overwrite=True).rows == 2


def test_records_beside_tables_are_ambiguous_as_a_source_of_records(put, tmp_path):
    tfarrow.convert(put(numbered(0, 1), "in/a"), tmp_path / "in/a.parquet")
    with pytest.raises(ValueError, match="could be meant"):
        tfarrow.convert(tmp_path / "in", tmp_path / "out.tfrecord")


@pytest.mark.parametrize("way", ["renamed", "in place", "remote"])
def test_a_stream_never_mixes_two_versions_of_a_file(way, put):
    old, new = (frame(example(n=n, pad=bytes(1000))) * 100_000 for n in (1, 2))
    path, spec = put(old), {"n": tfarrow.FixedLenFeature([], "int64")}
    os.utime(path, (1e9, 1e9))
    filesystem = fs.SubTreeFileSystem("/", fs.LocalFileSystem()) if way == "remote" else None
    batches = tfarrow.dataset(path, spec, filesystem=filesystem, threads=2).to_batches()
    seen = set(numbers(next(batches)))
    if way == "in place":
        with path.open("r+b") as file:
            file.write(new)
    else:
        put(new, "new").replace(path)
    with pytest.raises(OSError, match=r"changed|replaced"):
        for batch in batches:
            seen.update(numbers(batch))
    assert seen == {1}
