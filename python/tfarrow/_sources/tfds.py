"""Finds a split's shards and its description in a TensorFlow Datasets folder."""

from __future__ import annotations

import errno
import json
import os
import re
from typing import Any

from tfarrow._native import Description
from tfarrow._sources.files import File
from tfarrow._sources.shards import SHARD_NAME
from tfarrow._sources.stores import Entry, Store

_INFO, _FEATURES = "dataset_info.json", "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def open_split(
    store: Store, directory: str, inside: list[Entry], split: str | None, merges_splits: bool
) -> tuple[list[File], Description | None] | None:
    """None if `directory`, which holds the files `inside` at any depth, is not such a folder."""
    folders = _folders(inside)
    top = os.path.normpath(directory).lstrip("/")
    own = [folder for folder in folders if os.path.normpath(folder).lstrip("/") == top]
    if not own and split is not None and len(folders) > 1:
        names = ", ".join(sorted(map(store.display, folders)))
        raise ValueError(f"there are several configs or versions; name one of {names}")
    # Given a split, the one config or version inside must be what is meant.
    if not own and (split is None or not folders):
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
        if split == "all" or (split is None and (len(shards) == 1 or merges_splits))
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
    # Past 99,999 shards, every number is as wide as their count.
    digits = max(len(str(len(lengths))), 5)
    for index, length in enumerate(lengths):
        name = split.get("filepathTemplate") or _USUAL_TEMPLATE
        parts = {
            "SHARD_X_OF_Y": "{SHARD_INDEX}-of-{NUM_SHARDS}",
            "SHARD_INDEX": f"{index:0{digits}}",
            "NUM_SHARDS": f"{len(lengths):0{digits}}",
            "FILEFORMAT": "tfrecord",
            "DATASET": info["name"],
            "SPLIT": split["name"],
        }
        for field, text in parts.items():
            name = name.replace(f"{{{field}}}", text)
        shards.append((name, length))
    return shards


def _describe(store: Store, entries: dict[str, Entry]) -> Description:
    # Nesting is spelled with "-" in a file's name, and a slash within a name with ".".
    by_plain_name = {name.replace(".", "-"): entry for name, entry in entries.items()}

    def class_names(path: str) -> list[str]:
        entry = by_plain_name.get(re.sub("[/.]", "-", f"{path}.labels.txt"))
        lines = store.read(entry.path).decode("utf-8-sig").split("\n") if entry else []
        return [line.strip() for line in lines if line.strip()]

    content = store.read(entries[_FEATURES].path)
    return Description(content.decode(json.detect_encoding(content)), class_names)


def _folders(inside: list[Entry]) -> list[str]:
    return [os.path.dirname(each.path) for each in inside if os.path.basename(each.path) == _INFO]


def refuse_split(split: str | None) -> None:
    if split is not None:
        raise ValueError("split= needs a TensorFlow Datasets folder, which has a dataset_info.json")


def refuse_merging(store: Store, inside: list[Entry], data: list[Entry]) -> None:
    """Fails if `data` holds the shards of several splits, or of several versions of one."""
    folders, found = set(_folders(inside)), {}
    for entry in data if folders else ():
        folder, name = os.path.split(entry.path)
        if folder in folders and (shard := SHARD_NAME.fullmatch(name)):
            version = re.fullmatch(r"\d+\.\d+\.\d+", os.path.basename(folder))
            found[shard["stem"], version and version[0]] = store.join(folder, shard["stem"])
    if len(found) > 1:
        first, second, *_ = map(store.display, found.values())
        raise ValueError(
            f"{first}-* and {second}-* are of different splits or versions, and would be read together; "
            "name one folder, and choose with --split (split=), which may be 'all'"
        )
