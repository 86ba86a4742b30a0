"""`save` works wherever `open` does. Mocks stand for mounts and for Windows."""

import ctypes
import errno
import io
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import HOST, require_memory
from agnostic_dm._export import storage as writing

from .past import ARRAY, Y

SMALL, LARGE = adm.Ridge().fit(ARRAY, Y), adm.Ridge().fit(np.tile(ARRAY, 9), Y)


@pytest.fixture
def path(tmp_path):
    adm.save(SMALL, tmp_path / "model")
    (tmp_path / "model").chmod(0o640)
    return tmp_path / "model"


def failing(code):
    def fail(*_args, **_kwargs):
        raise OSError(code, os.strerror(code))

    return fail


def assert_holds(path, model):
    np.testing.assert_array_equal(adm.load(path).coef_, model.coef_)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("code", [errno.EBUSY, errno.EXDEV, errno.EACCES, errno.ENOSYS])
def test_a_file_that_cannot_be_renamed_over_is_written_in_place(path, monkeypatch, code):
    before = path.stat()
    monkeypatch.setattr(os, "replace", failing(code))
    monkeypatch.delattr(ctypes, "windll", raising=False)
    for model in LARGE, SMALL:
        adm.save(model, path)
        assert_holds(path, model)
        assert (path.stat().st_ino, path.stat().st_mode) == (before.st_ino, before.st_mode)


def test_a_full_disk_leaves_a_bind_mounted_file_whole(path, monkeypatch):
    def write_a_little(file, content):
        file.write(content[:9])
        failing(errno.ENOSPC)()

    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))
    monkeypatch.delattr(ctypes, "windll", raising=False)
    monkeypatch.setattr(writing, "write_all", write_a_little)
    with pytest.raises(OSError, match="No space"):
        adm.save(LARGE, path)
    assert_holds(path, SMALL)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_mount_without_chmod(path, monkeypatch, mode):
    path.chmod(mode)
    for name in "chmod", "chown", "utime":
        monkeypatch.setattr(os, name, failing(errno.EPERM))
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    adm.save(LARGE, path)
    assert_holds(path, LARGE)
    assert path.stat().st_mode & 0o777 == mode
    path.unlink()
    adm.save(SMALL, path)
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode


def test_on_windows_the_draft_inherits_from_the_folder_and_the_file_keeps_its_list(
    path, monkeypatch
):
    drafts = []

    def replace_file(target, draft, *_):
        drafts.append(Path(draft))
        return Path(draft).replace(target)

    kernel32 = SimpleNamespace(ReplaceFileW=replace_file)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    adm.save(LARGE, path)
    assert_holds(path, LARGE)
    assert [draft.parent for draft in drafts] == [path.resolve().parent]


def test_open_files(path):
    class Trickling(io.BytesIO):
        def write(self, content):
            return super().write(content[:100])

    for file in io.BytesIO(), Trickling(), path.open("w+b"):
        with file:
            file.write(b"mine")
            adm.save(LARGE, file)
            file.seek(4)
            loaded = adm.load(file)
            np.testing.assert_array_equal(loaded.coef_, LARGE.coef_)
            with pytest.raises(ValueError, match=r"Cannot load .*: it is cut short"):
                adm.load(file)
    for call in adm.load, lambda file: adm.save(SMALL, file):
        with pytest.raises(TypeError, match="binary file"):
            call(io.StringIO())


def test_windows_without_performance_counters(monkeypatch):
    def swap_memory():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", swap_memory)
    require_memory(HOST, 2**26 + 1, "a large call", "")
    with pytest.raises(MemoryError):
        require_memory(HOST, 2**60, "a huge call", "")
