"""Writing a model's file in one step, and reading it with suspicion."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save, save_file

from . import version_1
from .codec import decode, encode
from .records import VERSION, Record

FORMAT = "agnostic_dm"


class Contents(NamedTuple):
    estimator: str  # its public name
    parameters: dict[str, Any]
    record: Record


def write_file(contents: Contents, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = {
        "class": contents.estimator,
        "parameters": encode(contents.parameters, "parameters", arrays)["fields"],
        "record": encode(contents.record, "", arrays)["fields"],
    }
    text = json.dumps(description, allow_nan=False)
    metadata = {"format": FORMAT, "version": str(VERSION), "model": text}
    metadata["sha256"] = digest(text, arrays)
    try:
        if _is_special(Path(path)):  # A pipe or a device must stay what it is.
            Path(path).write_bytes(save(arrays, metadata))
        else:
            _replace_file(Path(path).resolve(), arrays, metadata)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    except SafetensorError as error:
        raise OSError(f"Could not write {os.fspath(path)!r}: {error}") from error


def _is_special(path: Path) -> bool:
    """Whether something other than a file is there, at the end of any links."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _replace_file(target: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
        draft, plain = Path(folder, "model"), Path(folder, "plain")
        save_file(arrays, draft, metadata)
        plain.touch()  # safetensors would leave the file readable by its owner alone.
        _copy_permissions(target if target.is_file() else plain, draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def _copy_permissions(source: Path, draft: Path) -> None:
    if hasattr(os, "chown"):
        status = source.stat()
        # One at a time: a user may choose among their groups, but only root changes the owner.
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, owner, group)
    shutil.copymode(source, draft)


@contextmanager
def reading_file(path: str | os.PathLike[str]) -> Iterator[Contents]:
    """Any fault that the block finds in the contents is reported with the file's name."""
    Path(path).open("rb").close()  # Python's own errors name the file.
    try:
        yield _read(path)
    except (
        SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        if isinstance(error, SafetensorError):
            cause = f"it is cut short, damaged or not a safetensors file ({error})"
        raise ValueError(f"Cannot load {os.fspath(path)!r}: {cause}.") from error


def _read(path: str | os.PathLike[str]) -> Contents:
    with safe_open(os.fspath(path), "numpy") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise ValueError("it holds no agnostic_dm model. Pass a file that adm.save wrote")
        if metadata["version"] not in map(str, range(1, VERSION + 1)):
            raise ValueError(
                f"it has format version {metadata['version']}, and this release reads "
                f"versions 1 to {VERSION}. Upgrade agnostic-dm"
            )
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    if metadata["sha256"] != digest(metadata["model"], arrays):
        raise ValueError("its checksum is wrong, so it was altered or damaged. Fetch another copy")
    description = json.loads(metadata["model"])
    if metadata["version"] == "1":
        return Contents(*version_1.upgrade_file(description, arrays))
    parts = (decode({"fields": description[part]}, arrays) for part in ("parameters", "record"))
    return Contents(description["class"], *parts)


def digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        checksum.update(array.reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()
