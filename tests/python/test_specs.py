"""Each kind of feature as an Arrow column, and specs as values."""

import functools
import json
import pickle
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest

import tfarrow
from tfarrow import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    MixedFeature,
    RaggedFeature,
    RawFeature,
    SparseFeature,
    Spec,
    TensorFeature,
    TFRecordError,
    VarLenFeature,
    io,
)

from support import Empty, corpus, example, field, sequence_example, varint

INTS = pa.list_(pa.int64())


def tensor(code, shape, content):
    return (
        b"\x08"
        + varint(code)
        + field(2, b"".join(field(2, b"\x08" + varint(size)) for size in shape))
        + field(4, content)
    )


GRID = tensor(3, [2, 2], struct.pack("<4i", 1, 2, 3, 4))
COLUMNS = [
    (FixedLenFeature([], "int64", -1), [{"a": 5}, {}, {"a": None}], pa.int64(), [5, -1, -1]),
    (
        FixedLenFeature([], "int64", nullable=True),
        [{}, {"a": 2**63 - 1}],
        pa.int64(),
        [None, 2**63 - 1],
    ),
    (FixedLenFeature([], "utf8", "none"), [{"a": "é"}, {}], pa.string(), ["é", "none"]),
    (FixedLenFeature([], bytes, b""), [{}, {"a": b"\xff"}], pa.binary(), [b"", b"\xff"]),
    (FixedLenFeature([], bool, True), [{"a": 0}, {}], pa.bool_(), [False, True]),
    (FixedLenFeature([], pa.float64(), 0.25), [{"a": 0.5}, {}], pa.float64(), [0.5, 0.25]),
    (FixedLenFeature([1], np.uint8), [{"a": 255}], pa.list_(pa.uint8(), 1), [[255]]),
    (
        FixedLenFeature([2, 1], "int64", [8, 9]),
        [{}, {"a": [1, 2]}],
        pa.list_(pa.list_(pa.int64(), 1), 2),
        [[[8], [9]], [[1], [2]]],
    ),
    (
        FixedLenFeature([2], "int64", nullable=True),
        [{}, {"a": [1, 2]}],
        pa.list_(pa.int64(), 2),
        [None, [1, 2]],
    ),
    (
        VarLenFeature("int64"),
        [{"a": [1, 2]}, {}, {"a": None}, {"a": Empty.INT64}],
        INTS,
        [[1, 2], None, None, []],
    ),
    (
        FixedLenSequenceFeature([2], "int64", True),
        [{"a": [1, 2, 3, 4]}, {}],
        pa.list_(pa.list_(pa.int64(), 2)),
        [[[1, 2], [3, 4]], None],
    ),
    (
        RaggedFeature("int64", "v", [RaggedFeature.RowLengths("p")]),
        [{"v": [1, 2, 3], "p": [2, 0, 1]}, {}],
        pa.list_(INTS),
        [[[1, 2], [], [3]], None],
    ),
    (
        SparseFeature("i", "v", "int64", 9),
        [{"i": [4, 1], "v": [40, 10]}, {}],
        pa.struct({"indices": INTS, "values": INTS, "dense_shape": INTS}),
        [{"indices": [1, 4], "values": [10, 40], "dense_shape": [9]}, None],
    ),
    (
        SparseFeature(["i", "j"], "v", "int64", [3, 4]),
        [{"i": [2, 2], "j": [3, 0], "v": [7, 8]}],
        pa.struct(
            {"indices": pa.list_(pa.list_(pa.int64(), 2)), "values": INTS, "dense_shape": INTS}
        ),
        [{"indices": [[2, 0], [2, 3]], "values": [8, 7], "dense_shape": [3, 4]}],
    ),
    (
        RawFeature("int16"),
        [{"a": b"\1\0\2\0"}, {}, {"a": b""}],
        pa.list_(pa.int16()),
        [[1, 2], None, []],
    ),
    (
        RawFeature("int32", [], little_endian=False),
        [{"a": b"\0\0\1\0"}, {}],
        pa.int32(),
        [256, None],
    ),
    (
        RawFeature("uint8", [2, None], fixed_length=4),
        [{"a": b"\1\2\3"}],
        pa.list_(pa.list_(pa.uint8()), 2),
        [[[1, 2], [3, 0]]],
    ),
    (
        RawFeature("bfloat16", [], compression="ZLIB", repeated=True),
        [{"a": [zlib.compress(b"\xc0\x3f")] * 2}],
        pa.list_(pa.float32()),
        [[1.5, 1.5]],
    ),
    (
        RawFeature("complex64", []),
        [{"a": struct.pack("<2f", 1, 2)}],
        pa.list_(pa.float32(), 2),
        [[1.0, 2.0]],
    ),
    (
        TensorFeature("int32", [None, 2]),
        [{"a": GRID}, {}],
        pa.list_(pa.list_(pa.int32(), 2)),
        [[[1, 2], [3, 4]], None],
    ),
    (
        TensorFeature("utf8", [2]),
        [{"a": tensor(7, [2], b"\1\2abc")}],
        pa.list_(pa.string(), 2),
        [["a", "bc"]],
    ),
    (
        TensorFeature("int32"),
        [{"a": GRID}],
        pa.struct({"values": pa.list_(pa.int32()), "shape": INTS}),
        [{"values": [1, 2, 3, 4], "shape": [2, 2]}],
    ),
    (
        MixedFeature(["utf8", "int64"]),
        [{"a": 1}, {"a": "x"}, {}],
        pa.struct({"bytes_list": pa.list_(pa.string()), "int64_list": INTS}),
        [{"bytes_list": None, "int64_list": [1]}, {"bytes_list": ["x"], "int64_list": None}, None],
    ),
]
each_column = pytest.mark.parametrize(
    ("feature", "records", "kind", "expected"), COLUMNS, ids=[repr(case[0]) for case in COLUMNS]
)


