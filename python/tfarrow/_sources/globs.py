"""Patterns with wildcards, in any store."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tfarrow._sources.stores import Entry, Store, is_visible

_MAGIC = re.compile(r"[*?[]")


def glob(store: Store, path: str) -> tuple[str, list[Entry]]:
    """The directory above all wildcards, and the files and directories that match."""
    # Directories that exist are taken as they are spelled, brackets and all.
    directory = os.path.dirname(path)
    while _MAGIC.search(directory) and not store.find(directory):
        directory = os.path.dirname(directory)
    patterns = [name for name in path[len(directory) :].replace(os.sep, "/").split("/") if name]
    start = store.find(directory or ".") if _MAGIC.search(path) else None
    return directory, [
        *_expand(store, start._replace(path=directory), patterns, set())
    ] if start else []


def _expand(store: Store, entry: Entry, patterns: list[str], seen: set[object]) -> Iterator[Entry]:
    """The `glob` module would pass over a directory that it cannot list, and knows no buckets."""
    if not patterns:
        yield entry
        return
    if (
        entry.kind != "directory"
        or (state := (store.identity(entry.path or "."), len(patterns))) in seen
    ):
        return
    seen.add(state)
    pattern = patterns[0]
    # A wildcard must not lead into `_temporary`, where Hadoop leaves unfinished copies.
    children = {os.path.basename(child.path): child for child in sorted(store.children(entry.path))}
    names = [name for name in children if is_visible(name) or not is_visible(pattern)]
    if pattern == "**":
        yield from _expand(store, entry, patterns[1:], seen)
    as_set, as_text = (
        [name for name in names if fnmatchcase(name, each)]
        for each in (pattern, pattern.replace("[", "[[]"))
    )
    if as_set and as_text and as_set != as_text:
        raise ValueError(
            f"{pattern!r} matches both {as_set[0]!r} and {as_text[0]!r}; write [[] for a literal bracket"
        )
    for name in as_set or as_text:
        yield from _expand(
            store, children[name], patterns if pattern == "**" else patterns[1:], seen
        )
