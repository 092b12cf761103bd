"""The commands, their options, and how they end."""

import contextlib
import dataclasses
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

import tfarrow
from tfarrow import _native
from tfarrow._cli import terminal
from tfarrow._cli.options import (
    RowRange,
    Size,
    decoding_options,
    file_options,
    rows_option,
    source_options,
    split_names,
    where_option,
)
from tfarrow._cli.unknown import sketched_if_unknown
from tfarrow._errors import TFRecordError, printable
from tfarrow._read import open_plan, read_plan
from tfarrow._report import SkipReport, Watcher, progress_bar
from tfarrow._write import convert as conversion


@contextlib.contextmanager
def _watching(plan: _native.ReadPlan, title: str) -> Iterator[Watcher]:
    with Watcher() as watcher, progress_bar(title, plan.current_inputs, sys.stderr.isatty()) as bar:
        watcher.bar = bar
        yield watcher


def _place(error: TFRecordError) -> dict[str, Any]:
    return {
        name: getattr(error, name)
        for name in ("path", "record", "offset", "feature", "cause", "kind")
    }


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(tfarrow.__version__, prog_name="tfarrow")
def cli() -> None:
    """Look into TFRecord files and convert them, without TensorFlow.

    A SOURCE is a file, a directory, a glob, name@N for N shards, a URI such as gs://bucket/train/,
    or - for standard input. Compression is recognised by content.

    \b
    Examples:
      tfarrow head data/
      tfarrow convert data/ train.parquet
      tfarrow convert train.parquet train.tfrecord@16
    """


@cli.command()
@source_options
@click.option(
    "-n",
    "--rows",
    type=RowRange(),
    default="5",
    show_default=True,
    help="How many rows to show, or which, such as 1000:1005.",
)
@where_option
@decoding_options
def head(
    source: tuple[str, ...], features: str | None, rows: slice, as_json: bool, **options: Any
) -> None:
    """Show the first records. Nothing after them is read, so the types are theirs alone."""
    from tfarrow._cli import standard_input
    from tfarrow._cli.head import print_rows

    rows = slice(rows.start, rows.start + 5 if rows.stop is None else rows.stop)
    count, options = rows.stop - rows.start, options | {"rows": rows.start and rows}

    def is_enough(start: Any) -> bool:
        plan = read_plan(start, features, options)
        return bool(len(plan.head(count, 0, None)) == count)

    files: Any = source
    watcher = Watcher()
    if source == ("-",):
        files, watcher = standard_input.start_of(is_enough)
    plan = read_plan(files, features, options, allows_gaps=True)
    with sketched_if_unknown(plan, options, as_json):
        with watcher:
            table = plan.head(count, 0, watcher)
        terminal.print_json(table.to_pylist()) if as_json else print_rows(table, rows.start)


@cli.command()
@source_options
@click.option(
    "--format",
    type=click.Choice(["table", "spec", "python"]),
    default="table",
    help="Print a spec file, or Python source to paste.",
)
@decoding_options
def schema(
    source: tuple[str, ...], features: str | None, format: str, as_json: bool, **options: Any
) -> None:
    """Show each feature's type, presence and lengths, from every record."""
    from tfarrow._cli import schema

    plan = read_plan(source, features, options, allows_gaps=True)
    result = None
    with sketched_if_unknown(plan, options, as_json), _watching(plan, "inferring") as watcher:
        result = schema.survey(plan, watcher)
    if result is None:
        return
    if format != "table":
        click.echo(
            (schema.spec_file if format == "spec" else schema.python_source)(
                tfarrow.Dataset(plan).spec
            ).rstrip()
        )
    else:
        terminal.print_json(result) if as_json else schema.print_survey(result)


@cli.command()
@source_options
@where_option
@decoding_options
def count(source: tuple[str, ...], features: str | None, as_json: bool, **options: Any) -> None:
    """Count the records in each file, or with --where or --explode, the rows."""
    reshapes = options["filter"] is not None or options["explode"]
    plan, found = open_plan(
        source, features if reshapes else None, options, merges_splits=True, allows_gaps=True
    )
    found.warn()
    with _watching(plan, "counting") as watcher:
        names = (file.name for file in found.files)
        counts = list(zip(names, plan.count_by_input(watcher), strict=True))
    total = sum(records for _, records in counts)
    if as_json:
        terminal.print_json(
            {
                "records": total,
                "files": [{"path": path, "records": records} for path, records in counts],
            }
        )
    else:
        terminal.print_table(
            ["records", "file"],
            [[str(records), path] for path, records in [*counts, ("total", total)]],
            right=[0],
        )