@each_column
def test_columns(feature, records, kind, expected, file_of):
    serialized = [example(record) for record in records]
    for result in (
        tfarrow.parse_example(serialized, {"a": feature}),
        tfarrow.read_table(file_of(*serialized), {"a": feature}),
    ):
        result.validate(full=True)
        assert (result["a"].type, result["a"].to_pylist()) == (kind, expected)


@each_column
def test_feature_lists_add_a_level(feature, records, kind, expected):
    if isinstance(feature, FixedLenSequenceFeature):
        records, kind, expected = [{"a": [1, 2]}], kind.value_type, [[1, 2]]
    keys = {key for record in records for key in record}
    record = sequence_example({}, {key: [step.get(key) for step in records] for key in keys})
    column = tfarrow.parse_sequence_example([record], None, {"a": feature})["a"]
    assert (column.type, column.to_pylist()) == (pa.list_(kind), [expected])


@each_column
def test_columns_survive_parquet_and_the_way_back(
    feature, records, kind, expected, file_of, tmp_path
):
    tfarrow.convert(file_of(*map(example, records)), tmp_path / "between.parquet", {"a": feature})
    tfarrow.convert(tmp_path / "between.parquet", tmp_path / "back.tfrecord")
    assert (
        tfarrow.read_table(tmp_path / "back.tfrecord", {"a": feature})["a"].to_pylist() == expected
    )


