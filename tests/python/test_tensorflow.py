"""Against real TensorFlow: random specs and records, and files in both directions."""

import random

import numpy as np
import pyarrow as pa
import pytest

import tfarrow
from tfarrow import io

from support import Empty, corpus, corpus_files, example, python, require, sequence_example

tf = require("tensorflow")
EMPTY = {tf.int64: Empty.INT64, tf.float32: Empty.FLOAT, tf.string: Empty.BYTES}
PARTITIONS = ("RowSplits", "RowLengths", "RowStarts", "RowLimits", "ValueRowIds")


def values(rng, dtype, count):
    make = {
        tf.int64: lambda: rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64),
        tf.float32: lambda: rng.choice([rng.gauss(0, 100), -0.0, float("inf")]),
        tf.string: lambda: rng.randbytes(rng.randrange(6)),
    }[dtype]
    return [make() for _ in range(count)]


def stored(rng, dtype, count):
    return values(rng, dtype, count) or EMPTY[dtype]


def partition_values(kind, lengths):
    splits = np.cumsum([0, *lengths]).tolist()
    ids = [row for row, length in enumerate(lengths) for _ in range(length)]
    return (
        dict(zip(PARTITIONS, (splits, lengths, splits[:-1], splits[1:], ids), strict=True))[kind]
        or Empty.INT64
    )


def random_feature(rng, name, kinds):
    """One of TensorFlow's feature objects, and a function that makes one record's data for it."""
    dtype, kind = rng.choice(list(EMPTY)), rng.choice(kinds)
    shape = [rng.randint(1, 3) for _ in range(rng.randrange(3))]
    size = int(np.prod(shape))
    if kind == "fixed":
        default = rng.choice([None, values(rng, dtype, size)])
        return tf.io.FixedLenFeature(shape, dtype, default), lambda: {
            name: stored(rng, dtype, size + (rng.random() < 0.02))
        }
    if kind == "var":
        return tf.io.VarLenFeature(dtype), lambda: {
            name: stored(rng, dtype if rng.random() < 0.98 else tf.int64, rng.randrange(4))
        }
    if kind == "padded":
        padding = rng.choice([None, *values(rng, dtype, 1)])
        return tf.io.FixedLenSequenceFeature(shape, dtype, True, padding), lambda: {
            name: stored(rng, dtype, size * rng.randrange(3))
        }
    if kind == "steps":
        return tf.io.FixedLenSequenceFeature(shape, dtype, rng.random() < 0.8), lambda: {
            name: stored(rng, dtype, size)
        }
    if kind == "sparse":
        keys = [f"{name}{axis}" for axis in range(rng.randint(1, 2))]

        def entries():
            count = rng.randrange(4)
            return {
                name: stored(rng, dtype, count),
                **{key: rng.sample(range(9), count) or Empty.INT64 for key in keys},
            }

        return tf.io.SparseFeature(keys, name, dtype, [9] * len(keys), rng.random() < 0.3), entries
    levels = [rng.choice(PARTITIONS) for _ in range(rng.randrange(3))]
    partitions = [
        getattr(tf.io.RaggedFeature, level)(f"{name}{depth}") for depth, level in enumerate(levels)
    ]
    width = rng.choice([None, 2])

    def rows():
        count, data = rng.randint(1, 3), {}
        for depth, level in enumerate(levels):
            lengths = [*(rng.randrange(3) for _ in range(count - 1)), rng.randint(1, 2)]
            data[f"{name}{depth}"], count = partition_values(level, lengths), sum(lengths)
        return {name: stored(rng, dtype, count * (width or 1)), **data}

    uniform = [tf.io.RaggedFeature.UniformRowLength(width)] if width else []
    return tf.io.RaggedFeature(
        dtype, None, partitions + uniform, rng.choice([tf.int32, tf.int64]), True
    ), rows