@dataclasses.dataclass
class _Auditor(Watcher):
    """Hears of every damaged place, where a report keeps only the first thousand."""

    on_problem: Callable[[TFRecordError], object] = print

    def skip(self, error: TFRecordError, size: int) -> None:
        self.report.add(SkipReport(1, size))
        self.on_problem(error)


@cli.command()
@source_options
@click.option(
    "--examples", is_flag=True, help="Also check that each record is an Example or SequenceExample."
)
def verify(source: tuple[str, ...], examples: bool, as_json: bool, **options: Any) -> None:
    """List every damaged place in every file. Exits with 1 if there is any."""
    problems: list[TFRecordError] = []
    plan, found = open_plan(
        source, {}, options | {"on_error": "skip"}, merges_splits=True, uses_indexes=False
    )
    with progress_bar("verifying", plan.current_inputs, sys.stderr.isatty()) as bar:
        auditor = _Auditor(bar, on_problem=problems.append if as_json else click.echo)
        for problem in found.problems:
            auditor.skip(problem, 0)
        records = plan.profile(auditor).records if examples else sum(plan.count_by_input(auditor))
    if as_json:
        terminal.print_json(
            {
                "ok": not auditor.report,
                "records": records,
                "files": len(found.files),
                "errors": [*map(_place, problems)],
            }
        )
    else:
        verdict = (
            click.style(f"{auditor.report.count:,} problem(s)", fg="red")
            if auditor.report
            else click.style("no damage", fg="green")
        )
        click.echo(f"{verdict}; {records:,} intact records in {len(found.files):,} file(s)")
    sys.exit(bool(auditor.report))


