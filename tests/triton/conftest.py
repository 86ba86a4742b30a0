"""Kernels run on a GPU if the back end has one, and on CPU tensors in Triton's interpreter if not.

Each distinct launch is also compiled ahead of time for two GPUs, which needs none.
"""

import json
import os
import pickle
import subprocess
import sys

import pytest


@pytest.fixture(scope="module", autouse=True)
def launches(backend):
    """What the module's tests have launched so far, by a description that a compiler can take."""
    if backend.name not in ("torch", "torch-cuda", "cupy"):
        pytest.skip("needs --backend torch, torch-cuda or cupy")
    pytest.importorskip("triton")
    from agnostic_dm._engines.triton import launcher

    from .ahead_of_time import representative

    seen, start = set(), launcher._start

    def record(kernel, n_programs, arguments, settings):
        name = kernel.fn.__module__, kernel.fn.__name__
        seen.add((*name, representative(arguments), tuple(settings.items())))
        start(kernel, n_programs, arguments, settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "_start", record)
        yield seen


@pytest.fixture
def compile_launches(launches, tmp_path, pytestconfig):
    """A function that gives each kernel launched so far with its PTX for sm_80 and sm_90."""

    def compile_all():
        (tmp_path / "launches.pickle").write_bytes(pickle.dumps(launches))
        environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
        files = tmp_path / "launches.pickle", tmp_path / "ptx.json"
        command = [sys.executable, "-m", "tests.triton.ahead_of_time", *files]
        done = subprocess.run(
            command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads((tmp_path / "ptx.json").read_text())

    return compile_all
