"""The same calls for `tf.io` and for `tfarrow.io`, on one value and on a large batch."""

import base64
import json
import zlib

import numpy as np

from timing import best_time

COUNT = 20_000
EXAMPLE = bytes.fromhex(
    "0a2a0a0a0a016112051a030a01070a0d0a0162120812060a040000c03f0a0d0a016312080a060a0474657874"
)
STEPS = bytes.fromhex("12530a510a0173124c" + "0a051a030a0107" * 8 + "0a081a060a0401020304" * 2)


def times(io, to_number, dtype, hold):
    """Seconds for each call. `hold` puts a list of strings in the library's own form beforehand."""
    rng = np.random.default_rng(0)
    features = {
        "a": io.FixedLenFeature([], dtype("int64")),
        "b": io.FixedLenFeature([], dtype("float32")),
        "c": io.FixedLenFeature([], dtype("string")),
    }
    lists = {"s": io.VarLenFeature(dtype("int64"))}

    def as_json(index):
        kinds = {
            "int64List": [str(index), "7"],
            "floatList": rng.random(8).tolist(),
            "bytesList": [base64.b64encode(rng.bytes(20)).decode()],
        }
        return json.dumps(
            {
                "features": {
                    "feature": {
                        kind[0]: {kind: {"value": values}} for kind, values in kinds.items()
                    }
                }
            }
        ).encode()

    calls = {
        "parse_example": (lambda values: io.parse_example(values, features), [EXAMPLE] * COUNT),
        "parse_sequence_example": (
            lambda values: io.parse_sequence_example(values, features, lists),
            [EXAMPLE + STEPS] * COUNT,
        ),
        "decode_raw (a copy)": (
            lambda values: io.decode_raw(values, dtype("float32")),
            [rng.bytes(1024) for _ in range(COUNT)],
        ),
        "decode_raw, big-endian": (
            lambda values: io.decode_raw(values, dtype("int32"), False),
            [rng.bytes(1024) for _ in range(COUNT)],
        ),
        "decode_compressed": (
            lambda values: io.decode_compressed(values, "ZLIB"),
            [zlib.compress(rng.integers(0, 50, 256).tobytes()) for _ in range(COUNT)],
        ),
        "decode_json_example": (io.decode_json_example, [as_json(index) for index in range(COUNT)]),
        "decode_csv": (
            lambda values: io.decode_csv(values, [0, 0.0, "", 0.0, ""]),
            [f'{i},{rng.random():.6f},word{i},,"a, b"'.encode() for i in range(COUNT)],
        ),
        "to_number": (
            to_number,
            [f"{value:.6f}".encode() for value in rng.standard_normal(10 * COUNT)],
        ),
    }
    results = {}
    for name, (call, values) in calls.items():
        results[name] = [
            best_time(lambda held=held, call=call: call(held), 0.4)
            for held in (hold(values[:1]), hold(values))
        ]
    results["parse_single_example"] = [
        best_time(lambda: io.parse_single_example(EXAMPLE, features), 0.4),
        None,
    ]
    results["parse_single_sequence_example"] = [
        best_time(lambda: io.parse_single_sequence_example(EXAMPLE + STEPS, features, lists), 0.4),
        None,
    ]
    arrays = [rng.random(size, np.float32) for size in (4, 5_000_000)]
    blobs = [io.serialize_tensor(array) for array in arrays]
    results["serialize_tensor (a copy)"] = [
        best_time(lambda array=array: io.serialize_tensor(array), 0.4) for array in arrays
    ]
    results["parse_tensor (a copy)"] = [
        best_time(lambda blob=blob: io.parse_tensor(blob, dtype("float32")), 0.4) for blob in blobs
    ]
    return results
