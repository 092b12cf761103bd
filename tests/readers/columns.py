"""A column of each type that tfarrow makes: its values, and records made from them without tfarrow."""

import dataclasses
import math
import random
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tfarrow import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    MixedFeature,
    RaggedFeature,
    RawFeature,
    SparseFeature,
    TensorFeature,
)

from support import example, field, sequence_example, varint

NAME = "x"
ROWS = 1200
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
ARROW = {"bfloat16": pa.float32(), "string": pa.binary()}


@dataclasses.dataclass
class Column:
    title: str
    kind: pa.DataType
    make: Callable
    """From a random generator to a value."""
    record: Callable
    """From a value to its payload."""
    feature: object = None
    options: dict = dataclasses.field(default_factory=dict)
    """For `convert`."""
    tfds: dict | None = None
    """Its entry in `features.json`."""
    nullable: bool = False
    rows: int = ROWS

    def values(self):
        """Nulls come only in the second half, after the first row groups and files."""
        rng = random.Random(self.title)
        return [
            None
            if self.nullable and row > self.rows // 2 and rng.random() < 0.3
            else self.make(rng)
            for row in range(self.rows)
        ]

    def payloads(self, values):
        absent = example({NAME: None} if self.kind == pa.null() else {})
        return [absent if value is None else self.record(value) for value in values]


def arrow(dtype):
    return ARROW.get(dtype) or pa.type_for_alias(dtype)


def scalar(dtype, specials=(0.0, -0.0, math.inf, -math.inf, math.nan)):
    def integer(rng):
        limits = np.iinfo(dtype)
        return rng.choice([limits.min, limits.max, *[rng.randint(limits.min, limits.max)] * 98])

    def real(rng):
        if rng.random() < 0.01:
            return rng.choice(specials)
        digits = {"bfloat16": 8, "float16": 11}.get(dtype, 24)
        return math.ldexp(rng.randint(-(2**digits), 2**digits), rng.randint(-8, 2))

    others = {
        "bool": lambda rng: rng.random() < 0.5,
        # Some are longer than the 64 bytes that statistics keep.
        "utf8": lambda rng: "".join(rng.choices("az é東😀", k=rng.choice([0, 5, 9, 9, 40]))),
        "string": lambda rng: rng.randbytes(rng.choice([0, 5, 9, 9, 80])),
    }
    return integer if dtype in INTEGERS else real if dtype in FLOATS else others[dtype]


def few(make):
    """Values that repeat, and so get a dictionary."""
    return lambda rng: make(random.Random(rng.randrange(7)))


def below(limit):
    return lambda rng: rng.randrange(limit)


def lists(make, size=None):
    return lambda rng: [make(rng) for _ in range(size or rng.choice([0, 1, 2, 5, 30]))]


def structs(**fields):
    return lambda rng: {name: make(rng) for name, make in fields.items()}


def flat(value):
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, list) else [value]


def stored(value, dtype="int64"):
    """As a Feature, which has a kind even when it is empty."""
    kind = 1 if dtype in ("utf8", "string") else 2 if dtype in FLOATS else 3
    return flat(value) or bytearray(field(kind, b""))


def listed(dtype):
    return lambda value: example({NAME: stored(value, dtype)})


def raw(dtype):
    return lambda value: example({NAME: np.array(flat(value), dtype).tobytes()})


def steps(dtype):
    return lambda value: sequence_example(
        {}, {NAME: [None if step is None else stored(step, dtype) for step in value]}
    )


def dtypes():
    for dtype in ["bool", *INTEGERS, *FLOATS, "utf8", "string"]:
        kind, make = arrow(dtype), scalar(dtype)
        one, many = FixedLenFeature([], dtype, nullable=True), RaggedFeature(dtype)
        record = listed(dtype)
        if dtype == "uint64":  # An int64 list cannot hold them all.
            one, many, record = RawFeature(dtype, []), RawFeature(dtype), raw(dtype)
        yield Column(dtype, kind, make, record, one, nullable=True)
        yield Column(f"repeated {dtype}", kind, few(make), record, one)
        yield Column(f"list<{dtype}>", pa.list_(kind), lists(make), record, many, nullable=True)
    one = FixedLenFeature([], "int64")
    yield Column("40-bit integers", pa.int64(), below(2**40), listed("int64"), one)
    yield Column("null", pa.null(), lambda _: None, None)


def float_ranges():
    for dtype in ("float16", "float32", "float64"):
        for title, choices in {
            "NaN among small": [1.0, 2.0] * 20 + [math.nan],
            "one number and NaN": [1.0] * 20 + [math.nan],
            "only NaN": [math.nan],
            "only 0": [0.0],
            "only -0": [-0.0],
            "infinite": [-math.inf, -1.5, 2.5, math.inf],
        }.items():
            make = lambda rng, choices=choices: rng.choice(choices)  # noqa: E731
            feature = FixedLenFeature([], dtype)
            yield Column(f"{dtype}, {title}", arrow(dtype), make, listed(dtype), feature)


