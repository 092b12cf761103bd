"""Finds a split's shards and its description in a TensorFlow Datasets folder."""

from __future__ import annotations

import errno
import json
import os
from typing import Any

from tfarrow._sources.files import File
from tfarrow._sources.stores import Entry, Store
from tfarrow._tfds.description import Description, leaves, parse

_INFO, _FEATURES = "dataset_info.json", "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def open_split(
    store: Store, directory: str, inside: list[Entry], split: str | None
) -> tuple[list[File], Description | None] | None:
    """None if `directory`, which holds the files `inside` at any depth, is not such a folder."""
    folders = [
        os.path.dirname(entry.path) for entry in inside if os.path.basename(entry.path) == _INFO
    ]
    top = os.path.normpath(directory).lstrip("/")
    own = [folder for folder in folders if os.path.normpath(folder).lstrip("/") == top]
    # Given a split, the one config or version inside must be what is meant.
    if not own and (split is None or len(folders) != 1):
        return None
    directory = (own or folders)[0]
    entries = {
        os.path.basename(entry.path): entry
        for entry in inside
        if os.path.dirname(entry.path) == directory
    }
    if _FEATURES not in entries and split is None:
        return None
    name = _INFO
    try:
        info = json.loads(store.read(entries[name].path))
        if split is None and not (isinstance(info, dict) and isinstance(info.get("splits"), list)):
            return None
        shards = {one["name"]: _shards(info, one) for one in info["splits"]}
        name = _FEATURES
        described = _describe(store, entries) if name in entries else None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{store.display(entries[name].path)} cannot be understood: {error!r}"
        ) from None
    if info.get("fileFormat", "tfrecord") != "tfrecord":
        raise ValueError(
            f"{store.display(directory)} is stored as {info['fileFormat']!r}, not as TFRecord"
        )
    chosen = (
        list(shards)
        if split == "all" or (split is None and len(shards) == 1)
        else (split or "").split("+")
    )
    if not shards.keys() >= set(chosen):
        problem = "has several splits" if split is None else f"has no split {split!r}"
        raise ValueError(
            f"{store.display(directory)} {problem}; choose with --split (split=) from {', '.join(shards)}"
        )
    files: list[File] = []
    for file_name, records in (shard for one in chosen for shard in shards[one]):
        path = store.join(directory, file_name)
        if not (entry := entries.get(file_name) or store.find(path)):
            raise FileNotFoundError(
                errno.ENOENT, f"{_INFO} lists a shard that is missing", store.display(path)
            )
        files.append(File.of(store, entry, records))
    return files, described


def _shards(info: dict[str, Any], split: dict[str, Any]) -> list[tuple[str, int | None]]:
    lengths: list[int | None] = [int(length) for length in split.get("shardLengths", [])]
    lengths = lengths or [None] * int(split.get("numShards", 0))
    shards: list[tuple[str, int | None]] = []
    for index, length in enumerate(lengths):
        name = split.get("filepathTemplate") or _USUAL_TEMPLATE
        parts = {
            "SHARD_X_OF_Y": "{SHARD_INDEX}-of-{NUM_SHARDS}",
            "SHARD_INDEX": f"{index:05}",
            "NUM_SHARDS": f"{len(lengths):05}",
            "FILEFORMAT": "tfrecord",
            "DATASET": info["name"],
            "SPLIT": split["name"],
        }
        for field, text in parts.items():
            name = name.replace(f"{{{field}}}", text)
        shards.append((name, length))
    return shards


def _describe(store: Store, entries: dict[str, Entry]) -> Description:
    root, labels = parse(json.loads(store.read(entries[_FEATURES].path))), {}
    for path, leaf in leaves(root):
        # Nesting is spelled with "-" in the file's name, and a slash within a name with ".".
        candidates = (
            entry
            for name, entry in entries.items()
            if name.replace(".", "-") == f"{path}-labels-txt".replace("/", "-").replace(".", "-")
        )
        if leaf and leaf.is_label and (entry := next(candidates, None)):
            lines = store.read(entry.path).decode("utf-8-sig").split("\n")
            labels[path] = [line.strip() for line in lines if line.strip()]
    return Description(root, labels)
