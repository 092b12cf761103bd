"""Every cut and every changed byte of small files, and what salvage makes of them."""

import gzip
import io
import struct
import zipfile
import zlib

import pyarrow as pa
import pytest

import tfarrow
from tfarrow import SkippedWarning, TFRecordError

from support import example, frame, header, numbered, numbers

PLAIN = numbered(1, 6)
SIZE = len(PLAIN) // 5


def snappy(data, block=40):
    blocks = (
        pa.compress(data[start : start + block], "snappy", asbytes=True)
        for start in range(0, len(data), block)
    )
    return b"".join(struct.pack(">I", len(each)) + each for each in blocks)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def salvaged(source, **options):
    with pytest.warns(SkippedWarning) as warned:
        table = tfarrow.read_table(source, on_error="skip", **options)
    (warning,) = warned
    return numbers(table), warning.message.report


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(PLAIN),
        zlib.compress(PLAIN),
        zlib.compress(PLAIN, 0),
        zstd(PLAIN),
        snappy(PLAIN),
        snappy(PLAIN, 5),
        gzip.compress(b"")
        + gzip.compress(PLAIN[:7])
        + gzip.compress(b"")
        + gzip.compress(PLAIN[7:]),
        zlib.compress(PLAIN[:SIZE]) + zlib.compress(PLAIN[SIZE:]),
        zstd(PLAIN[:7]) + zstd(PLAIN[7:]),
    ],
    ids=range(9),
)
def test_compression_is_recognised_by_content(content, put):
    assert numbers(tfarrow.read_table(put(content, "misleading.bz2"))) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78])
def test_a_plain_file_may_start_like_a_compressed_one(length, file_of):
    assert list(tfarrow.read_records(file_of(bytes(length)))) == [bytes(length)]


def test_every_cut_of_a_plain_file(put):
    for end in range(len(PLAIN)):
        path = put(PLAIN[:end])
        if end % SIZE == 0:
            assert tfarrow.read_table(path).num_rows == end // SIZE
            continue
        with pytest.raises(TFRecordError, match="cut short") as caught:
            tfarrow.read_table(path)
        assert (caught.value.path, caught.value.record, caught.value.offset) == (
            str(path),
            end // SIZE,
            end // SIZE * SIZE,
        )


@pytest.mark.parametrize("flip", [0x01, 0x80, 0xFF])
def test_every_changed_byte_of_a_plain_file(flip, put):
    for at in range(len(PLAIN)):
        path = put(PLAIN[:at] + bytes([PLAIN[at] ^ flip]) + PLAIN[at + 1 :])
        with pytest.raises(TFRecordError) as caught:
            tfarrow.read_table(path)
        assert (caught.value.record, caught.value.offset) == (at // SIZE, at // SIZE * SIZE)
        kept, report = salvaged(path)
        assert kept == [number for number in range(1, 6) if number != at // SIZE + 1]
        assert (report.count, report.bytes, report.errors[0].offset) == (1, SIZE, at // SIZE * SIZE)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, zstd])
def test_every_cut_of_a_compressed_file(compress, put):
    content = compress(PLAIN)
    for damaged in [
        *(content[:end] for end in range(1, len(content))),
        content + b"\0",
        content + b"junk",
    ]:
        with pytest.raises(TFRecordError) as caught:
            tfarrow.read_table(put(damaged))
        assert caught.value.offset == caught.value.record * SIZE


@pytest.mark.parametrize(
    ("compress", "decompress"),
    [(gzip.compress, lambda data: zlib.decompress(data, 31)), (zlib.compress, zlib.decompress)],
)
def test_every_changed_byte_of_a_compressed_file(compress, decompress, put):
    content = compress(PLAIN)
    for at, flip in ((at, flip) for at in range(len(content)) for flip in (0x01, 0x10, 0xFF)):
        damaged = content[:at] + bytes([content[at] ^ flip]) + content[at + 1 :]
        try:
            # No checksum covers gzip's time stamp, or the padding bits of a deflate stream.
            is_harmless = decompress(damaged) == PLAIN
        except zlib.error:
            is_harmless = False
        if is_harmless:
            assert numbers(tfarrow.read_table(put(damaged))) == [1, 2, 3, 4, 5]
        else:
            with pytest.raises(TFRecordError) as caught:
                tfarrow.read_table(put(damaged))
            assert caught.value.offset == caught.value.record * SIZE


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_first_bad_record_is_reported(threads, put):
    good = frame(example(a=1, b=1)) * 40_000
    path = put(good + frame(example(a=1), example(b=1), b"\xff") + good + b"junk" * 9 + good)
    with pytest.raises(TFRecordError) as caught:
        tfarrow.read_table(
            path, dict.fromkeys("ab", tfarrow.FixedLenFeature([], "int64")), threads=threads
        )
    assert (caught.value.record, caught.value.offset, caught.value.feature) == (
        40_000,
        len(good),
        "b",
    )


def test_records_before_the_damage_are_streamed(put):
    records = tfarrow.read_records(put(PLAIN[:-1]))
    assert [next(records) for _ in range(4)] == [example(n=number) for number in range(1, 5)]
    with pytest.raises(TFRecordError):
        next(records)


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (numbered(1, 3) + header(2**40) + numbered(3, 5), [1, 2, 3, 4]),
        (numbered(1, 3) + bytes(700_000) + numbered(3, 5) + bytes(20), [1, 2, 3, 4]),
        (numbered(1, 3)[:-5] + numbered(3, 5), [1, 3, 4]),
        (numbered(1, 2) + frame(bytes(900))[:50] + numbered(3, 5), [1, 3, 4]),
        (numbered(1, 2) + frame(example(inner=numbered(7, 9)))[:-2], [1]),
        (numbered(1, 3) + frame(b"\xff") + numbered(3, 5), [1, 2, 3, 4]),
        (gzip.compress(numbered(1, 3))[:-4], [1, 2]),
        (zlib.compress(numbered(1, 3))[:-1] + b"?", [1, 2]),
        (gzip.compress(numbered(1, 3)) + b"junk" + gzip.compress(numbered(3, 5)), [1, 2, 3, 4]),
        (gzip.compress(numbered(1, 3))[:-8] + gzip.compress(numbered(3, 5)), [1, 2, 3, 4]),
        (gzip.compress(numbered(1, 3) + b"junk" + numbered(3, 5)), [1, 2, 3, 4]),
    ],
    ids=range(11),
)
def test_salvage(content, kept, put):
    assert salvaged(put(content))[0] == kept


def test_salvage_stays_linear_among_false_headers(put):
    """Checking each of these claims in full would take hours."""
    assert salvaged(put(header(6_000_000) * 1_000_000 + bytes(6_000_020) + numbered(1, 3)))[0] == [
        1,
        2,
    ]


def test_everything_agrees_on_what_is_skipped(put, tmp_path):
    spec = {"n": tfarrow.FixedLenFeature([], "int64")}
    path = put(frame(example(n=1), example(n="x")) * 3000 + b"junk" + numbered(2, 3))
    kept, report = salvaged(path, features=spec)
    assert (kept, report.count, len(report.errors)) == ([1] * 3000 + [2], 3001, 1000)
    data = tfarrow.dataset(path, spec, on_error="skip")
    with pytest.warns(SkippedWarning, match="3,001 bad"):
        assert data.count_rows() == pa.table(data).num_rows == 3001
        assert numbers(data.take([3000, 0])) == [2, 1]
        result = tfarrow.convert(path, tmp_path / "out.parquet", spec, on_error="skip")
    assert (result.rows, result.skipped.count) == (3001, 3001)


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.tfrecord", PLAIN)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            "git lfs pull",
        ),
        (b"\n<!DOCTYPE html><html><body>Sign in</body></html>", "HTML.*download it again"),
        (gzip.compress(b"a,b,c\n1,2,3\n4,5,6\n"), "plain text"),
        (b"x^2,y\n1,2\n3,4\n5,6\n7,8\n", "not a TFRecord file"),
        (b"PAR1" + bytes(30), "Parquet"),
        (zipped(), "unpack"),
        (gzip.compress(gzip.compress(PLAIN)), "compressed twice"),
    ],
    ids=range(7),
)
def test_the_wrong_file_is_named_for_what_it_is(content, words, put):
    with pytest.raises(TFRecordError, match=words) as caught:
        tfarrow.read_table(put(content))
    assert (caught.value.record, caught.value.offset) == (0, 0)