@pytest.mark.parametrize(
    ("feature", "good", "bad", "words"),
    [
        (FixedLenFeature([], "int64"), {"a": 1}, {}, "missing"),
        (FixedLenFeature([], "int64", 0), {"a": 1}, {"a": Empty.INT64}, "0 values"),
        (FixedLenFeature([2], "int64"), {"a": [1, 2]}, {"a": [1, 2, 3]}, "3 values"),
        (FixedLenFeature([2], "int8"), {"a": [1, 2]}, {"a": [1, 128]}, "128 does not fit int8"),
        (FixedLenFeature([], "bool"), {"a": 1}, {"a": 2}, "does not fit bool"),
        (FixedLenFeature([], "float16"), {"a": 0.5}, {"a": 1e6}, "does not fit float16"),
        (VarLenFeature("uint64"), {"a": [1, 2]}, {"a": -1}, "does not fit uint64"),
        (VarLenFeature("int64"), {"a": 1}, {"a": Empty.FLOAT}, "float values"),
        (VarLenFeature(str), {"a": ["x", "y"]}, {"a": [b"\xc3", b"\xa9"]}, "UTF-8"),
        (
            RaggedFeature("int64", partitions=[RaggedFeature.UniformRowLength(2)]),
            {"a": [1, 2]},
            {"a": [1, 2, 3]},
            "groups of 2",
        ),
        (
            RaggedFeature("int64", partitions=[RaggedFeature.RowSplits("p")]),
            {"a": 1, "p": [0, 1]},
            {"a": [1, 2], "p": [1, 2]},
            "partition 'p'",
        ),
        (
            RaggedFeature("int64", partitions=[RaggedFeature.RowLimits("p")]),
            {"a": 1, "p": 1},
            {"a": [1, 2], "p": 2**32 + 2},
            "partition 'p'",
        ),
        (
            RaggedFeature("int64", partitions=[RaggedFeature.ValueRowIds("p")]),
            {"a": 1, "p": 0},
            {"a": 1, "p": 2**40},
            "limit",
        ),
        (SparseFeature("i", "a", "int64", 5), {"a": 1, "i": 1}, {"a": [1, 2], "i": 1}, "1 indices"),
        (RawFeature("int32"), {"a": b"1234"}, {"a": b"123"}, "3 bytes"),
        (RawFeature("uint8", [2]), {"a": b"12"}, {"a": b"1234"}, "shape"),
        (TensorFeature("int32", [2, 2]), {"a": GRID}, {"a": tensor(3, [1], b"1234")}, "shape"),
        (TensorFeature("int32"), {"a": GRID}, {"a": tensor(3, [2**20, 2**10], b"")}, "limit"),
    ],
)
def test_a_record_that_does_not_fit_is_named(feature, good, bad, words, file_of):
    path = file_of(example(good), example(good), example(bad), example(bad))
    with pytest.raises(TFRecordError, match=words) as caught:
        tfarrow.read_table(path, {"a": feature})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.record, error.offset, error.feature) == (
        str(path),
        2,
        2 * (len(example(good)) + 16),
        "a",
    )
    assert f"{path}, record 2, byte offset {error.offset}: feature 'a'" in str(error)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FixedLenFeature([-2], "int64"),
        lambda: FixedLenFeature([0], "int64"),
        lambda: FixedLenFeature([2**40, 2**40], "int64"),
        lambda: FixedLenFeature([2**64], "int64"),
        lambda: FixedLenFeature([1] * 99, "int64"),
        lambda: FixedLenFeature([2], "int64", 0),
        lambda: FixedLenFeature([], "int64", 1.5),
        lambda: FixedLenFeature([], "uint8", 256),
        lambda: FixedLenFeature([], "float32", "nan"),
        lambda: FixedLenFeature([], "float16", 1e9),
        lambda: FixedLenFeature([], "int46"),
        lambda: FixedLenSequenceFeature([2], "int64", True, [0, 0]),
        lambda: VarLenFeature("complex64"),
        lambda: RaggedFeature("int64", row_splits_dtype="int8"),
        lambda: SparseFeature([], "v", "int64", []),
        lambda: RawFeature("string"),
        lambda: RawFeature("int32", fixed_length=3),
        lambda: RawFeature("int32", [None, None]),
        lambda: "int64",
    ],
)
def test_bad_specs_fail_before_any_data(make):
    with pytest.raises((TypeError, ValueError)):
        tfarrow.parse_example([], {"a": make()})