def shapes():
    for dtype in ("int64", "float32", "utf8", "bool"):
        vector, make = pa.list_(arrow(dtype), 3), lists(scalar(dtype), 3)
        for nullable in (False, True):
            end = " with nulls" * nullable
            for shape, kind, value in [
                ([3], vector, make),
                ([2, 3], pa.list_(vector, 2), lists(make, 2)),
            ]:
                feature = FixedLenFeature(shape, dtype, nullable=nullable)
                yield Column(
                    f"{dtype}{shape}{end}", kind, value, listed(dtype), feature, nullable=nullable
                )
    pair, make = pa.list_(pa.float32(), 2), lists(scalar("float32"), 2)
    yield Column(
        "complex64", pair, make, raw("float32"), RawFeature("complex64", []), nullable=True
    )
    feature = FixedLenSequenceFeature([2], "float32", allow_missing=True)
    yield Column(
        "list<float32[2]>", pa.list_(pair), lists(make), listed("float32"), feature, nullable=True
    )
    yield Column(
        "ragged rows",
        pa.list_(pa.list_(pa.int64())),
        lists(lists(below(2**40))),
        lambda value: example({NAME: stored(value), "n": stored([len(row) for row in value])}),
        RaggedFeature("int64", partitions=[RaggedFeature.RowLengths("n")]),
        nullable=True,
    )
    for title, feature, kind, step in [
        (
            "steps of lists",
            RaggedFeature("float32"),
            pa.list_(pa.float32()),
            lists(scalar("float32")),
        ),
        (
            "steps of vectors",
            FixedLenSequenceFeature([2], "float32", allow_missing=True),
            pair,
            make,
        ),
        (
            "steps of vectors with nulls",
            FixedLenFeature([2], "float32", nullable=True),
            pair,
            lambda rng: make(rng) if rng.random() < 0.8 else None,
        ),
    ]:
        options = {"sequence_features": {NAME: feature}}
        yield Column(
            title, pa.list_(kind), lists(step), steps("float32"), options=options, nullable=True
        )


def structures():
    integers, floats = pa.list_(pa.int64()), pa.list_(pa.float32())

    def sparse(rank):
        def make(rng):
            at = sorted(rng.sample(range(9999), rng.randrange(1, 5)))
            return {
                "indices": at if rank == 1 else [[index, 7] for index in at],
                "values": [scalar("float32")(rng) for _ in at],
                "dense_shape": [9999] * rank,
            }

        def record(value):
            indices = flat(value["indices"])
            return example(i=indices[::rank], j=indices[rank - 1 :: rank], v=value["values"])

        indices = integers if rank == 1 else pa.list_(pa.list_(pa.int64(), rank))
        kind = pa.struct({"indices": indices, "values": floats, "dense_shape": integers})
        keys, size = ("i", 9999) if rank == 1 else (["i", "j"], [9999] * rank)
        feature = SparseFeature(keys, "v", "float32", size)
        return Column(f"sparse, rank {rank}", kind, make, record, feature, nullable=True)

    yield from map(sparse, (1, 2))

    def mixed(rng):
        name, dtype = rng.choice([("float_list", "float32"), ("int64_list", "int64")])
        return {"float_list": None, "int64_list": None, name: lists(scalar(dtype), 2)(rng)}

    yield Column(
        "mixed",
        pa.struct({"float_list": floats, "int64_list": integers}),
        mixed,
        lambda value: example({NAME: value["float_list"] or value["int64_list"]}),
        MixedFeature(["float32", "int64"]),
        nullable=True,
    )

    def tensor_proto(value):
        dimensions = b"".join(field(2, b"\x08" + varint(size)) for size in value["shape"])
        content = np.array(value["values"], "float32").tobytes()
        return example({NAME: b"\x08\x01" + field(2, dimensions) + field(4, content)})

    yield Column(
        "tensor",
        pa.struct({"values": floats, "shape": integers}),
        structs(values=lists(scalar("float32"), 6), shape=lambda rng: rng.choice([[6], [2, 3]])),
        tensor_proto,
        TensorFeature("float32"),
        nullable=True,
    )


def tensorflow_datasets():
    def tensor(dtype, *shape):
        return {"tensor": {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}}}

    fields = {"at": tensor("float32", 2), "done": tensor("bool"), "id": tensor("int64")}
    group = {"featuresDict": {"features": fields}}
    kind = pa.struct({"at": pa.list_(pa.float32(), 2), "done": pa.bool_(), "id": pa.int64()})
    make = structs(at=lists(scalar("float32"), 2), done=scalar("bool"), id=below(2**40))

    def record(items):
        return example(
            {
                f"{NAME}/{name}": stored([item[name] for item in items], each["tensor"]["dtype"])
                for name, each in fields.items()
            }
        )

    yield Column("TFDS struct", kind, make, lambda value: record([value]), tfds=group)
    sequence = {"sequence": {"feature": group, "length": "-1"}}
    yield Column("TFDS list<struct>", pa.list_(kind), lists(make), record, tfds=sequence)


def of_every_type():
    return [*dtypes(), *float_ranges(), *shapes(), *structures(), *tensorflow_datasets()]


def large():
    """Columns of several pages, in each of the ways that pages are encoded."""

    def half_distinct(rng):
        return rng.randbytes(200 if rng.random() < 0.4 else 0)

    for title, dtype, make, rows in [
        ("many integers", "int64", below(2**40), 45_000),
        ("many floats", "float32", scalar("float32"), 45_000),
        ("a dictionary that overflows", "string", half_distinct, 25_000),
        ("a huge value", "string", lambda rng: rng.randbytes(17 << 10) * 1024, 1),
    ]:
        feature = FixedLenFeature([], dtype, nullable=True)
        yield Column(title, arrow(dtype), make, listed(dtype), feature, nullable=True, rows=rows)
    for title, make, rows in [
        ("many lists of 20-bit integers", lists(below(2**20)), 45_000),
        ("many lists of a narrow range", lists(below(5000)), 25_000),
        ("a huge list", lists(below(100), 2_200_000), 1),
    ]:
        kind, feature = pa.list_(pa.int64()), RaggedFeature("int64")
        yield Column(title, kind, make, listed("int64"), feature, nullable=True, rows=rows)
    words = lists(few(lambda rng: "é" * rng.randint(3000, 5000)), 3000)
    kind, feature = pa.list_(pa.string()), RaggedFeature("utf8")
    yield Column("a huge list of text", kind, words, listed("utf8"), feature, rows=1)
