"""Cases recorded from TensorFlow. `tests/conformance/README.md` gives their format."""

import base64
import json

import ml_dtypes
import numpy as np
import pytest

import tfarrow
from tfarrow import io

from support import ROOT

CASES = [
    json.loads(line)
    for path in sorted((ROOT / "tests" / "conformance").glob("*.jsonl"))
    for line in path.read_text().splitlines()
]
# TensorFlow refuses these only because its own parsers disagree.
ACCEPTED = (
    "context_nokind_with_default",
    "context_padded_unsupported",
    "context_sparse_unsupported",
    "ragged_RowSplits_missing",
)


def numpy_dtype(name):
    return np.dtype({"string": object, "bfloat16": ml_dtypes.bfloat16}.get(name, name))


def strings(value):
    if isinstance(value, list):
        return [strings(each) for each in value]
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value.encode()


def element(value, dtype):
    if dtype == "string":
        return strings(value)
    if dtype.startswith("complex"):
        return complex(*(element(part, "float64") for part in value))
    return float(value.partition(":")[0]) if isinstance(value, str) else value


def dense(tensor):
    values = [element(value, tensor["dtype"]) for value in tensor["values"]]
    return np.array(values, numpy_dtype(tensor["dtype"])).reshape(tensor.get("shape", -1))


def nested(value, dtype):
    return (
        [nested(each, dtype) for each in value]
        if isinstance(value, list)
        else element(value, dtype)
    )


def feature(spec):
    arguments = {name: value for name, value in spec.items() if name != "kind"}
    if "partitions" in arguments:
        arguments["partitions"] = [feature(partition) for partition in arguments["partitions"]]
    if arguments.get("default_value") is not None and spec["dtype"] in ("string", "float32"):
        arguments["default_value"] = nested(arguments["default_value"], spec["dtype"])
    return (getattr(io, spec["kind"], None) or getattr(io.RaggedFeature, spec["kind"]))(**arguments)


def argument(name, value):
    if name.endswith("features"):
        return {key: feature(spec) for key, spec in value.items()}
    if name == "record_defaults":
        return [dense(each) for each in value]
    if name in (
        "serialized",
        "input_bytes",
        "bytes",
        "json_examples",
        "records",
        "input",
        "example_names",
    ):
        return strings(value)
    return dense(value) if name == "tensor" else value


def assert_dense(actual, tensor):
    actual, expected = (
        np.asarray(actual, object if isinstance(actual, bytes) else None),
        dense(tensor),
    )
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    # As text, NaN equals itself and -0.0 differs from 0.0.
    assert repr(actual.tolist()) == repr(expected.tolist())
    for index, value in enumerate(tensor["values"]):
        if isinstance(value, str) and value.startswith("nan:"):
            assert actual.reshape(-1).view(f"u{actual.itemsize}")[index] == int(value[4:], 16)


def assert_equal(actual, expected):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_equal(*pair)
    elif not isinstance(expected.get("kind"), str):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_equal(actual[name], expected[name])
    elif expected["kind"] == "dense":
        assert_dense(actual, expected)
    elif expected["kind"] == "sparse":
        assert (actual.indices.tolist(), actual.dense_shape.tolist()) == (
            expected["indices"],
            expected["dense_shape"],
        )
        assert (actual.indices.dtype, actual.indices.shape[1]) == (
            np.int64,
            len(expected["dense_shape"]),
        )
        assert_dense(actual.values, expected)
    else:
        assert repr(actual.to_list()) == repr(nested(expected["nested"], expected["dtype"]))
        assert (actual.ragged_rank, actual.dtype) == (
            expected["ragged_rank"],
            numpy_dtype(expected["dtype"]),
        )
        assert {splits.dtype.name for splits in actual.nested_row_splits} == {
            expected["row_splits_dtype"]
        }


def call(case):
    return getattr(io, case["op"])(
        **{name: argument(name, value) for name, value in case["args"].items()}
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    if case["id"].endswith(ACCEPTED):
        assert call(case)
    elif case.get("error"):
        with pytest.raises((ValueError, TypeError)) as caught:
            call(case)
        assert all(words in str(caught.value) for words in case.get("error_mentions", ()))
    elif case.get("compare") == "example":
        actual, expected = call(case), dense(case["expect"])
        assert actual.shape == expected.shape
        ours, theirs = (
            tfarrow.parse_example(each.reshape(-1), mixed="struct") for each in (actual, expected)
        )
        assert (ours.schema, repr(ours.to_pylist())) == (theirs.schema, repr(theirs.to_pylist()))
    else:
        assert_equal(call(case), case["expect"])
