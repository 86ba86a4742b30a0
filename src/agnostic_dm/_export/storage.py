"""Writing and reading a model's safetensors file.

`pack` turns `Contents` into arrays and metadata, and `write_file` stores them so that a failure
leaves any earlier file as it was. `read_file` and `unpack` go the other way, and trust nothing in
the file.
"""

import ctypes
import errno
import hashlib
import io
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from .._arrays import HOST, require_memory
from .codec import decode, encode
from .records import VERSION, Record

# The errors of a folder or mount that does not allow a step. A full or failing disk gives others.
_FORBIDDEN = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV}
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}

_FORMAT = "agnostic_dm"
File: TypeAlias = str | os.PathLike[str] | IO[bytes]


class Contents(NamedTuple):
    estimator: str  # the class's public name
    parameters: dict[str, Any]
    record: Record


class Packed(NamedTuple):
    """The two parts of a safetensors file."""

    arrays: dict[str, np.ndarray]
    metadata: dict[str, str]


def pack(contents: Contents) -> Packed:
    """Encode the contents. The result shares those of the record's arrays that are on the host."""
    arrays: dict[str, np.ndarray] = {}
    description = {
        "class": contents.estimator,
        "parameters": encode(contents.parameters, "parameters", arrays)["fields"],
        "record": encode(contents.record, "", arrays)["fields"],
    }
    text = json.dumps(description, allow_nan=False)
    metadata = {"format": _FORMAT, "version": str(VERSION), "model": text}
    return Packed(arrays, metadata | {"sha256": digest(text, arrays)})


def unpack(packed: Packed) -> Contents:
    arrays, metadata = packed
    description = json.loads(metadata["model"])
    parts = (decode({"fields": description[part]}, arrays) for part in ("parameters", "record"))
    return Contents(description["class"], *parts)


def write_file(packed: Packed, file: File) -> None:
    """Write to a path or an open file. Nothing is written until all the bytes are ready."""
    name = file_name(file, "wb")
    n_bytes = sum(array.nbytes for array in packed.arrays.values())
    require_memory(HOST, n_bytes, "the file's contents", "Free some, or pickle the model")
    with faults_as(f"Cannot save {name}"):
        content = save(*packed)
    if not isinstance(file, str | os.PathLike):
        write_all(file, content)
        return
    try:
        _write_path(Path(file), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(file)) from error


def read_file(file: File) -> Packed:
    """Read a path, or an open file from its position to its end, and verify the checksum."""
    try:
        if not isinstance(file, str | os.PathLike):
            packed = _from_bytes(file.read())
        elif Path(file).is_file():
            packed = _from_disk(Path(file))
        else:  # It is a pipe, or else Python's error says what is wrong with it.
            packed = _from_bytes(Path(file).read_bytes())
    except SafetensorError as error:
        raise ValueError(f"it is cut short, damaged or not a safetensors file ({error})") from error
    arrays, metadata = packed
    if metadata["sha256"] != digest(metadata["model"], arrays):
        raise ValueError("its checksum is wrong, so it was altered or damaged. Fetch another copy")
    return packed


def file_name(file: File, mode: str) -> str:
    """Check that `file` is a path or suits the `mode`, and return what errors call it."""
    if isinstance(file, str | os.PathLike):
        return repr(os.fspath(file))
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read" if mode == "rb" else "write"):
        raise TypeError(
            f"path must be a path, or a binary file such as open(name, {mode!r}) or io.BytesIO "
            f"gives; got a {type(file).__name__}."
        )
    name = getattr(file, "name", None)
    return repr(name) if isinstance(name, str) else "the open file"


@contextmanager
def faults_as(opening: str, advice: str = "") -> Iterator[None]:
    """Turn any error that bad contents cause in the block into a ValueError with this `opening`."""
    try:
        yield
    except (
        SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{opening}: {cause.removesuffix('.')}.{advice}") from error


def digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of the JSON text and of each array's name, dtype, shape and bytes."""
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        checksum.update(array.reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def _from_disk(path: Path) -> Packed:
    path.open("rb").close()  # Python's own errors name the file.
    with safe_open(path, "numpy") as file:
        metadata = _checked_metadata(file.metadata())
        return Packed({name: file.get_tensor(name) for name in file.offset_keys()}, metadata)


def _from_bytes(content: bytes) -> Packed:
    arrays = load(content)  # It checks the header, but does not return the metadata.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return Packed(arrays, _checked_metadata(header.get("__metadata__")))


def _checked_metadata(metadata: dict[str, str] | None) -> dict[str, str]:
    if not metadata or metadata.get("format") != _FORMAT:
        raise ValueError("it holds no agnostic_dm model. Pass a file that adm.save wrote")
    if metadata["version"] not in map(str, range(1, VERSION + 1)):
        raise ValueError(
            f"it has format version {metadata['version']}, and this release reads "
            f"versions 1 to {VERSION}. Upgrade agnostic-dm"
        )
    return metadata


def _write_path(path: Path, content: bytes) -> None:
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
    """Try Windows' ReplaceFile, which unlike a rename keeps the target's access control list."""
    windows = getattr(ctypes, "windll", None)
    return bool(windows and windows.kernel32.ReplaceFileW(str(target), str(draft), None, 0, 0, 0))


def _overwrite(target: Path, old_size: int | None, content: bytes) -> None:
    """Write in place. The tail goes first, so a full disk is met while the old bytes are intact."""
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


def write_all(file: IO[bytes], content: bytes | memoryview) -> None:
    """Write every byte. An unbuffered file may take only a part; a result of None means all."""
    while count := file.write(content):
        if not (content := memoryview(content)[count:]):
            break


def _sync(file: IO[bytes]) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
