"""`convert`: files of one format to files of another."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from tfarrow import _native
from tfarrow._dataset import Dataset, plan_of
from tfarrow._options import ConvertOptions, FileOptions, ReadOptions, takes
from tfarrow._read import find_sources, read_scalars
from tfarrow._report import SkipReport, Watcher, progress_bar
from tfarrow._sources.neighbours import has_a_csv_name
from tfarrow._sources.opening import Source, Sources
from tfarrow._spec.spec import FeatureMap, SpecLike, loaded
from tfarrow._staging import Staging
from tfarrow._write import columnar
from tfarrow._write.destination import RECORD_FORMATS, Destination, Format, WriteResult, Written
from tfarrow._write.partitioned import write_files

_ONLY_FOR_RECORDS = [
    "explode",
    "filter",
    "infer_records",
    "message",
    "mixed",
    "rows",
    "source_column",
    "split",
]


@takes(ConvertOptions)
def convert(
    source: Source | Dataset,
    destination: str | os.PathLike[str],
    features: SpecLike = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    format: Format | None = None,
    scalars: bool = False,
    progress: bool = False,
    **options: Unpack[ConvertOptions],
) -> WriteResult:
    """Converts between TFRecord, ArrayRecord, Parquet, Arrow IPC and CSV, or to JSON Lines.

    The destination appears whole or not at all, and memory stays bounded.

    Args:
        source: As for `dataset`, or a `Dataset`.
        destination: Its ending names the format. A directory gets many Parquet files.
        features: As for `dataset`, or as for `write_table` when the source is a table.
        overwrite: Replace the destination if it exists.
        resume: Continue an interrupted conversion to a directory.
        format: For a destination whose name does not say.
        scalars: Write what `read_scalars` gives for TensorBoard's logs.
        progress: Show a progress bar on standard error.
    """
    return run(
        source,
        destination,
        features,
        overwrite,
        resume,
        format,
        progress,
        {**options, "scalars": scalars},
    )


def run(
    source: Source | Dataset,
    destination: str | os.PathLike[str],
    features: SpecLike,
    overwrite: bool,
    resume: bool,
    format: Format | None,
    progress: bool,
    options: Mapping[str, Any],
) -> WriteResult:
    """`options` may also have the command line's `rows`."""
    filesystem = options.get("destination_filesystem", options.get("filesystem"))
    parse = functools.partial(Destination.parse, destination, filesystem, format, overwrite)
    target = parse(options)
    if resume and target.options.partition_by:
        raise ValueError("a conversion with partition_by cannot be resumed")
    if resume and not target.is_directory:
        raise ValueError(
            "only a conversion to a directory can be resumed; end the destination with /"
        )
    features = loaded(features)
    if isinstance(source, Dataset):
        names = {*ReadOptions.__annotations__, "scalars"} - {"threads", "filesystem"}
        _refuse(
            {**options, "features": features},
            {*names, "features"},
            "is for tfarrow.dataset, not for convert with a Dataset",
        )
        return _from_records(
            plan_of(source), target, None, {**options, "is_dataset": True}, resume, progress
        )
    if options.get("scalars"):
        return _from_logs(source, features, target, options)
    found, make_plan = find_sources(source, features, options, allows_csv=True)
    for gap in found.gaps if options.get("on_error") != "skip" else ():
        gap.args = (f'{gap}; to convert the rest, give --on-error skip (on_error="skip")',)
        raise gap
    found.warn()
    if not (table_format := _table_format(found, target, options)):
        result = _from_records(make_plan(), target, features, options, resume, progress)
    elif resume:
        raise ValueError("only a conversion of records can be resumed, not one of tables")
    else:
        if table_format == "csv":
            # The delimiter is the source's, so the destination has the one that its name says.
            target = parse({**options, "delimiter": None})
        result = _from_tables(found, table_format, target, features, options, progress)
    result.skipped.add(SkipReport(len(found.gaps), 0, found.gaps))
    return result


def _refuse(options: Mapping[str, Any], names: Iterable[str], problem: str) -> None:
    for name in sorted(names):
        if options.get(name) is not None and options[name] is not False:
            raise ValueError(f"{name} {problem}")


def _from_records(
    plan: _native.ReadPlan,
    target: Destination,
    features: FeatureMap | None,
    options: Mapping[str, Any],
    resume: bool,
    progress: bool,
) -> WriteResult:
    target.refuse_delimiter(options)
    if target.is_directory and not target.options.partition_by:
        from tfarrow._write.directory import DirectoryJob

        result = DirectoryJob(plan, target, features, options).run(resume, progress)
    else:
        with progress_bar("converting", plan.current_inputs, progress) as bar:
            watcher = Watcher(bar, "converting")
            write = functools.partial(_native.convert, plan, watcher, target.options)
            result = write_files(target, [each.file for each in plan.inputs], write, watcher.report)
    result.skipped.warn()
    return result


def _from_logs(
    source: Source, features: SpecLike, target: Destination, options: Mapping[str, Any]
) -> WriteResult:
    names = {*ReadOptions.__annotations__, "rows", "features"}.difference(
        FileOptions.__annotations__
    )
    _refuse({**options, "features": features}, names, "does not go with scalars")
    table = read_scalars(
        source, **{name: options[name] for name in FileOptions.__annotations__ if name in options}
    )
    write = functools.partial(
        _native.write_batches, table.schema, table.to_batches(), len(table), target.options
    )
    return write_files(target, [], write, SkipReport())


def _table_format(found: Sources, target: Destination, options: Mapping[str, Any]) -> str | None:
    if not found.files or found.description:
        return None
    format = columnar.format_of(found.files[0], options.get("delimiter") is not None)
    for file in found.files[1:] if format == "csv" and options.get("delimiter") is None else ():
        if not has_a_csv_name(file.name):
            raise ValueError(
                f"{found.files[0].name} is CSV, but {file.name} is not; convert one format at a time"
            )
    if found.tables and not format and target.format in RECORD_FORMATS:
        raise ValueError(
            f"either {found.files[0].name} or the table {found.tables[0].name} could be meant; "
            "choose with a pattern such as *.parquet"
        )
    return format


def _from_tables(
    found: Sources,
    format: str,
    target: Destination,
    features: SpecLike,
    options: Mapping[str, Any],
    progress: bool,
) -> WriteResult:
    _refuse(options, _ONLY_FOR_RECORDS, "applies only to TFRecord sources")
    features, lists = options.get("overrides") or features, options.get("sequence_features")
    files = (
        sorted([*found.files, *found.tables], key=lambda file: file.path)
        if found.tables
        else found.files
    )
    reading = _native.ReadOptions(
        None, {"max_record_bytes": options.get("max_record_bytes"), "message": "bytes"}
    )
    plan = _native.ReadPlan([*map(_native.Input, files)], reading, None, None)
    columns = options.get("columns")
    with progress_bar("converting", plan.current_inputs, progress) as bar:
        watcher = Watcher(bar, "converting")

        def write(staging: Staging) -> Written:
            if format == "csv":
                checked = target.options.with_spec(features, lists)
                return _native.convert_csv(
                    plan, columns, options.get("delimiter"), watcher, checked, staging
                )
            target.refuse_delimiter(options)
            checked = target.options_for(features, lists)
            return _native.write_batches(
                *columnar.read(plan, format, columns, watcher), checked, staging
            )

        return write_files(target, files, write, watcher.report)