def plain(result):
    """Either library's result, as values that can be compared."""
    if isinstance(result, dict):
        return {name: plain(each) for name, each in sorted(result.items())}
    if isinstance(result, list | tuple):
        return [plain(each) for each in result]
    if hasattr(result, "dense_shape"):
        return "sparse", plain([result.indices, result.values, result.dense_shape])
    if hasattr(result, "row_splits"):
        return "ragged", plain([result.row_splits, result.values])
    array = result.numpy() if hasattr(result, "numpy") else result
    array = np.asarray(array, object if isinstance(array, bytes) else None)
    return array.dtype.name, array.shape, repr(array.tolist())


def assert_same(function, *arguments, **options):
    ours, theirs = (
        getattr(io, function),
        getattr(tf.strings if function == "to_number" else tf.io, function),
    )
    try:
        expected = theirs(*arguments, **options)
    except tf.errors.InvalidArgumentError:
        with pytest.raises(tfarrow.TFRecordError):
            ours(*arguments, **options)
    else:
        assert plain(ours(*arguments, **options)) == plain(expected), arguments


def random_spec(rng, kinds):
    made = {name: random_feature(rng, name, kinds) for name in "abc"[: rng.randint(1, 3)]}
    return {name: feature for name, (feature, _) in made.items()}, [
        make for _, make in made.values()
    ]


def random_context(rng, makers):
    entries = [entry for make in makers if rng.random() < 0.85 for entry in make().items()]
    return dict(rng.sample(entries, len(entries)))


@pytest.mark.parametrize("seed", range(150))
def test_random_examples(seed):
    rng = random.Random(seed)
    spec, makers = random_spec(rng, ["fixed", "var", "padded", "sparse", "ragged"])
    records = [example(random_context(rng, makers)) for _ in range(rng.randint(1, 5))]
    assert_same("parse_example", records, spec)
    assert_same(
        "parse_single_example",
        example({key: each for make in makers for key, each in make().items()}),
        spec,
    )


@pytest.mark.parametrize("seed", range(100))
def test_random_sequence_examples(seed):
    rng = random.Random(seed)
    context, context_makers = random_spec(rng, ["fixed", "var"])
    lists, makers = random_spec(rng, ["steps", "var", "ragged"])

    def record():
        groups = [
            [make() for _ in range(rng.randint(1, 3))] for make in makers if rng.random() < 0.9
        ]
        return sequence_example(
            random_context(rng, context_makers),
            {key: [step[key] for step in steps] for steps in groups for key in steps[0]},
        )

    records = [record() for _ in range(rng.randint(1, 4))]
    assert_same("parse_sequence_example", records, context, lists)


def test_random_csv_and_numbers():
    rng = random.Random(0)
    for _ in range(1500):
        record = "".join(
            rng.choices(
                ['"', '""', ",", ",", ",", "1", "-2.5", "x", " ", "\n", "\r", "NA"],
                k=rng.randrange(7),
            )
        )
        defaults = [
            rng.choice([["d"], ["d"], [7], [0.5], tf.constant([], tf.string)])
            for _ in range(rng.randint(1, 3))
        ]
        select = rng.choice([None, None, sorted(rng.sample(range(3), len(defaults)))])
        assert_same(
            "decode_csv",
            [record],
            defaults,
            use_quote_delim=rng.random() < 0.8,
            na_value=rng.choice(["", "NA"]),
            select_cols=select,
        )
        text = "".join(
            rng.choices(
                ["-", "+", "0", "17", "9" * 10, ".", "e", "0x", "p", "f", " ", "inf", "nan"],
                k=rng.randint(1, 4),
            )
        )
        assert_same(
            "to_number", [text], rng.choice([tf.float32, tf.float64, tf.int32, tf.int64, tf.uint32])
        )


