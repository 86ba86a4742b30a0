"""A model's contents as a safetensors file, which is read with suspicion."""

import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from .._arrays import HOST, require_memory
from . import version_1
from .codec import decode, encode
from .records import VERSION, Record
from .writing import write_all, write_path

FORMAT = "agnostic_dm"
File: TypeAlias = str | os.PathLike[str] | IO[bytes]


class Contents(NamedTuple):
    estimator: str  # its public name
    parameters: dict[str, Any]
    record: Record


class Packed(NamedTuple):
    """The two parts of a safetensors file."""

    arrays: dict[str, np.ndarray]
    metadata: dict[str, str]


def pack(contents: Contents) -> Packed:
    """The result shares the record's arrays, where they are on the host."""
    arrays: dict[str, np.ndarray] = {}
    description = {
        "class": contents.estimator,
        "parameters": encode(contents.parameters, "parameters", arrays)["fields"],
        "record": encode(contents.record, "", arrays)["fields"],
    }
    text = json.dumps(description, allow_nan=False)
    metadata = {"format": FORMAT, "version": str(VERSION), "model": text}
    return Packed(arrays, metadata | {"sha256": digest(text, arrays)})


def unpack(packed: Packed) -> Contents:
    arrays, metadata = packed
    description = json.loads(metadata["model"])
    if metadata["version"] == "1":
        return Contents(*version_1.upgrade_file(description, arrays))
    parts = (decode({"fields": description[part]}, arrays) for part in ("parameters", "record"))
    return Contents(description["class"], *parts)


def write_file(packed: Packed, file: File) -> None:
    """Nothing is written until all the bytes are ready."""
    name = file_name(file, "wb")
    n_bytes = sum(array.nbytes for array in packed.arrays.values())
    require_memory(HOST, n_bytes, "the file's contents", "Free some, or pickle the model")
    with faults_as(f"Cannot save {name}"):
        content = save(*packed)
    if not isinstance(file, str | os.PathLike):
        write_all(file, content)
        return
    try:
        write_path(Path(file), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(file)) from error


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
def faults_as(opening: str, way_out: str = "") -> Iterator[None]:
    """Whatever fault the block finds in a file's contents becomes one ValueError."""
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
        raise ValueError(f"{opening}: {cause.removesuffix('.')}.{way_out}") from error


def read_file(file: File) -> Packed:
    """An open file is read from its position to its end."""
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


def _from_disk(path: Path) -> Packed:
    path.open("rb").close()  # Python's own errors name the file.
    with safe_open(path, "numpy") as file:
        metadata = _checked(file.metadata())
        return Packed({name: file.get_tensor(name) for name in file.offset_keys()}, metadata)


def _from_bytes(content: bytes) -> Packed:
    arrays = load(content)  # It checks the header, but does not return the metadata.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return Packed(arrays, _checked(header.get("__metadata__")))


def _checked(metadata: dict[str, str] | None) -> dict[str, str]:
    if not metadata or metadata.get("format") != FORMAT:
        raise ValueError("it holds no agnostic_dm model. Pass a file that adm.save wrote")
    if metadata["version"] not in map(str, range(1, VERSION + 1)):
        raise ValueError(
            f"it has format version {metadata['version']}, and this release reads "
            f"versions 1 to {VERSION}. Upgrade agnostic-dm"
        )
    return metadata


def digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        checksum.update(array.reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()
