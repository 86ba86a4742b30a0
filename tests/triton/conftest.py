"""Kernels run on a GPU if the back end has one, and on CPU tensors in Triton's interpreter if not.

Each distinct launch is also compiled ahead of time for two GPUs, which needs none.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest


def types_of(value, path, constants):
    """Triton's names for the types in nested tuples. `constants` gains its values, by path."""
    from triton.language import constexpr
    from triton.runtime.jit import mangle_type

    if isinstance(value, tuple):
        types = [types_of(part, (*path, i), constants) for i, part in enumerate(value)]
        return value._make(types) if hasattr(value, "_make") else tuple(types)
    # Triton compiles an integer argument of 1 as a constant.
    if isinstance(value, constexpr) or (type(value) is int and value == 1):
        constants[path] = getattr(value, "value", value)
        return "constexpr"
    return mangle_type(value)


@pytest.fixture(scope="module", autouse=True)
def launches(backend):
    """What the module's tests have launched so far, by a description that a compiler can take."""
    if backend.name not in ("torch", "torch-cuda", "cupy"):
        pytest.skip("needs --backend torch, torch-cuda or cupy")
    pytest.importorskip("triton")
    from agnostic_dm._engines.triton import launcher

    seen, start = set(), launcher._start

    def record(kernel, n_programs, arguments, settings):
        constants = {}
        types = types_of(arguments, (), constants)
        name = kernel.fn.__module__, kernel.fn.__name__
        seen.add((*name, types, tuple(constants.items()), tuple(settings.items())))
        start(kernel, n_programs, arguments, settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "_start", record)
        yield seen


@pytest.fixture
def compile_launches(launches, tmp_path):
    """A function that gives each kernel launched so far with its PTX for sm_80 and sm_90."""

    def compile_all():
        (tmp_path / "launches.pickle").write_bytes(pickle.dumps(launches))
        environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
        script = Path(__file__).with_name("ahead_of_time.py")
        command = [sys.executable, script, tmp_path / "launches.pickle", tmp_path / "ptx.json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads((tmp_path / "ptx.json").read_text())

    return compile_all