@cli.command()
@source_options
@click.option(
    "--html", "page", metavar="FILE", help="Write a self-contained page with plots and thumbnails."
)
@click.option("--overwrite", is_flag=True, help="Replace that page if it exists.")
@click.option("--against", metavar="SOURCE", multiple=True, help="Compare with this dataset.")
@click.option(
    "--against-split",
    metavar="SPLIT",
    help="Compare with this split, of that dataset or of the first.",
)
@where_option
@rows_option
@decoding_options
def stats(
    source: tuple[str, ...],
    features: str | None,
    page: str | None,
    overwrite: bool,
    against: tuple[str, ...],
    against_split: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show how each feature's values are distributed, or how two datasets differ."""
    from tfarrow._cli.stats import figures, table
    from tfarrow._cli.stats import page as html
    from tfarrow._sources.locate import locate
    from tfarrow._staging import refuse_existing, write_file
    from tfarrow._write.destination import refuse_sources

    sides = [(source, options["split"])]
    sides += [(against or source, against_split or options["split"])] * bool(
        against or against_split
    )
    # With two datasets, a column may be in only one of them.
    columns = options.pop("columns") if sides[1:] else None
    plans = [read_plan(each, features, options | {"split": split}) for each, split in sides]
    plans = figures.with_columns(plans, columns) if columns else plans
    store, path = locate(page or "")
    if page and store.find(path):
        refuse_sources(store, [path], [each.file for plan in plans for each in plan.inputs])
        refuse_existing(store, path, overwrite)
    surveys = []
    for plan in plans:
        names = [each.file.name for each in plan.inputs] or ["no file"]
        # Two datasets may differ only in their folders.
        files = names if plans[1:] else [*map(os.path.basename, names)]
        with _watching(plan, "reading") as watcher:
            name = files[0] + f" and {len(files) - 1:,} more" * (len(files) > 1)
            surveys.append(figures.Survey.of(name, plan, watcher))
    pairs = figures.compare(*surveys) if surveys[1:] else None
    if page:
        text = html.of_survey(*surveys) if pairs is None else html.of_comparison(surveys, pairs)
        write_file(store, path, text.encode(), overwrite)
    if pairs is None:
        terminal.print_json(surveys[0].as_json()) if as_json else table.print_survey(*surveys)
    elif as_json:
        both = [survey.as_json() for survey in surveys]
        terminal.print_json({"comparison": [pair.as_json() for pair in pairs], "datasets": both})
    else:
        table.print_comparison(surveys, pairs)


@cli.command()
@source_options
@click.argument("folder")
@click.option(
    "--column", required=True, metavar="NAME", help="The column whose values become files."
)
@click.option(
    "--name-from", metavar="NAME", help="The column that names them.  [default: row numbers]"
)
@where_option
@rows_option
@decoding_options
def extract(
    source: tuple[str, ...],
    folder: str,
    column: str,
    name_from: str | None,
    features: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write each value of a bytes column to a file in FOLDER, with a suffix that suits its content."""
    from tfarrow._cli.extract import to_folder

    plan = read_plan(source, features, options)
    with _watching(plan, "extracting") as watcher:
        files, size = to_folder(plan, watcher, column, name_from, folder)
    if as_json:
        terminal.print_json({"files": files, "bytes": size})
    else:
        click.echo(f"wrote {files:,} files to {printable(folder)} ({terminal.size(size)})")


@cli.command()
@source_options
@click.argument("destination")
@click.option("--overwrite", is_flag=True, help="Replace DESTINATION if it exists.")
@click.option("--resume", is_flag=True, help="Continue an interrupted conversion to a directory.")
@click.option(
    "--format",
    type=click.Choice(["parquet", "arrow", "jsonl", "csv", "tfrecord", "array_record"]),
    help="For a DESTINATION whose name does not say.",
)
@click.option(
    "--compression",
    metavar="CODEC",
    help="Parquet: zstd (default), snappy, gzip, lz4, none. Arrow: zstd, lz4. TFRecord: gzip, zlib. "
    "ArrayRecord: zstd (default), snappy, none.",
)
@click.option(
    "--group-size",
    type=click.IntRange(1),
    help="Records in each chunk of ArrayRecord.  [default: 1]",
)
@click.option("--compression-level", type=int, help="For zstd, gzip and zlib.")
@click.option(
    "--row-group-bytes",
    type=Size(),
    help="The most that a row group holds in memory.  [default: 64MiB]",
)
@click.option("--row-group-rows", type=click.IntRange(1), help="The most rows in a row group.")
@click.option(
    "--max-file-bytes",
    type=Size(),
    help="Write several files, each within this size.  [for a directory: 512MiB]",
)
@click.option(
    "--source-column", metavar="NAME", help="Add a column with each row's file and record number."
)
@click.option("--round-floats", is_flag=True, help="Round every float64 to float32.")
@click.option(
    "--delimiter", metavar="CHARACTER", help="For CSV.  [default: a comma, or a tab for .tsv]"
)
@click.option(
    "--image-structs",
    is_flag=True,
    help="Store a TFDS folder's images as Hugging Face needs them to show pictures.",
)
@click.option("--scalars", is_flag=True, help="Write the curves in TensorBoard's logs.")
@click.option(
    "--partition-by",
    multiple=True,
    callback=split_names,
    metavar="A,B",
    help="Write a key=value folder for each value of these columns.",
)
@where_option
@rows_option
@decoding_options
def convert(source: tuple[str, ...], destination: str, as_json: bool, **options: Any) -> None:
    """Convert between TFRecord, ArrayRecord, Parquet, Arrow and CSV, or to JSON Lines.

    DESTINATION ends in .parquet, .arrow, .jsonl, .csv, .array_record or .tfrecord (with .gz to
    compress it, or @N for N shards), or in / for a directory of Parquet files. It appears whole or not at all.
    """
    features, overwrite, resume, format = map(
        options.pop, ["features", "overwrite", "resume", "format"]
    )
    result = conversion.run(
        source, destination, features, overwrite, resume, format, sys.stderr.isatty(), options
    )
    if as_json:
        skipped = {
            "count": result.skipped.count,
            "bytes": result.skipped.bytes,
            "errors": [*map(_place, result.skipped.errors)],
        }
        terminal.print_json(
            {"rows": result.rows, "bytes": result.bytes, "files": result.files, "skipped": skipped}
        )
    else:
        folder = os.path.dirname(result.files[0]) if not options["partition_by"] else destination
        where = (
            result.files[0]
            if len(result.files) == 1
            else f"{len(result.files):,} files in {folder or '.'}"
        )
        click.echo(
            f"wrote {result.rows:,} rows to {printable(where)} ({terminal.size(result.bytes)})"
        )


@cli.command()
@file_options
def index(source: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Store a hidden index beside the data, so that the schema, the count and any row need no pass."""
    result = tfarrow.build_index(source, progress=sys.stderr.isatty(), **options)
    if as_json:
        terminal.print_json({"records": result.rows, "bytes": result.bytes, "files": result.files})
    else:
        where = printable(", ".join(result.files) or "no file")
        click.echo(f"indexed {result.rows:,} records in {where} ({terminal.size(result.bytes)})")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(
        click.style("warning: ", fg="yellow") + "\n".join(map(printable, str(message).split("\n"))),
        err=True,
    )


def main() -> None:
    # The imports are most of a short command, and collecting their objects at exit is a tenth of it.
    gc.freeze()
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Exiting by an exception lets unfinished files be removed. Under nohup, SIGHUP stays ignored.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with cli.make_context("tfarrow", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as finished:
        sys.exit(finished.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        has_parts = isinstance(error, OSError) and error.strerror and error.filename
        message = (
            f"{error.strerror}: {error.filename}"
            if has_parts and isinstance(error, OSError)
            else str(error) or type(error).__name__
        )
        click.echo(click.style("error: ", fg="red") + printable(message), err=True)
        sys.exit(1)
