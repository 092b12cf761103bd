"""The commands, run as a user runs them."""

import gzip
import json
import os
import struct
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import tfarrow

from support import cli, cli_command, example, frame, numbered, numbers

JPEG = b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x11\x08" + struct.pack(">HH", 480, 640) + bytes(31_000)
TENSOR = bytes.fromhex("0803120412020802") + b"\x22\x08" + bytes(8)
HOSTILE = "\x1b[31m\x9b<img src=x>[bold]‮"


def output(*arguments, **options):
    result = cli(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture
def sample(file_of):
    return file_of(
        *(
            example(
                {
                    "n": n,
                    "image": JPEG,
                    "tensor": TENSOR,
                    "tags": ["a"] * (n + 1),
                    HOSTILE: HOSTILE,
                },
                **({"x": n / 2} if n % 2 else {}),
            )
            for n in range(4)
        )
    )


def test_head(sample, put):
    text = output("head", sample, "-n", 2)
    assert (
        "JPEG 640x480, 31 kB" in text
        and "tensor int32[2]" in text
        and "[a, a]" in text
        and "[a, a, a]" not in text
    )
    assert output("head", put(numbered(0, 2) + b"damage"), "-n", 2, "--json") == [
        {"n": 0},
        {"n": 1},
    ]


@pytest.mark.parametrize(
    "command",
    [
        ["head"],
        ["schema"],
        ["schema", "--format", "spec"],
        ["schema", "--format", "python"],
        ["stats"],
        ["count"],
        ["verify"],
    ],
)
def test_data_cannot_steer_the_terminal(command, sample):
    assert (
        output(
            *command, sample.rename(sample.with_name(HOSTILE)), env={**os.environ, "COLUMNS": "60"}
        )
        .replace("\n", "")
        .isprintable()
    )


def test_schema(sample, tmp_path):
    features = {
        feature.pop("name"): feature for feature in output("schema", sample, "--json")["features"]
    }
    assert features["tags"] == {
        "type": "list<string>",
        "present": 4,
        "values": {"min": 1, "max": 4},
        "steps": None,
        "hint": None,
    }
    assert (features["x"]["present"], features["image"]["hint"]) == (2, "JPEG images")
    assert "TensorFeature('int32', [2])" in features["tensor"]["hint"]
    exec(output("schema", sample, "--format", "python"), names := {})
    (tmp_path / "spec.json").write_text(output("schema", sample, "--format", "spec"))
    assert names["spec"] == tfarrow.Spec.load(tmp_path / "spec.json") == tfarrow.infer_spec(sample)
    assert output(
        "head", sample, "--spec", tmp_path / "spec.json", "--columns", "x,n", "-n", 1, "--json"
    ) == [{"x": None, "n": 0}]


def test_count(put, file_of):
    paths = [
        put(gzip.compress(numbered(0, 3)), "a"),
        put(b"", "b"),
        file_of(b"not an example", name="c"),
    ]
    files = [
        {"path": str(path), "records": count} for path, count in zip(paths, (3, 0, 1), strict=True)
    ]
    assert output("count", paths[0].parent, "--json") == {"records": 4, "files": files}


def test_verify(put, file_of, tmp_path):
    put(numbered(0, 3), "a")
    assert "no damage; 3 intact" in output("verify", tmp_path)
    put((numbered(1, 2) + numbered(1, 2)[:-1] + b"?") * 1500, "b")
    put(gzip.compress(numbered(0, 3))[:-1], "c")
    result = cli("verify", tmp_path, "--json")
    places = [
        (os.path.basename(error["path"]), error["record"])
        for error in json.loads(result.stdout)["errors"]
    ]
    assert (result.returncode, places) == (
        1,
        [*(("b", record) for record in range(1, 3000, 2)), ("c", 3)],
    )
    other = file_of(b"\xff")
    assert (cli("verify", other).returncode, cli("verify", other, "--examples").returncode) == (
        0,
        1,
    )


def test_stats(tmp_path):
    values = np.random.default_rng(0).normal(size=60_000).astype(np.float32)
    values[0] = np.nan
    table = {
        "id": [2**63 - 1, None, -(2**63)] * 20_000,
        "tags": [["a", "b", "a"], [], None] * 20_000,
        "x": values,
    }
    ids, tags, x = output("stats", *tfarrow.write_table(table, tmp_path / "data").files, "--json")[
        "features"
    ]
    assert (ids["missing"], ids["min"], ids["max"], ids["approximate"]) == (
        20_000,
        -(2**63),
        2**63 - 1,
        [],
    )
    assert ids["histogram"]["counts"] == [20_000, *[0] * 14, 20_000]
    assert (tags["lengths"], tags["common"]) == (
        {"min": 0, "max": 3, "mean": 1.5},
        [{"value": "a", "count": 40_000}, {"value": "b", "count": 20_000}],
    )
    assert (x["not_finite"], x["min"], x["approximate"], x["common"]) == (
        1,
        np.nanmin(values),
        ["common", "histogram"],
        [],
    )
    assert x["mean"] == pytest.approx(np.nanmean(values, dtype=float))
    assert x["histogram"]["counts"] == pytest.approx(np.histogram(values[1:], 16)[0], abs=1000)


def test_stats_sample_early_and_late_batches_alike(tmp_path):
    rows = np.arange(1_600_000)
    files = tfarrow.write_table({"n": rows, "late": rows // 400_000}, tmp_path / "data").files
    late, n = output("stats", *files, "--json")["features"]
    assert late["common"] == [{"value": value, "count": 400_000} for value in range(4)]
    assert n["histogram"]["counts"] == pytest.approx([100_000] * 16, rel=0.2)


def test_the_stats_page_is_self_contained_text(sample, tmp_path):
    output("stats", sample, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert (
        "&lt;img src=x&gt;" in page
        and "<svg" in page
        and "http" not in page.replace("http-equiv", "")
    )
    assert page.count("<img") == page.count('src="data:image/jpeg;base64,') == 4
    assert cli("stats", sample, "--html", sample, "--overwrite").returncode == 1


def test_convert_from_standard_input(tmp_path):
    command = cli_command(
        "convert",
        "-",
        tmp_path / "out.parquet",
        "--source-column",
        "origin",
        "--on-error",
        "skip",
        "--json",
    )
    result = subprocess.run(
        command,
        input=gzip.compress(numbered(0, 2) + b"junk" + frame(example(n=2, late=1))),
        capture_output=True,
    )
    assert (json.loads(result.stdout)["skipped"]["count"], result.stderr[:18]) == (
        1,
        b"warning: skipped 1",
    )
    table = pq.read_table(tmp_path / "out.parquet")
    assert (numbers(table), table.slice(2).to_pylist()) == (
        [0, 1, 2],
        [{"late": 1, "n": 2, "origin": {"path": "<stdin>", "record": 3}}],
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["data.tfrecord", "out.parquet"], "record 2, byte offset"),
        (["absent", "out.parquet"], "absent"),
        (["data.tfrecord", "out.parquet", "--spec", "data.tfrecord"], "data.tfrecord"),
    ],
)
def test_errors_take_one_line(arguments, words, put, tmp_path):
    put(numbered(0, 3)[:-1])
    result = cli("convert", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


def test_a_closed_pipe_is_quiet(put):
    process = subprocess.Popen(
        cli_command("head", put(numbered(0, 1000) * 50), "-n", 50_000),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_colour_and_progress_only_on_a_terminal(sample):
    ours, theirs = os.openpty()
    subprocess.run(cli_command("count", sample), stdout=theirs, stderr=theirs, check=True)
    shown = os.read(ours, 10_000)
    assert b"\x1b[1m" in shown and b"counting:   0%|" in shown
    assert "\x1b" not in output("count", sample)
