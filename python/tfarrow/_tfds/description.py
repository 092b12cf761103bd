"""`features.json`, in any of its three formats, as one tree."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfarrow._spec.dtypes import NAMES


@dataclass(frozen=True)
class Leaf:
    dtype: str
    shape: tuple[int | None, ...] = ()
    encoding: str = "none"
    is_optional: bool = False
    is_label: bool = False


@dataclass(frozen=True)
class Group:
    children: dict[str, Node]


@dataclass(frozen=True)
class Sequence:
    item: Node
    length: int | None = None


Node: TypeAlias = "Leaf | Group | Sequence | None"
"""None is a feature type that we do not know."""


@dataclass(frozen=True)
class Description:
    root: Node
    labels: dict[str, list[str]]

    @property
    def is_complete(self) -> bool:
        return all(leaf is not None for _, leaf in leaves(self.root))


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def leaves(node: Node, path: str = "") -> Iterator[tuple[str, Leaf | None]]:
    if isinstance(node, Group):
        for name, child in node.children.items():
            yield from leaves(child, join(path, name))
    elif isinstance(node, Sequence):
        yield from leaves(node.item, path)
    else:
        yield path, node


_OLD_CLASSES = {
    "FeaturesDict": "featuresDict",
    **dict.fromkeys(["Tensor", "Scalar"], "tensor"),
    **dict.fromkeys(["Sequence", "Dataset"], "sequence"),
    **dict.fromkeys(["Image", "LabeledImage"], "image"),
    **dict.fromkeys(["Translation", "TranslationVariableLanguages"], "translation"),
    "ClassLabel": "classLabel",
    "Text": "text",
    "Video": "video",
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
}


def parse(data: dict[str, Any]) -> Node:
    """The newest format is a protobuf in JSON. The oldest has a class's name and its arguments, and
    the one between has a class's name and the protobuf as a string.
    """
    package, _, class_name = data.get("pythonClassName", data.get("type", "")).rpartition(".")
    if "content" in data:
        kind, content = _OLD_CLASSES.get(class_name), data["content"]
        if isinstance(content, str):
            content = json.loads(content)
        elif kind == "featuresDict":
            content = {"features": content}
    else:
        kind = next((kind for kind in _OLD_CLASSES.values() if kind in data), None)
        content = data.get(kind or "")
    # Someone's own subclass may store anything.
    if not package.startswith("tensorflow_datasets.") and class_name and kind != "featuresDict":
        return None
    match kind:
        case "featuresDict":
            children = content.get("features", {})
            return Group({name: parse(children[name]) for name in sorted(children)})
        case "sequence":
            return Sequence(parse(content["feature"]), _size(content.get("length", 0)))
        case "audio" if content.get("lazyDecode") or content.get("lazy_decode"):
            return Leaf("string")
        case "tensor" | "audio":
            return _tensor(content)
        case "classLabel":
            return Leaf("int64", is_label=True)
        case "image":
            return Leaf("string")
        case "video":
            return Sequence(Leaf("string"))
        case "boundingBox":
            return Leaf("float32", (4,))
        case "text" if not content.get("use_encoder"):
            return Leaf("utf8", is_optional=bool(content.get("optional")))
        case "translation" if class_name == "TranslationVariableLanguages":
            return Sequence(Group({"language": Leaf("utf8"), "translation": Leaf("utf8")}))
        case "translation" if not content.get("use_encoder"):
            return Group(dict.fromkeys(sorted(content["languages"]), Leaf("utf8")))
    return None


def _size(value: Any) -> int | None:
    return None if value is None or int(value) <= 0 else int(value)


def _tensor(content: dict[str, Any]) -> Leaf | None:
    sizes = content.get("shape") or []
    shape = tuple(map(_size, sizes.get("dimensions", []) if isinstance(sizes, dict) else sizes))
    dtype = {"object": "string", "str": "string"}.get(content["dtype"], content["dtype"])
    encoding = (content.get("encoding") or "none").lower()
    is_known = dtype in NAMES and (
        encoding in ("bytes", "zlib") or (encoding == "none" and shape.count(None) <= 1)
    )
    return Leaf(dtype, shape, encoding, bool(content.get("optional"))) if is_known else None
