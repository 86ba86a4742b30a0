"""Writing a model's file in one step, and reading it with suspicion."""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._estimator import Estimator
from .contents import describe, restore

FORMAT, VERSION = "agnostic_dm", 1


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, from any device, as one safetensors file.

    A save that fails leaves an earlier file at `path` as it was.
    """
    description, arrays = describe(model)
    text = json.dumps(description, allow_nan=False)
    metadata = {"format": FORMAT, "version": str(VERSION), "model": text}
    metadata["sha256"] = digest(text, arrays)
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
            draft, plain = Path(folder, "model"), Path(folder, "plain")
            save_file(arrays, draft, metadata)
            plain.touch()  # safetensors would leave the file readable by its owner alone.
            shutil.copymode(target if target.is_file() else plain, draft)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    except SafetensorError as error:
        raise OSError(f"Could not write {os.fspath(path)!r}: {error}") from error


def load(path: str | os.PathLike[str], to: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    to : array, torch.device or str, optional
        Where the model should live, as in its `to` method. The default is NumPy.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a later release.
    """
    Path(path).open("rb").close()  # Python's own errors name the file.
    try:
        model = restore(*_read(path))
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
    return model if to is None else model.to(to)


def _read(path: str | os.PathLike[str]) -> tuple[Any, dict[str, np.ndarray]]:
    with safe_open(os.fspath(path), "numpy") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise ValueError("it holds no agnostic_dm model. Pass a file that adm.save wrote")
        if metadata["version"] != str(VERSION):
            raise ValueError(
                f"it has format version {metadata['version']}, and this release reads version "
                f"{VERSION}. Upgrade agnostic-dm"
            )
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    if metadata["sha256"] != digest(metadata["model"], arrays):
        raise ValueError("its checksum is wrong, so it was altered or damaged. Fetch another copy")
    return json.loads(metadata["model"]), arrays


def digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        checksum.update(array.reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()