@pytest.mark.parametrize(
    "call",
    [
        lambda: io.decode_raw([b"a"], "uint8", fixed_length=2**40),
        lambda: io.decode_raw([b"a"] * 1000, "uint8", fixed_length=2**30),
        lambda: io.parse_tensor(tensor(1, [2**31, 2**31, 2**31], b""), "float32"),
        lambda: io.parse_tensor(tensor(7, [2**20], b"") + field(8, b"x" * 5000), "string"),
        lambda: io.decode_compressed(zlib.compress(bytes(5000)), "ZLIB", max_value_bytes=4999),
        lambda: io.decode_compressed(zlib.compress(b"abc")[:-1], "ZLIB"),
        lambda: io.decode_compressed(zlib.compress(b"abc") + b"junk", "ZLIB"),
        lambda: io.parse_example([[b""]], {"a": VarLenFeature("int64")}),
        lambda: io.parse_example([b"", None], {"a": VarLenFeature("int64")}),
        lambda: io.parse_example(pa.array([b"", None]), {"a": VarLenFeature("int64")}),
        lambda: io.to_number(7),
        lambda: io.serialize_tensor(1e300),
        lambda: io.serialize_tensor([2**63, -1]),
        lambda: tfarrow.parse_example(
            [b""] * 100, {"a": FixedLenFeature([2**30], "int64", nullable=True)}
        ),
    ],
)
def test_bad_arguments_fail_without_a_large_allocation(call):
    with pytest.raises((TypeError, ValueError)):
        call()


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        iter,
        lambda records: np.array(records, object),
        pa.array,
        lambda records: pa.array([b"", *records], pa.large_binary())[1:],
        lambda records: pa.chunked_array([[each] for each in records], pa.binary_view()),
    ],
)
def test_input_forms(wrap):
    records, spec = [example(a=0), example(a=2)], {"a": FixedLenFeature([], "int64")}
    assert tfarrow.parse_example(wrap(records), spec)["a"].to_pylist() == [0, 2]
    result = io.parse_example(wrap(records), spec)["a"]
    result += 1
    assert result.tolist() == [1, 3]


def test_the_first_bad_record_in_memory_is_reported():
    spec = dict.fromkeys("ab", FixedLenFeature([], "int64"))
    with pytest.raises(TFRecordError) as caught:
        tfarrow.parse_example([example(a=1, b=1), example(a=1), example(b=1), b"\xff"], spec)
    assert (caught.value.record, caught.value.feature, caught.value.path) == (1, "b", None)


def test_overrides_and_columns(file_of):
    path = file_of(sequence_example({"i": 3, "v": 0.5, "raw": b"\1\0", "rest": "x"}, {"s": [1, 0]}))
    overrides = {
        "raw": RawFeature("int16", []),
        "w": SparseFeature("i", "v", "float32", 4),
        "s": FixedLenSequenceFeature([], bool),
    }
    row = {
        "raw": 1,
        "rest": "x",
        "s": [True, False],
        "w": {"indices": [3], "values": [0.5], "dense_shape": [4]},
    }
    assert tfarrow.read_table(path, overrides=overrides).to_pylist() == [row]
    assert tfarrow.read_table(path, overrides=overrides, columns=["w", "rest"]).column_names == [
        "w",
        "rest",
    ]
    for options in ({"overrides": {"rwa": RawFeature("int16")}}, {"columns": ["rwa"]}):
        with pytest.raises(ValueError, match="'rwa'"):
            tfarrow.read_table(path, **options)
    with pytest.raises(TypeError, match="did you mean 'columns'"):
        tfarrow.read_table(path, colums=["a"])


def test_unrequested_features_are_not_decoded(file_of):
    path = file_of(example(a=1, broken=bytearray(field(3, field(1, b"\x80")))))
    assert tfarrow.read_table(path, columns=["a"]).to_pylist() == [{"a": 1}]
    with pytest.raises(TFRecordError) as caught:
        tfarrow.read_table(path)
    assert caught.value.feature == "broken"


