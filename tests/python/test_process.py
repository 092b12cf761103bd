"""Size, limits, threads, signals and full disks. Most of these need a process of their own."""

import gzip
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfarrow

from support import (
    cli,
    cli_command,
    example,
    field,
    frame,
    header,
    numbered,
    numbers,
    python,
    require,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

# The cap counts address space beyond what the imports took.
CAPPED = """
import resource, sys, tfarrow
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1500 << 20),) * 2)
try:
    {}
except tfarrow.TFRecordError as error:
    print(error)
"""


def capped(statement, *arguments):
    result = python(
        CAPPED.format(statement),
        *arguments,
        env={**os.environ, "ARROW_DEFAULT_MEMORY_POOL": "system"},
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def endless(put):
    """Far more data than any test waits for, as one file named many times."""
    return [put(numbered(0, 1000) * 500)] * 20_000


def test_a_record_of_20_million_floats(tmp_path):
    values = np.arange(20_000_000, dtype=np.float32)
    tfarrow.write_records(
        [example(x=bytearray(field(2, field(1, values.tobytes()))))], tmp_path / "big.tfrecord"
    )
    tfarrow.convert(tmp_path / "big.tfrecord", tmp_path / "big.parquet")
    for table in (
        tfarrow.read_table(tmp_path / "big.tfrecord"),
        pq.read_table(tmp_path / "big.parquet"),
    ):
        assert np.array_equal(table["x"][0].values, values)


def test_more_than_2_gib_in_one_column(tmp_path):
    blob = b"\xff" + bytes(2**20)
    tfarrow.write_records([example(blob=blob)] * 100, tmp_path / "part.tfrecord")
    source = [tmp_path / "part.tfrecord"] * 21
    column = tfarrow.read_table(source)["blob"]
    assert (column.type, len(column), column[-1].as_py()) == (pa.binary(), 2100, blob)
    assert tfarrow.convert(source, tmp_path / "out.parquet").rows == 2100
    with pytest.raises(tfarrow.TFRecordError, match="too much for one Arrow batch"):
        tfarrow.parse_example([example(blob=blob)] * 2100, {"blob": tfarrow.VarLenFeature(bytes)})


def test_10_000_columns(put, tmp_path):
    path = put(
        frame(
            *(
                example({f"f{index:05}": index for index in range(row, 10_000, 50)})
                for row in range(50)
            )
        )
    )
    tfarrow.convert(path, tmp_path / "out.parquet")
    table = tfarrow.read_table(path)
    assert table.equals(pq.read_table(tmp_path / "out.parquet"))
    assert (table.shape, table["f09999"].to_pylist()) == ((50, 10_000), [None] * 49 + [9999])


def test_short_records_and_many_columns_stream_in_bounded_memory(put):
    path = put(
        frame(example({f"f{index}": 1 for index in range(2000)}))
        + frame(example(f0=1, f1=1)) * 400_000
    )
    assert (
        capped(
            "print(sum(len(batch) for batch in tfarrow.dataset(sys.argv[1], threads=2).to_batches()))",
            path,
        )
        == "400001\n"
    )


def test_20_000_files_under_a_limit_of_256(tmp_path):
    for number in range(20_000):
        content = numbered(number, number + 1)
        (tmp_path / f"{number:05}").write_bytes(gzip.compress(content) if number % 2 else content)
    code = "resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); "
    code += "print(tfarrow.read_table(sys.argv[1], threads=4)['n'].to_pylist() == [*range(20000)])"
    assert capped(code, tmp_path) == "True\n"


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (lambda: header(2**40) + bytes(100), "", "max_record_bytes"),
        (lambda: header(2**30) + bytes(100), "", "cut short"),
        (
            lambda: gzip.compress(header(2**31)) + gzip.compress(bytes(2**20)) * 2048,
            "",
            "max_record_bytes",
        ),
        (lambda: frame(example(a=bytes(100))), "max_record_bytes=99", "max_record_bytes"),
        (
            lambda: frame(*(example({f"id{number}": 1}) for number in range(60_000))),
            "",
            "max_features",
        ),
        (lambda: frame(example(a=1, b=1)), "max_features=1", "max_features"),
        (lambda: frame(b"\x7b" * 100_000), "", "recursion limit"),
        (
            lambda: frame(example(a=gzip.compress(bytes(2**20)) * 3000)),
            "features={'a': tfarrow.RawFeature('uint8', compression='GZIP')}, max_value_bytes=2**26",
            "max_value_bytes",
        ),
    ],
    ids=range(8),
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(content, options, words, put):
    assert words in capped(f"tfarrow.read_table(sys.argv[1], threads=2, {options})", put(content()))


def test_reused_memory_shows_nothing_of_its_last_use_even_after_a_fork(put):
    code = """
import os, sys, numpy as np, tfarrow
tfarrow.read_table(sys.argv[1])
column = tfarrow.read_table(sys.argv[2])["n"]
if os.fork():
    os.wait()
stored = np.concatenate([np.frombuffer(chunk.buffers()[1], np.int64) for chunk in column.chunks])
print(np.array_equal(stored, [7, 0, 0] * 200_000), column.null_count, flush=True)
os._exit(0)
"""
    full = put(frame(example(n=[-1] * 1000)) * 3000, "full")
    sparse = put(frame(example(n=7), example(), example()) * 200_000, "sparse")
    assert python(code, full, sparse).stdout == "True 400000\n" * 2


def test_threads_share_a_dataset(put):
    data = tfarrow.dataset(put(numbered(0, 1000) * 100))
    with ThreadPoolExecutor(8) as pool:
        assert all(
            numbers(table) == [*range(1000)] * 100
            for table in pool.map(tfarrow.Dataset.to_table, [data] * 16)
        )


def test_iterators_left_midway_or_alive_at_exit(endless):
    code = """
import os, sys, tfarrow, warnings
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
data = tfarrow.dataset([sys.argv[1]] * 5000, {"n": tfarrow.FixedLenFeature([], "int64")})
alive = [data.to_batches() for _ in range(5)]
print([len(next(batches)) > 0 for batches in alive + [data.to_batches()]], flush=True)
if os.fork() == 0:
    try:
        next(alive[0])
    except ValueError as error:
        print(error, data.head(2).num_rows, flush=True)
    sys.exit()
os.wait()
"""
    result = python(code, endless[0])
    assert (result.returncode, result.stderr) == (0, "")
    assert (
        result.stdout
        == f"{[True] * 6}\nthis iterator was started before a fork; start a new one in this process 2\n"
    )


@pytest.mark.parametrize(
    "call",
    [
        "tfarrow.infer_spec(source)",
        "tfarrow.read_table(source, {})",
        "tfarrow.dataset(source).count_rows()",
        "tfarrow.convert(source, sys.argv[2], spec)",
        "tfarrow.convert(source, sys.argv[2] + '/', spec, max_file_bytes=2**36)",
        "tfarrow.io.decode_json_example([b'{' + b' ' * 10**6 + b'}'] * 500_000)",
    ],
)
def test_ctrl_c(call, endless, tmp_path):
    """Each call would run for minutes, so ending at all shows that the signal stopped it."""
    code = f"""
import signal, sys, threading, tfarrow
source, spec = [sys.argv[1]] * 20_000, {{"n": tfarrow.FixedLenFeature([], "int64")}}
# A job in the background inherits that Ctrl-C is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    print("stopped")
"""
    assert python(code, endless[0], tmp_path / "out.parquet").stdout == "stopped\n"
    assert not [
        path
        for path in tmp_path.rglob("*")
        if path.is_file() and path.suffix in (".parquet", ".partial")
    ]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_kill_leaves_the_old_destination(how, endless, put, tmp_path):
    old = put(b"old", "out/out.parquet")
    process = subprocess.Popen(
        cli_command("convert", *endless[:3000], old, "--overwrite", "--infer-records", 1),
        # Under nohup, it would inherit that a hang-up is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    while len(os.listdir(old.parent)) == 1 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(how)
    assert process.wait(60) != 0
    assert old.read_bytes() == b"old"
    assert [path.suffix for path in old.parent.glob(".*")] == [".partial"] * (how == signal.SIGKILL)


def test_a_record_in_an_unusual_layout_takes_no_more_memory(tmp_path):
    key, value = field(1, b"v"), field(2, field(1, field(1, b"a") * 5_000_000))
    # With more threads, the peak would depend on how their work happens to overlap.
    code = """
        import sys, tfarrow

        def peak():
            return next(int(x.split()[1]) << 10 for x in open("/proc/self/status") if "VmHWM" in x)

        print(peak(), len(tfarrow.read_table(sys.argv[1], threads=1)["v"][0]), peak())
    """
    peaks = []
    for entry in (key + value, value + key):
        tfarrow.write_records([field(1, field(1, entry))], tmp_path / "a", overwrite=True)
        before, values, peak = map(int, python(code, tmp_path / "a").stdout.split())
        assert values == 5_000_000
        # An allocation for each value would add 19 times the record's size to the 7 times it needs.
        assert peak - before < 14 * len(entry)
        peaks.append(peak)
    assert peaks[1] < 1.2 * peaks[0]


def test_a_full_disk_leaves_the_old_destination(put):
    import resource

    source, old = put(numbered(0, 20_000)), put(b"old", "out/out.jsonl")
    result = cli(
        "convert",
        source,
        old,
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert (result.returncode, result.stderr) == (1, f"error: File too large: {old}\n")
    assert (old.read_bytes(), os.listdir(old.parent)) == (b"old", ["out.jsonl"])


def test_an_abandoned_stream_may_be_collected_inside_a_call(file_of):
    code = """
        import gc, sys, tfarrow

        gc.disable()
        try:
            tfarrow.read_table(sys.argv[1], {"absent": tfarrow.FixedLenFeature([], int)})
        except tfarrow.TFRecordError as error:
            error.cycle = error  # Its traceback holds the stream.

        class Collects:
            def __iter__(self):
                gc.collect()
                yield 1

        print(tfarrow.FixedLenFeature(Collects(), int).shape)
    """
    result = python(code, file_of(example(n=1)))
    assert (result.returncode, result.stdout) == (0, "[1]\n")


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ("len(tfarrow.read_table(path, filter='n < 5', threads=1))", "2500"),
        ("tfarrow.read_table(path, {'absent': tfarrow.FixedLenFeature([], int)})", "TFRecordError"),
        ("sum(time.sleep(0.06) or len(batch) for batch in stream([path]))", "500000"),
        ("interrupted(stream([path] * 20_000).read_all)", "ArrowInvalid"),
    ],
    ids=["table", "error", "stream", "interrupted stream"],
)
def test_a_signal_handler_may_read_during_a_call(read, expected, endless):
    code = f"""
        import signal, sys, time, pyarrow as pa, tfarrow

        path = sys.argv[1]

        def stream(source):
            return pa.RecordBatchReader.from_stream(tfarrow.dataset(source, {{}}, threads=1))

        def interrupted(call):
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.alarm(1)
            call()

        def handle(*_):
            try:
                print({read})
            except Exception as error:
                print(type(error).__name__)
            sys.exit()

        data = tfarrow.dataset([path] * 20_000)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        data.count_rows()
    """
    result = python(code, endless[0])
    assert (result.returncode, result.stdout.strip()) == (0, expected), result.stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_a_filesystem_may_read_during_a_read(threads, put):
    require("fsspec")
    code = f"""
        import sys, fsspec, tfarrow

        class Nested(fsspec.AbstractFileSystem):
            def info(self, path):
                return fsspec.filesystem("file").info(path)

            def _open(self, path, mode, **_):
                assert len(tfarrow.read_table(path, filter="n < 2", threads={threads})) == 2
                return open(path, mode)

        print(len(tfarrow.read_table([sys.argv[1]] * 8, filesystem=Nested(), threads={threads})))
    """
    result = python(code, put(numbered(0, 5)))
    assert result.stdout == "40\n", result.stderr


def test_ctrl_c_in_a_late_exit_handler(endless):
    code = """
        import atexit, signal, sys

        @atexit.register
        def last():
            data = tfarrow.dataset([sys.argv[1]] * 20_000)
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            try:
                signal.alarm(1)
                data.count_rows()
            except KeyboardInterrupt:
                print("stopped")

        import tfarrow, tfarrow._sources.remote.base
    """
    assert python(code, endless[0]).stdout == "stopped\n"


@pytest.mark.parametrize("level", ["avx512", "avx2", "neon", "none", "sse"])
def test_a_cap_on_vector_code_changes_no_value(level, file_of):
    values = [(-3) ** (n % 40) for n in range(500)]
    code = "import sys, tfarrow; print(tfarrow.read_table(sys.argv[1])['v'][0].as_py())"
    result = python(code, file_of(example(v=values)), env={**os.environ, "TFARROW_SIMD": level})
    if level == "sse":
        assert "TFARROW_SIMD must be 'avx512' or" in result.stderr
    else:
        assert result.stdout == f"{values}\n"
