"""Old files are replaced only by new ones that are whole and on the disk."""

import os
import signal
import sys

import pytest

import tfarrow

from support import example, numbered, numbers, python

OLD, NEW = ([example(n=n)] * 3 for n in (1, 2))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("renames", range(7))
def test_a_kill_never_leaves_a_mixed_set_or_deletes_anything(renames, tmp_path):
    tfarrow.write_records(OLD, tmp_path / "out@3")
    code = f"""if True:
        import os, sys, tfarrow
        left, replace = {renames}, os.replace
        def dying(*paths):
            global left
            left = left - 1 if left else os.kill(os.getpid(), 9)
            replace(*paths)
        os.replace = dying
        tfarrow.write_records({NEW}, sys.argv[1], overwrite=True)"""
    result = python(code, tmp_path / "out@3")
    assert result.returncode == (0 if renames == 6 else -signal.SIGKILL)
    if 0 < renames < 6:
        with pytest.raises(FileNotFoundError, match="missing"):
            tfarrow.read_table(tmp_path / "out@3")
    else:
        assert numbers(tfarrow.read_table(tmp_path / "out@3")) == [1 + renames // 6] * 3
    kept = sorted(path.read_bytes() for path in tmp_path.iterdir())
    assert kept == sorted([numbered(1, 2)] * 3 * (renames < 6) + [numbered(2, 3)] * 3)


@pytest.mark.parametrize("renames", range(5))
def test_a_failed_rename_puts_the_old_set_back(renames, tmp_path, monkeypatch):
    tfarrow.write_records(OLD, tmp_path / "out@3")
    before, calls = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def replace(*paths, real=os.replace):
        calls.append(paths)
        if len(calls) == renames + 1:
            raise OSError("the disk went away")
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(OSError, match="went away"):
        tfarrow.write_records(NEW, tmp_path / "out@2", overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["out.parquet", "out.tfrecord@2", "out/"])
def test_new_data_is_flushed_before_it_takes_an_old_name(name, put, tmp_path, monkeypatch):
    source, flushed, unflushed = put(numbered(0, 4)), set(), []
    tfarrow.convert(source, f"{tmp_path}/{name}")

    def replace(old, new, real=os.replace):
        if not new.endswith(".replaced") and os.stat(old).st_ino not in flushed:
            unflushed.append(new)
        real(old, new)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", replace)
    result = tfarrow.convert(source, f"{tmp_path}/{name}", overwrite=True)
    assert not unflushed
    assert {os.stat(path).st_ino for path in result.files} <= flushed


def test_a_linked_shard_stays_a_link(put, tmp_path):
    target = put(numbered(1, 2), "elsewhere/first")
    (tmp_path / "out-00000-of-00002").symlink_to(target)
    tfarrow.write_records(NEW[:2], tmp_path / "out@2", overwrite=True)
    assert (tmp_path / "out-00000-of-00002").is_symlink()
    assert (target.read_bytes(), os.listdir(target.parent)) == (numbered(2, 3), ["first"])
