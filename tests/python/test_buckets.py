"""Google Cloud Storage and web servers as they behave, on a server of our own."""

import errno
import gzip
import json
import os
import pickle

import pytest

import tfarrow

from object_server import TOKEN, ObjectServer
from support import example, frame, numbered, numbers, python, require

LARGE = frame(*(example(n=number, pad=bytes(5000)) for number in range(100))) * 60
SPEC = {"n": tfarrow.FixedLenFeature([], int)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in ("HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    with ObjectServer(tmp_path / "bucket") as running:
        running.put("d/a-00000-of-00002", numbered(0, 2))
        running.put("d/a-00001-of-00002", gzip.compress(numbered(2, 4)))
        running.put("d/k=x y/b", numbered(4, 5))
        running.put("d/_temporary/c", numbered(9, 10))
        yield running


@pytest.fixture(params=["gs", "http"])
def uri(request, server):
    if request.param == "http":
        require("aiohttp")
    return getattr(server, request.param)


def test_public_data_opens_with_no_set_up(uri):
    for path, count in {
        "": 5,
        "d": 5,
        "d/": 5,
        "*": 5,
        "d/a@2": 4,
        "*/a-*": 4,
        "**/*-of-*": 4,
        "d/a-00000-of-00002": 2,
    }.items():
        assert numbers(tfarrow.read_table(uri(path))) == [*range(count)], path
    assert pickle.loads(pickle.dumps(tfarrow.dataset(uri("d")))).to_table()["k"][4].as_py() == "x y"
    with pytest.raises(FileNotFoundError):
        tfarrow.read_table(uri("d/absent"))


def test_anonymous_access_is_encrypted_and_gives_up_soon(server):
    from tfarrow._sources.locate import locate

    store, _ = locate(f"gs://bucket/d?endpoint_override={server.address}")
    (options,) = store.filesystem.__reduce__()[1]
    assert (
        options["anonymous"]
        and options["scheme"] == "https"
        and options["retry_time_limit"].seconds <= 15
    )


def test_refused_access_is_not_retried(uri, server):
    server.control(is_private=True)
    with pytest.raises(PermissionError, match="access was refused"):
        tfarrow.read_table(uri("d"))
    assert len(server.control()[0]) <= 4


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("works", [False, True])
def test_credentials_are_used_if_they_work(works, is_private, server, put, monkeypatch):
    key = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "dummy")
    key |= {
        "type": "authorized_user",
        "token_uri": server.http("token" if works else "token-expired"),
    }
    monkeypatch.setenv(
        "GOOGLE_APPLICATION_CREDENTIALS", str(put(json.dumps(key).encode(), "key.json"))
    )
    server.control(is_private=is_private)
    if works or not is_private:
        assert len(tfarrow.read_table(server.gs("d"))) == 5
    else:
        with pytest.raises(PermissionError, match="credentials"):
            tfarrow.read_table(server.gs("d"))


def test_a_glob_lists_once_and_shards_list_one_level(server):
    def listings(path):
        tfarrow.dataset(server.gs(path))
        return [query for _, path, query in server.control()[0] if path.endswith("/o")]

    assert [query.get("prefix") for query in listings("*/*/b")].count(None) == 1
    assert not any(query.get("prefix", "").startswith("d") for query in listings("*/*/b"))
    assert all("delimiter" in query for query in listings("d/a@2") if query["prefix"] == "d/")


def test_an_object_is_opened_once_for_all_its_ranges(server):
    server.put("large", LARGE)
    data = tfarrow.dataset(server.gs("large"), SPEC)
    server.control()
    assert numbers(data.to_table()) == [*range(100)] * 60
    requests, downloads = server.control()
    assert sum("alt" not in query for *_, query in requests) == 1
    # pyarrow asks for the whole object once, and does not read that.
    assert sum(downloads) < 2.2 * len(LARGE)


@pytest.mark.parametrize("kind", ["gs", "s3", "http"])
def test_an_object_that_is_replaced_during_a_read(kind, server):
    require("aiohttp")
    server.put("large", LARGE * 4)
    records = tfarrow.read_records(getattr(server, kind)("large"), threads=1)
    next(records)
    server.put("large", LARGE * 4)
    with pytest.raises(FileNotFoundError, match="large"):
        list(records)


def test_content_encoding(uri, server):
    server.put("d/k=x y/b", gzip.compress(numbered(4, 900)))
    info = {"name": "t", "splits": [{"name": "train", "shardLengths": ["900"]}], "pad": " " * 999}
    server.put("t/dataset_info.json", gzip.compress(json.dumps(info).encode()))
    server.put("t/t-train.tfrecord-00000-of-00001", gzip.compress(numbered(0, 900)))
    server.control(
        transcoded=["d/k=x y/b", "t/dataset_info.json", "t/t-train.tfrecord-00000-of-00001"]
    )
    table = tfarrow.read_table(uri("d"))
    assert (numbers(table), table["k"][-1].as_py()) == ([*range(900)], "x y")
    assert numbers(tfarrow.read_table(uri("t"), split="train")) == [*range(900)]


def test_a_web_server_without_ranges_or_pages(server):
    require("aiohttp")
    server.put("large", LARGE)
    server.control(has_ranges=False, has_pages=False)
    assert numbers(tfarrow.read_table(server.http("large"), SPEC)) == [*range(100)] * 60
    assert numbers(tfarrow.read_table(server.http("d/a@2"))) == [*range(4)]
    with pytest.raises(ValueError, match="only be read"):
        tfarrow.write_table({"n": [1]}, server.http("out.tfrecord"))


def test_a_signed_url_stays_secret(server):
    fsspec = require("fsspec")
    require("aiohttp")
    server.control(is_private=True)
    for filesystem in (None, fsspec.filesystem("http")):
        url = server.http(f"d/a-00000-of-00002?X-Goog-Signature={TOKEN}")
        table = tfarrow.read_table(url, source_column="from", filesystem=filesystem)
        assert table["from"][0]["path"].as_py() == server.http("d/a-00000-of-00002")
    with pytest.raises(PermissionError) as caught:
        tfarrow.read_table(server.http("d/a-00000-of-00002?X-Goog-Signature=expired%2Fsecret"))
    assert "secret" not in str(caught.value)


def test_any_other_scheme_goes_to_fsspec_as_it_is():
    memory = require("fsspec.implementations.memory")

    class Containers(memory.MemoryFileSystem):
        """As `abfs` does, it finds a part of the path before the host."""

        protocol = "containers"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(
                path.removeprefix("containers://").replace("@account", "")
            )

    require("fsspec").register_implementation("containers", Containers, clobber=True)
    for name in ("out[1].tfrecord", "out[2]/x@2", "parts[3]/"):
        for _ in range(2):
            result = tfarrow.write_table(
                {"n": [1, 2]}, f"containers://box@account/{name}", overwrite=True
            )
        assert all(
            Containers().isfile(path) and path.startswith("containers:///box/")
            for path in result.files
        )
    assert numbers(tfarrow.read_table("containers://box@account/out[2]/")) == [1, 2]
    tfarrow.convert("containers://box@account/out[1].tfrecord", "containers://box@account/job[4]/")
    assert len(Containers().find("/box")) == 7


def test_globs_where_a_wildcard_is_an_invalid_name(put, tmp_path, monkeypatch):
    def as_windows(path, real=os.stat, **options):
        if "*" not in str(path):
            return real(path, **options)
        error = OSError(errno.EINVAL, "The filename syntax is incorrect")
        error.winerror = 123
        raise error

    put(numbered(0, 2), "d/a")
    monkeypatch.setattr(os, "stat", as_windows)
    assert numbers(tfarrow.read_table(tmp_path / "*/a*")) == [0, 1]


def test_a_list_of_uris_is_asked_about_as_one(server):
    for number in range(40):
        server.put(f"many/{number}.tfrecord", numbered(number, number + 1))
    data = tfarrow.dataset([server.gs(f"many/{number}.tfrecord") for number in range(40)])
    assert sum("alt" in query for *_, query in server.control()[0]) <= 8
    assert numbers(data.to_table()) == [*range(40)]


def test_the_hugging_face_hub(server):
    require("huggingface_hub")
    server.put("large/a", LARGE)
    code = """
        import tfarrow
        for path in ("d", "d/a-*", "d/a@2", "large/a"):
            print(len(tfarrow.read_table(f"hf://datasets/us/data/{path}")))
    """
    settings = {
        "HF_ENDPOINT": server.http().rstrip("/"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    # The user's token, cache and timeouts are meant for the real hub.
    others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    result = python(code, env=others | settings)
    assert result.stdout.split() == ["5", "4", "4", "6000"], result.stderr
    assert sum(server.control()[1]) < 1.2 * len(LARGE)


def test_names_that_a_url_must_escape(uri, server):
    values = ["a b", "c+", "x/y%", "é&:?"]
    tfarrow.write_table(
        {"k": values, "n": [0, 1, 2, 3]}, server.root / "p", partition_by="k", format="tfrecord"
    )
    for path in [*server.root.glob("p/*/*")]:
        path.write_bytes(frame(example(n=values.index(tfarrow.read_table(path)["k"][0].as_py()))))
    assert tfarrow.read_table(uri("p")).sort_by("n")["k"].to_pylist() == values
    assert numbers(tfarrow.read_table(uri("p/k=é*/*"))) == [3]
    if uri == server.http:
        assert len(tfarrow.read_table(tfarrow.dataset(uri("p")).files)) == 4


@pytest.mark.parametrize(
    "url", ["{}/d?sig=SECRET%2Fa%2Bb", "{}/d?SECRET", "SECRET@{}/d", "me:SEC@RET@{}/d"]
)
def test_no_part_of_a_login_or_query_is_shown(url, server):
    require("aiohttp")
    server.control(is_private=True)
    with pytest.raises(PermissionError) as caught:
        tfarrow.read_table("http://" + url.format(server.address))
    assert "RET" not in str(caught.value)
    assert len(tfarrow.read_table(server.http(f"d/?token={TOKEN}"))) == 5


def test_resuming_from_a_web_server(server, tmp_path):
    require("aiohttp")
    server.control(has_ranges=False)
    first, second = (tfarrow.convert(server.http("d"), f"{tmp_path}/a/", resume=True) for _ in "ab")
    assert first.files == second.files
    server.control(has_etags=False)
    tfarrow.convert(server.http("d"), f"{tmp_path}/b/", resume=True)
    with pytest.raises(ValueError, match="no time or ETag"):
        tfarrow.convert(server.http("d"), f"{tmp_path}/b/", resume=True)


def test_ranges_of_a_listed_file_in_memory():
    require("fsspec")
    tfarrow.write_table({"n": [*range(5000)]}, "memory://ranges/x@2")
    assert numbers(tfarrow.dataset("memory://ranges/").take([4000])) == [4000]
    require("fsspec").filesystem("memory").rm("/ranges", recursive=True)
