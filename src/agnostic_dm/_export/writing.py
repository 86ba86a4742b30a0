"""Putting bytes in a file so that a failure leaves the earlier contents as they were."""

import ctypes
import errno
import os
import secrets
import shutil
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

# A folder or mount that forbids a step says one of these. A full or failing disk says another.
_FORBIDDEN = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV}
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


def write_all(file: IO[bytes], content: bytes | memoryview) -> None:
    """An unbuffered file may take a part at a time. A writer that gives no count takes all."""
    while count := file.write(content):
        if not (content := memoryview(content)[count:]):
            break


def write_path(path: Path, content: bytes) -> None:
    """Rename a finished draft over the file. Write in place only where that is impossible."""
    try:
        status = path.stat()
    except FileNotFoundError:
        status = None
    if status and not stat.S_ISREG(status.st_mode):  # A pipe or a device must stay what it is.
        path.write_bytes(content)
        return
    target = path.resolve()
    if status:
        os.close(os.open(target, os.O_WRONLY))  # A rename would get past a write protection.
    try:
        _replace(target, status, content)
    except OSError as error:
        if error.errno not in _FORBIDDEN | _UNSUPPORTED:
            raise
        _overwrite(target, status.st_size if status else None, content)


def _replace(target: Path, status: os.stat_result | None, content: bytes) -> None:
    # A draft made beside the target gets the folder's usual permissions, on Windows too.
    draft = target.with_name(f".saving-{secrets.token_hex(8)}")
    mode = stat.S_IMODE(status.st_mode) if status else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            if status:
                _copy_permissions(target, status, draft)
            file.write(content)
            _sync(file)
        if not (status and _replace_on_windows(target, draft)):
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_permissions(target: Path, status: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        # One at a time: a user may choose among their groups, but only root changes the owner.
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):  # This brings Linux's access control lists along.
        shutil.copystat(target, draft)
    if draft.stat().st_mode != status.st_mode:  # A mount without chmod has one mode for all files.
        shutil.copymode(target, draft)


def _replace_on_windows(target: Path, draft: Path) -> bool:
    """Unlike a rename, ReplaceFile keeps the target's access control list."""
    windows = getattr(ctypes, "windll", None)
    return bool(windows and windows.kernel32.ReplaceFileW(str(target), str(draft), None, 0, 0, 0))


def _overwrite(target: Path, old_size: int | None, content: bytes) -> None:
    """The file grows first, so that a full disk is met while the old contents are whole."""
    kept = old_size or 0
    with target.open("xb" if old_size is None else "r+b", buffering=0) as file:
        try:
            file.seek(kept)
            write_all(file, memoryview(content)[kept:])
        except OSError:
            file.truncate(kept)
            raise
        if kept:
            file.seek(0)
            write_all(file, memoryview(content)[:kept])
            file.truncate(len(content))
        _sync(file)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
