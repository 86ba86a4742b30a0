"""Kernels run on a GPU if the back end has one, and otherwise in `tests/simulator`."""

import pytest

from ..backends import ENGINES

# The most shared memory that a program may ask for on an A100 and on an H100.
SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}


@pytest.fixture(autouse=True)
def launches(backend, monkeypatch):
    """The kernel, arguments and settings of each launch that the test has made so far."""
    if "triton" not in ENGINES[backend.name]:
        pytest.skip("needs --backend torch-simulator, torch-cuda or cupy")
    pytest.importorskip("triton")
    from agnostic_dm._engines.triton import launcher

    seen, start = [], launcher._start

    def record(kernel, n_programs, arguments, settings):
        seen.append((kernel, arguments, settings))
        start(kernel, n_programs, arguments, settings)

    monkeypatch.setattr(launcher, "_start", record)
    return seen


@pytest.fixture
def simulator(backend):
    if backend.name != "torch-simulator":
        pytest.skip("needs --backend torch-simulator")
    from ..simulator import launching

    return launching


@pytest.fixture
def compile_launches(launches, simulator):
    """A function that gives each kernel launched so far with its PTX for sm_80 and sm_90."""

    def compile_all():
        ptx = {}
        for architecture, most_shared in SHARED_BYTES.items():
            for launch in launches:
                compiled = simulator.compile_launch(*launch, architecture)
                assert "tt.divisibility" in compiled.asm["ttir"], compiled.name
                assert compiled.asm["cubin"]
                assert compiled.metadata.shared <= most_shared, compiled.name
                ptx.setdefault(compiled.name, set()).add(compiled.asm["ptx"])
        return ptx

    return compile_all