EVERY_KIND = Spec(
    {f"c{index}": case[0] for index, case in enumerate(COLUMNS)}
    | {
        "é\n": FixedLenFeature([3], "float32", [float("nan"), -0.0, float("-inf")]),
        b"\xff": FixedLenFeature([], bytes, b"\xff\0"),
    },
    {"c0": FixedLenSequenceFeature([], "int64")},
)


def test_specs_are_values(tmp_path):
    EVERY_KIND.save(tmp_path / "spec.json")
    copies = [
        Spec.load(tmp_path / "spec.json"),
        pickle.loads(pickle.dumps(EVERY_KIND)),
        eval(repr(EVERY_KIND), vars(tfarrow).copy()),
    ]
    assert copies == [EVERY_KIND] * 3
    assert len({*copies, Spec(EVERY_KIND.features)}) == 2
    assert (
        FixedLenFeature((), np.int64)
        == FixedLenFeature([], "int64")
        != FixedLenFeature([], "int64", 0)
    )


def test_version_1_files_open(put):
    text = """{"version": 1, "sort_columns": true, "features": {
      "b": {"type": "FixedLenFeature", "shape": [2], "dtype": "string", "default_value": ["x", {"base64": "/w=="}]},
      "a": {"type": "RaggedFeature", "dtype": "int64", "partitions": [{"type": "UniformRowLength", "length": 1}]}}}"""
    batch = tfarrow.parse_example([example(a=1)], put(text.encode("utf-8-sig"), "spec.json"))
    assert [*batch.to_pydict().items()] == [("a", [[[1]]]), ("b", [[b"x", b"\xff"]])]


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ({"type": "VarLenFeture", "dtype": "int64"}, "did you mean 'VarLenFeature'"),
        ({"type": "VarLenFeature", "dtpye": "int64"}, "did you mean 'dtype'"),
        ({"type": "VarLenFeature", "dtype": "int46"}, "unknown dtype"),
        ({"type": "FixedLenFeature", "dtype": "int64"}, "'shape' is missing"),
        (
            {"type": "FixedLenFeature", "dtype": "int64", "shape": [], "nullable": "false"},
            "nullable must be",
        ),
        (
            {"type": "FixedLenFeature", "dtype": "int64", "shape": [2], "default_value": 1},
            "default_value has 1",
        ),
        (
            {"type": "RaggedFeature", "dtype": "int64", "partitions": [{"type": "RowSplits"}]},
            r"partitions\[0\]",
        ),
    ],
)
def test_a_typo_is_placed(feature, words, put):
    with pytest.raises(ValueError, match=f"spec.json: .*'age'.*{words}"):
        Spec.load(
            put(json.dumps({"version": 1, "features": {"age": feature}}).encode(), "spec.json")
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"version": 2}', "version 2"),
        ('{"features": {},\n}', "line 2"),
        ('{"features": {}, "features": {}}', "twice"),
        ("[]", "an object"),
    ],
)
def test_a_bad_file_is_explained(text, words, put):
    with pytest.raises(ValueError, match=words):
        Spec.load(put(text.encode(), "spec.json"))


def test_tfx_schemas():
    taxi = tfarrow.read_table(
        corpus("tfx-taxi/Split-eval"), Spec.load(corpus("tfx-taxi/schema.pbtxt"))
    )
    assert (taxi.num_columns, taxi["fare"].type) == (18, pa.list_(pa.float32()))
    lists = Spec(
        {"f": VarLenFeature("float32"), "i": VarLenFeature("int64")}, {"s": VarLenFeature("string")}
    )
    assert Spec.load(corpus("tfx-sequence/schema.pbtxt")) == lists
    iris = tfarrow.read_table(corpus("scio-iris"), corpus("scio-iris/_inferred_schema.pb"))
    assert iris.shape == (130, 7)
    with pytest.raises(ValueError, match="not a TensorFlow Metadata schema"):
        Spec.load(corpus("datumaro-detection/label_map.pbtxt"))


