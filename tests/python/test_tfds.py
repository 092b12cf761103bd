"""TensorFlow Datasets folders: real ones, and ones that the library builds here and reads itself."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfarrow

from support import corpus, example, frame, require

MNIST = "tfds-mnist/mnist/3.0.1"


def test_splits():
    with pytest.raises(ValueError, match="from train, test"):
        tfarrow.dataset(corpus(MNIST))
    with pytest.raises(FileNotFoundError, match="mnist-train"):
        tfarrow.dataset(corpus(MNIST), split="train")
    table = tfarrow.read_table(corpus("tfds-mnist"), split="test")
    assert (table.num_rows, table.schema) == (
        10_000,
        pa.schema({"image": pa.binary(), "label": pa.int64()}),
    )


def test_rlds_steps_are_lists_of_structs(tmp_path):
    folder = corpus("tfds-bridge-rlds/bridge_dataset/1.0.0")
    flat = tfarrow.read_table(folder / "bridge_dataset-val.tfrecord-00000-of-00001").to_pylist()[3]
    tfarrow.convert(folder, tmp_path / "out.parquet", split="val", columns=["steps"])
    (steps,) = pq.read_table(tmp_path / "out.parquet").to_pylist()[3].values()
    assert [number for step in steps for number in step["observation"]["state"]] == flat[
        "steps/observation/state"
    ]
    assert [step["is_last"] for step in steps] == flat["steps/is_last"]
    assert type(steps[0]["is_last"]) is bool
    assert tfarrow.dataset(folder, split="train+val").count_rows() == 50


def folder_with(put, features, records, listed=None):
    put(
        json.dumps(
            {"name": "d", "splits": [{"name": "s", "shardLengths": [str(listed or len(records))]}]}
        ).encode(),
        "d/dataset_info.json",
    )
    put(features, "d/features.json")
    return put(frame(*records), "d/d-s.tfrecord-00000-of-00001").parent


@pytest.mark.parametrize(
    ("name", "column", "kind", "labels"),
    [
        (
            "titanic",
            "survived",
            pa.int64(),
            {"survived": 2, "features/sex": 2, "features/pclass": 3, "features/embarked": 4},
        ),
        ("fashion-mnist", "image", pa.binary(), {"label": 10}),
        ("radioml", "rf_signal", pa.list_(pa.list_(pa.float32(), 2), 1024), {"label": 24}),
        ("coco", "segmentation", pa.list_(pa.int64()), {}),
    ],
)
def test_the_three_formats(name, column, kind, labels, put):
    folder = folder_with(put, corpus(f"features-{name}/features.json").read_bytes(), [])
    for path in corpus(f"features-{name}").glob("*.labels.txt"):
        shutil.copy(path, folder)
    data = tfarrow.dataset(folder)
    assert data.schema.field(column).type == kind
    assert {name: len(data.labels[name]) for name in labels} == labels


def test_counts_are_checked_and_unknown_types_inferred(put):
    features = {
        "featuresDict": {
            "features": {
                "flag": {"tensor": {"dtype": "bool"}},
                "odd": {"pythonClassName": "mine.Odd", "jsonFeature": {}},
            }
        }
    }
    arguments = put, json.dumps(features).encode(), [example({"flag": 1, "odd/x": [1.5, 2.5]})]
    assert tfarrow.read_table(folder_with(*arguments)).to_pylist() == [
        {"flag": True, "odd/x": [1.5, 2.5]}
    ]
    with pytest.raises(tfarrow.TFRecordError, match=r"holds 1 records.*lists 2"):
        tfarrow.read_table(folder_with(*arguments, listed=2))


def test_equal_to_what_tensorflow_datasets_reads(tmp_path, monkeypatch):
    tfds = require("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    kinds, rng = tfds.features, np.random.default_rng(0)

    def tensor(shape, dtype, encoding="none"):
        return kinds.Tensor(shape=shape, dtype=dtype, encoding=encoding), lambda n: rng.integers(
            0, 99, [size or n + 1 for size in shape]
        ).astype(dtype)

    def sequence(item, **options):
        return kinds.Sequence(item[0], **options), lambda n: [
            item[1](step) for step in range(options.get("length", n))
        ]

    def group(**items):
        return {name: item[0] for name, item in items.items()}, lambda n: {
            name: item[1](n) for name, item in items.items()
        }

    text = kinds.Text(), lambda n: f"é{n}"
    features, make = group(
        id=(np.int64, int),
        flag=(np.bool_, lambda n: n % 2 == 0),
        huge=(np.uint64, lambda n: np.uint64(2**64 - 1 - n)),
        label=(kinds.ClassLabel(names=["cat", "dog"]), lambda n: n % 2),
        image=(kinds.Image(shape=(4, 4, 3)), tensor((4, 4, 3), np.uint8)[1]),
        audio=(kinds.Audio(), lambda n: np.arange(n + 1)),
        box=(kinds.BBoxFeature(), lambda n: kinds.BBox(0.0, 0.0, 0.5, 1.0)),
        pair=(kinds.Translation(["de", "en"]), lambda n: {"de": "ja", "en": "yes"}),
        nested=group(text=text, narrow=tensor((2, 3), np.int8), half=tensor((), np.float16)),
        rows=tensor((None, 2), np.float32),
        middle=tensor((2, None, 3), np.int32),
        packed=tensor((2, None), np.float64, "bytes"),
        dynamic=tensor((None, None, 2), np.uint16, "zlib"),
        two=sequence(text, length=2),
        objects=sequence(
            group(
                name=text,
                at=tensor((2,), np.int32, "zlib"),
                words=sequence(text),
                grid=sequence(tensor((2,), np.uint8, "bytes")),
            )
        ),
    )

    class Sample(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=kinds.FeaturesDict(features))

        def _split_generators(self, _):
            return {"train": self._generate_examples(5), "test": self._generate_examples(2)}

        def _generate_examples(self, count):
            return ((n, make(n)) for n in range(count))

    def rows_of(value, feature):
        """TensorFlow Datasets gives a sequence of dicts as a dict of sequences."""
        if isinstance(value, dict):
            fields = {name: rows_of(each, feature[name]) for name, each in value.items()}
            return (
                [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
                if isinstance(feature, kinds.Sequence)
                else fields
            )
        plain = (
            value.to_list()
            if hasattr(value, "to_list")
            else np.asarray(value.numpy(), object).tolist()
        )
        return as_text(plain) if not isinstance(feature, kinds.Image) else value.numpy()

    def as_text(value):
        return (
            [as_text(each) for each in value]
            if isinstance(value, list)
            else value.decode()
            if isinstance(value, bytes)
            else value
        )

    builder = Sample(data_dir=tmp_path)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
    )
    config = tfds.ReadConfig(interleave_cycle_length=1)
    theirs = builder.as_dataset(
        "train", decoders={"image": tfds.decode.SkipDecoding()}, read_config=config
    )
    data = tfarrow.dataset(builder.data_dir, split="train")
    assert data.to_table().to_pylist() == [rows_of(row, builder.info.features) for row in theirs]
    assert data.labels == {"label": ["cat", "dog"]}
    assert data.schema.field("nested").type == pa.struct(
        {"half": pa.float16(), "narrow": pa.list_(pa.list_(pa.int8(), 3), 2), "text": pa.string()}
    )


def test_counts_are_checked_when_a_shard_is_split(put):
    features = json.dumps({"featuresDict": {"features": {"n": {"classLabel": {}}}}}).encode()
    data = tfarrow.dataset(folder_with(put, features, [example(n=1)] * 10, listed=20))
    with pytest.raises(tfarrow.TFRecordError, match=r"holds 10 records.*lists 20"):
        data.shard(1, 2).to_table()


@pytest.mark.parametrize("pattern", ["", "*", "*/*", "**"])
def test_a_parent_folder_never_merges_splits_unasked(pattern):
    with pytest.raises(ValueError, match=r"different splits.*split="):
        tfarrow.dataset(corpus("tfds-bridge-rlds") / pattern)
    assert tfarrow.dataset(corpus("tfds-bridge-rlds"), split="all").count_rows() == 50