@pytest.mark.parametrize(
    "options",
    [{}, {"infer_records": 10}, {"overrides": {"n": tfarrow.FixedLenFeature([], "int32")}}],
)
@pytest.mark.parametrize("own_keys", [False, True])
def test_a_read_in_two_passes_reports_each_skip_once(options, own_keys, put):
    """With a key for each record, nearly every value is null, which also takes two passes."""
    own_keys &= "infer_records" not in options
    good = [example({f"k{row * own_keys}": 1}, n=row) for row in range(2000)]
    kept, report = salvaged(put(frame(good[0], b"\xff\xff", *good[1:])), **options)
    assert (kept, report.count) == ([*range(2000)], 1)


def hadoop(data, codec, group=50, chunk=30):
    """Groups of chunks, each behind its size."""

    def sized(content, size):
        return struct.pack(">I", size) + content

    def chunks(part):
        packed = (
            pa.compress(part[at : at + chunk], codec, asbytes=True)
            for at in range(0, len(part), chunk)
        )
        return b"".join(sized(each, len(each)) for each in packed)

    parts = (data[at : at + group] for at in range(0, len(data), group))
    return b"".join(sized(chunks(part), len(part)) for part in parts)


@pytest.mark.parametrize("codec", ["snappy", "lz4_raw"])
def test_hadoops_block_formats(codec, put):
    content = hadoop(PLAIN, codec)
    assert numbers(tfarrow.read_table(put(content))) == [1, 2, 3, 4, 5]
    assert tfarrow.read_table(put(bytes(4))).num_rows == 0
    for end in range(8, len(content)):
        with pytest.raises(TFRecordError) as caught:
            tfarrow.read_table(put(content[:end]))
        assert caught.value.kind == "truncated"


@pytest.mark.parametrize("start", [*range(65_530, 65_540), 200_000])
def test_salvage_finds_a_gzip_member_wherever_it_starts(start, put):
    member = gzip.compress(PLAIN)
    assert salvaged(put((member[:10] + b"\xff" * start)[:start] + member))[0] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kept", [100, 65_500, 70_000])
def test_salvage_finds_a_member_that_a_cut_one_has_swallowed(kept, put):
    """A stored block takes whatever follows for its own bytes, up to its length."""
    cut = gzip.compress(frame(example(n=0, pad=bytes(300_000))), 0)[:kept]
    content = cut + gzip.compress(PLAIN) + gzip.compress(frame(example(n=6, pad=bytes(70_000))), 0)
    assert salvaged(put(content), columns=["n"])[0] == [1, 2, 3, 4, 5, 6]