def test_tfx_shapes_and_sparse_features(put):
    text = """feature { name: "a" type: INT shape { dim { size: 2 } } presence { min_fraction: 1 } }
      feature { name: "b" type: BYTES shape {} }
      feature { name: "i" type: INT int_domain { min: 0 max: 9 } } feature { name: "v" type: FLOAT }
      sparse_feature { name: "s" index_feature { name: "i" } value_feature { name: "v" } }"""
    expected = {
        "a": FixedLenFeature([2], "int64"),
        "b": FixedLenFeature([], "string", nullable=True),
        "s": SparseFeature("i", "v", "float32", 10),
    }
    assert Spec.load(put(text.encode(), "schema.pbtxt")) == Spec(expected)


def test_a_nullable_feature_with_a_default_has_a_tensor():
    spec = {"a": FixedLenFeature([], "int64", 7, nullable=True)}
    assert io.parse_example([example(a=1), example()], spec)["a"].tolist() == [1, 7]


@pytest.mark.parametrize(
    "feature", [FixedLenFeature([200], "int64", nullable=True), RawFeature("int64", [200])]
)
def test_an_absent_shape_counts_against_the_limit(feature, file_of):
    with pytest.raises(TFRecordError, match=r"record 0.*'a'.*1600 bytes.*max_value_bytes"):
        tfarrow.read_table(file_of(example(b=1)), {"a": feature}, max_value_bytes=1599)


def test_a_spec_that_changes_between_calls_is_not_taken_for_the_last():
    spec, records = {"a": FixedLenFeature([], "int64")}, [example(a=1, b=2)]
    assert tfarrow.parse_example(records, spec).to_pydict() == {"a": [1]}
    spec["b"] = spec.pop("a")
    assert tfarrow.parse_example(records, spec).to_pydict() == {"b": [2]}
    assert tfarrow.parse_sequence_example(
        records, None, dict.fromkeys("b", VarLenFeature(int))
    ).to_pydict() == {"b": [None]}


STEP = tfarrow.StructFeature(
    {
        "reward": FixedLenFeature([], "float32"),
        "words": tfarrow.ListFeature(FixedLenFeature([], str)),
    }
)


def test_nested_features_in_a_spec_of_ones_own(tmp_path):
    spec = Spec(
        {"steps": tfarrow.ListFeature(STEP), "grid": tfarrow.ArrayFeature("uint8", [2, None])}
    )
    stored = {
        "grid": [1, 2, 3, 4],
        "steps/reward": [0.5, 1.0],
        "steps/words/ragged_flat_values": ["a", "b", "c"],
        "steps/words/ragged_row_lengths_0": [2, 1],
    }
    row = {
        "steps": [{"reward": 0.5, "words": ["a", "b"]}, {"reward": 1.0, "words": ["c"]}],
        "grid": [[1, 2], [3, 4]],
    }
    assert tfarrow.parse_example([example(stored), b""], spec).to_pylist() == [
        row,
        {"steps": None, "grid": None},
    ]
    tfarrow.write_table(pa.Table.from_pylist([row]), tmp_path / "out", spec)
    assert [*tfarrow.read_records(tmp_path / "out")] == [example(stored)]
    assert (
        Spec.from_json(spec.to_json())
        == pickle.loads(pickle.dumps(spec))
        == eval(repr(spec), vars(tfarrow).copy())
        == spec
    )


@pytest.mark.parametrize(
    "feature",
    [
        tfarrow.StructFeature({}),
        tfarrow.ListFeature(VarLenFeature("int64")),
        tfarrow.ListFeature(tfarrow.ArrayFeature("int64", [None])),
        tfarrow.ArrayFeature("int64", [None, None]),
        tfarrow.ArrayFeature("string", [], "zlib"),
        functools.reduce(lambda item, _: tfarrow.ListFeature(item), range(33), STEP),
    ],
    ids=range(6),
)
def test_nesting_that_cannot_be_stored_is_refused(feature):
    with pytest.raises(ValueError, match="feature 'a'"):
        tfarrow.parse_example([], {"a": feature})
