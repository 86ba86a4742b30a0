"""Kernels run on a GPU if the back end has one, and on CPU tensors in Triton's interpreter if not.

Each distinct launch is also compiled ahead of time for two GPUs, which needs none.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def launches(backend):
    """What the module's tests have launched so far, by a description that a compiler can take."""
    if backend.name not in ("torch", "torch-cuda", "cupy"):
        pytest.skip("needs --backend torch, torch-cuda or cupy")
    pytest.importorskip("triton")
    from triton.runtime.jit import mangle_type

    from agnostic_dm._engines.triton import launcher

    seen, start = set(), launcher._start

    def record(kernel, grid, arguments, settings):
        types = [mangle_type(argument) for argument in arguments]
        # Triton compiles an integer argument of 1 as a constant.
        named = zip(kernel.arg_names, arguments, strict=False)
        ones = {name: 1 for name, value in named if type(value) is int and value == 1}
        seen.add(json.dumps([kernel.fn.__module__, kernel.fn.__name__, types, settings | ones]))
        start(kernel, grid, arguments, settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "_start", record)
        yield seen


@pytest.fixture
def compile_launches(launches, tmp_path):
    """A function that gives each kernel launched so far with its PTX for sm_80 and sm_90."""

    def compile_all():
        (tmp_path / "launches.json").write_text(f"[{','.join(sorted(launches))}]")
        environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
        script = Path(__file__).with_name("ahead_of_time.py")
        command = [sys.executable, script, tmp_path / "launches.json", tmp_path / "ptx.json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads((tmp_path / "ptx.json").read_text())

    return compile_all