@pytest.mark.parametrize(
    "dtype",
    [
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "complex64",
        "complex128",
    ],
)
def test_raw_bytes_and_tensors(dtype):
    data, kind = [random.Random(row).randbytes(32) for row in range(3)], tf.as_dtype(dtype)
    assert_same("decode_raw", data, kind, little_endian=False)
    tensor = tf.io.decode_raw(data, kind)
    assert_same("serialize_tensor", tensor)
    assert_same("parse_tensor", tf.io.serialize_tensor(tensor), kind)


@pytest.mark.parametrize(
    "value",
    [
        1,
        2**40,
        [1.5, 2],
        [[True]],
        "text",
        [b"a\0", b""],
        np.zeros((0, 2)),
        np.arange(6).reshape(2, 3).T,
    ],
)
def test_python_values_serialize_as_tensorflow_converts_them(value):
    assert_same("serialize_tensor", value)


def test_dense_forms():
    records = [example(v=[1, 2, 3], p=[1, 0, 2]), example(), example(v=[4], p=[1])]
    spec = (
        {"p": tf.io.VarLenFeature(tf.int64)},
        {"v": tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.RowLengths("p")])},
    )
    assert plain(io.parse_example(records, spec[0])["p"].to_dense(-1)) == plain(
        tf.sparse.to_dense(tf.io.parse_example(records, spec[0])["p"], -1)
    )
    assert plain(io.parse_example(records, spec[1])["v"].to_dense(9)) == plain(
        tf.io.parse_example(records, spec[1])["v"].to_tensor(9)
    )


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tensorflow_reads_what_we_write(compression, tmp_path):
    rows = 120_000  # Enough for several separately compressed groups.
    table = pa.table(
        {
            "n": np.arange(rows) - 5,
            "x": np.arange(rows, dtype=np.float32),
            "s": [[b"a\0", b""]] * rows,
        }
    )
    files = tfarrow.write_table(table, tmp_path / "out@1", compression=compression).files
    spec = {
        "n": tf.io.FixedLenFeature([], tf.int64),
        "x": tf.io.FixedLenFeature([], tf.float32),
        "s": tf.io.FixedLenFeature([2], tf.string),
    }
    (batch,) = tf.data.TFRecordDataset(files, compression).batch(rows)
    assert {
        name: each.numpy().tolist() for name, each in tf.io.parse_example(batch, spec).items()
    } == table.to_pydict()


def message(record):
    parsed = tf.train.SequenceExample.FromString(record)
    for name in [
        name for name, each in parsed.context.feature.items() if not each.WhichOneof("kind")
    ]:
        del parsed.context.feature[name]
    return parsed.SerializeToString(deterministic=True)


@pytest.mark.parametrize(("path", "truth"), corpus_files("example", "sequence_example"))
def test_rewriting_the_corpus_gives_equal_messages(path, truth, tmp_path):
    tfarrow.convert(corpus(path), tmp_path / "between.parquet")
    tfarrow.convert(tmp_path / "between.parquet", tmp_path / "out.tfrecord")
    compression = truth["compression"].upper().replace("NONE", "")
    original, rewritten = (
        tf.data.TFRecordDataset(str(file), kind).as_numpy_iterator()
        for file, kind in ((corpus(path), compression), (tmp_path / "out.tfrecord", ""))
    )
    assert [message(record) for record in rewritten] == [message(record) for record in original]


@pytest.mark.parametrize("order", ["tfarrow, tensorflow", "tensorflow, tfarrow"])
def test_importing_both(order):
    result = python(
        f"import {order}; print(tfarrow.io.to_number('2'), tensorflow.strings.to_number('3').numpy())"
    )
    assert (result.returncode, result.stdout) == (0, "2.0 3.0\n"), result.stderr


def test_idioms_of_tensorflow_specs():
    class Mine(tf.io.FixedLenFeature):
        pass

    spec = {"a": Mine([], tf.int64), "b": tf.io.FixedLenFeature([2], tf.int64, np.zeros(2))}
    assert_same("parse_example", [example(a=1)], spec)
    assert_same("parse_example", [example(a=1)], {b"a": tf.io.VarLenFeature(tf.int64)})
