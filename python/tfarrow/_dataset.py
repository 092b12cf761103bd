"""`Dataset`: some files and how to read them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from tfarrow import _batching, _native, _options
from tfarrow._errors import printable
from tfarrow._numpy_batches import as_numpy
from tfarrow._report import Watcher
from tfarrow._sources.files import File
from tfarrow._sources.splitting import Splitter
from tfarrow._spec import arguments
from tfarrow._spec.spec import Spec

if TYPE_CHECKING:
    from tfarrow._tfds.nesting import Nesting


@contextlib.contextmanager
def _original_errors(stream: _native.Stream) -> Iterator[None]:
    """Only an error's text crosses Arrow's C interface; the stream keeps the error itself."""
    try:
        yield
    except (pa.ArrowException, OSError):
        try:
            stream.raise_error()
        except BaseException as original:
            raise original from None
        raise


@dataclass(eq=False, repr=False)
class Dataset:
    """TFRecord files as a lazy table. Make one with `tfarrow.dataset`.

    It can be read any number of times, and pickled. Without a spec, the first use of its schema
    takes a pass over all the data.
    """

    __module__ = "tfarrow"

    _files: Sequence[File]
    _settings: dict[str, Any]
    _spec_json: str | None
    _is_inferred: bool
    _source_column: str | None = None
    _nesting: Nesting | None = None
    """Turns the flat features of a TensorFlow Datasets folder into its logical columns."""
    _caches: dict[object, Any] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (
            self._files,
            self._settings,
            self._spec_json,
            self._is_inferred,
            self._source_column,
            self._nesting,
        )

    @property
    def files(self) -> list[str]:
        return [file.name for file in self._files]

    @cached_property
    def spec(self) -> Spec:
        """The spec that was given, or the one that inference finds."""
        return Spec.from_json(self._settled_spec())

    @cached_property
    def schema(self) -> pa.Schema:
        schema = (
            replace(self, _files=[], _spec_json=self._settled_spec())
            ._stream(Watcher())
            .to_pyarrow()
            .schema
        )
        return self._nesting.schema(schema) if self._nesting else schema

    @property
    def labels(self) -> dict[str, list[str]]:
        """The names of each class label of a TensorFlow Datasets folder, by the feature's path."""
        return dict(self._nesting.labels) if self._nesting else {}

    def select(self, columns: Sequence[str]) -> Dataset:
        """The same rows with only these columns. The others are not decoded."""
        names = _options.column_names(columns)
        source_column = self._source_column if self._source_column in names else None
        names = [name for name in names if name != source_column]
        nesting = self._nesting and self._nesting.select(names)
        known = self._settings.get("columns")
        stored = nesting.stored_columns() if nesting else names
        for name in set(stored).difference(stored if known is None else known):
            raise ValueError(f"there is no column named {name!r}")
        return replace(
            self,
            _settings={**self._settings, "columns": stored},
            _nesting=nesting,
            _source_column=source_column,
        )

    def to_table(self) -> pa.Table:
        return self._table()

    def head(self, n: int = 5) -> pa.Table:
        """The first `n` rows. Once the schema is known, nothing after them is read."""
        self._settled_spec()
        return self._table(limit=arguments.size(n, "n"))

    def count_rows(self) -> int:
        """Checksums are verified; records are decoded only if bad ones are being skipped."""
        return self._count(None)

    @overload
    def to_batches(
        self,
        batch_size: int | None = ...,
        *,
        format: Literal["arrow"] = ...,
        shuffle_seed: int | None = ...,
        shuffle_rows: int = ...,
        drop_remainder: bool = ...,
    ) -> Iterator[pa.RecordBatch]: ...
    @overload
    def to_batches(
        self,
        batch_size: int | None = ...,
        *,
        format: Literal["numpy"],
        shuffle_seed: int | None = ...,
        shuffle_rows: int = ...,
        drop_remainder: bool = ...,
    ) -> Iterator[dict[str, Any]]: ...
    def to_batches(
        self,
        batch_size: int | None = None,
        *,
        format: Literal["arrow", "numpy"] = "arrow",
        shuffle_seed: int | None = None,
        shuffle_rows: int = 10_000,
        drop_remainder: bool = False,
    ) -> Iterator[Any]:
        """Streams the rows in bounded memory.

        Args:
            batch_size: Exactly this many rows in each batch but the last, across file borders.
                By default, a few MiB of records.
            format: "numpy" gives dicts of NumPy arrays.
            shuffle_seed: Shuffle the order of the files, and the rows within a moving window of
                `shuffle_rows`. One seed always gives one order.
            drop_remainder: Leave out a last batch that is short.
        """
        if format not in ("arrow", "numpy"):
            raise ValueError(f"format must be 'arrow' or 'numpy', not {format!r}")
        if shuffle_seed is None:
            batches = self._batches()
        else:
            random = np.random.default_rng(shuffle_seed)
            files = [self._files[index] for index in random.permutation(len(self._files))]
            reordered = replace(self, _files=files, _spec_json=self._settled_spec())
            batches = _batching.shuffled(
                reordered._batches(), arguments.size(shuffle_rows, "shuffle_rows", least=1), random
            )
        if batch_size is None:
            return as_numpy(batches, None) if format == "numpy" else batches
        size = arguments.size(batch_size, "batch_size", least=1)
        runs = _batching.in_multiples(batches, size)
        runs = (run for run in runs if run.num_rows >= size or not drop_remainder)
        return as_numpy(runs, size) if format == "numpy" else _batching.sliced(runs, size)

    def take(self, indices: Iterable[int]) -> pa.Table:
        """These rows, in this order. Negative indices count from the end.

        The first call walks the files to index them, and so does the first after one has changed.
        """
        wanted = np.asarray(indices if hasattr(indices, "__len__") else list(indices))
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise TypeError("indices must be a flat sequence of integers")
        watcher = Watcher()
        reader = self._reader(watcher)
        index = self._cached("index", lambda: reader.index(self._plan))
        for outside in wanted[(wanted >= index.rows) | (wanted < -index.rows)]:
            raise IndexError(f"row {outside} is out of range for {index.rows} rows")
        rows, order = np.unique(wanted.astype(np.int64) % max(index.rows, 1), return_inverse=True)
        stream = reader.select(index, rows.tolist()).batches(self._plan, True, self._source_column)
        table = self._collect(stream, watcher)
        if not table.num_columns:  # pyarrow would take no rows from it.
            return pa.table({"": order}).select([])
        return table if np.array_equal(order, np.arange(len(order))) else table.take(order)

    def shard(self, index: int, count: int) -> Dataset:
        """Part `index` of `count`. In order, the parts hold every row once, with this schema."""
        if not arguments.size(index, "index") < arguments.size(count, "count", least=1):
            raise ValueError(f"index must be less than count, but is {index} of {count}")
        return self._part(self._splitter(count, cut_compressed=True).part(index))

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A fresh stream on each call."""
        if self._nesting or self._is_skipping:
            reader = pa.RecordBatchReader.from_batches(self.schema, self._batches())
        else:
            reader = self._stream(Watcher()).to_pyarrow()
        return reader.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<tfarrow.Dataset of {len(self._files):,} file(s): {', '.join(map(printable, self._some_files(3)))}>"

    def _repr_html_(self) -> str:
        """Showing a dataset must be quick, so an unknown schema is shown from a sample."""
        import html

        note = "" if self._spec_json else "<p>The schema is that of the first 1,000 records.</p>"
        schema = self.schema if self._spec_json else replace(self)._table(limit=1000).schema

        def text(value: object) -> str:
            return html.escape(printable(str(value)))

        files = "".join(f"<li><code>{text(name)}</code></li>" for name in self._some_files(10))
        rows = "".join(
            f"<tr><td>{text(column.name)}</td><td>{text(column.type)}</td></tr>"
            for column in schema
        )
        table = f"<table><tr><th>column</th><th>type</th></tr>{rows}</table>"
        return f"<div><b>tfarrow.Dataset</b> of {len(self._files):,} file(s)<ul>{files}</ul>{table}{note}</div>"

    def _some_files(self, count: int) -> list[str]:
        more = len(self._files) - count
        return [file.name for file in self._files[:count]] + [f"and {more:,} more"] * (more > 0)

    @property
    def _is_skipping(self) -> bool:
        return bool(self._settings["on_error"] == "skip")

    def _reader(self, watcher: Watcher | None = None, **changes: Any) -> _native.Reader:
        return _native.Reader(
            [file.native() for file in self._files],
            _options.to_json(self._settings, **changes),
            watcher,
        )

    def _count(self, watcher: Watcher | None) -> int:
        if self._is_skipping:
            return sum(batch.num_rows for batch in self._batches(watcher))
        return sum(self._reader().count())

    def _settled_spec(self, watcher: Watcher | None = None) -> str:
        if self._spec_json is None:
            self._settle([self._reader(watcher).profile()])
        assert self._spec_json is not None
        return self._spec_json

    def _guessed(self) -> Dataset | None:
        """This dataset with the spec of its first records. It fails unless inference would agree."""
        spec = None if self._spec_json else self._reader().guess()
        if spec is None:
            return None
        return replace(self, _spec_json=spec, _settings={**self._settings, "is_guess": True})

    def _settle(self, profiles: list[str]) -> None:
        """Takes the spec from the profiles of all the rows, in order."""
        self._spec_json = _native.spec_from_profiles(profiles, _options.to_json(self._settings))

    @cached_property
    def _plan(self) -> _native.Plan:
        return _native.Plan(
            self._settled_spec(), _options.to_json(self._settings, is_inferred=self._is_inferred)
        )

    def _stream(self, watcher: Watcher, keeps_all: bool = False, **changes: Any) -> _native.Stream:
        return self._reader(watcher, **changes).batches(self._plan, keeps_all, self._source_column)

    def _batches(self, watcher: Watcher | None = None, **changes: Any) -> Iterator[pa.RecordBatch]:
        """Warns of what was skipped, unless the caller has a watcher of its own."""
        own_watcher = Watcher()
        stream = self._stream(watcher or own_watcher, **changes)
        try:
            with _original_errors(stream):
                batches = stream.to_pyarrow()
                yield from map(self._nesting.apply, batches) if self._nesting else batches
        finally:
            own_watcher.report.warn()

    def _table(self, **changes: Any) -> pa.Table:
        watcher = Watcher()
        if self._spec_json is None and self._source_column is None:
            self._spec_json, stream = self._reader(watcher, **changes).read_inferred()
            return self._collect(stream, watcher)
        if self._spec_json is None:
            self._settle([self._reader(**changes).profile()])
        return self._collect(self._stream(watcher, keeps_all=True, **changes), watcher)

    def _collect(self, stream: _native.Stream, watcher: Watcher) -> pa.Table:
        with _original_errors(stream):
            table = stream.to_pyarrow().read_all()
        watcher.report.warn()
        if self._nesting:
            return pa.Table.from_batches(
                map(self._nesting.apply, table.to_batches()), self._nesting.schema(table.schema)
            )
        return table

    def _cached(self, key: object, build: Any) -> Any:
        """For what holds only while the files are unchanged."""
        stamps = [file.stamp() for file in self._files]
        if self._caches.get(key, (None,))[0] != stamps:
            self._caches[key] = (stamps, build())
        return self._caches[key][1]

    def _splitter(self, count: int, cut_compressed: bool) -> Splitter:
        # Damage is reported by whoever reads that part, so here it is only stepped over.
        def open_reader(files: Sequence[File]) -> _native.Reader:
            return replace(self, _files=files)._reader(on_error="skip")

        splitter: Splitter = self._cached(
            (count, cut_compressed),
            lambda: Splitter(self._files, count, open_reader, cut_compressed),
        )
        return splitter

    def _part(self, files: Sequence[File]) -> Dataset:
        return replace(self, _files=files, _spec_json=self._settled_spec())
