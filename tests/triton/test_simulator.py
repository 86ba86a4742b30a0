"""The simulator computes what NumPy does, and finds the faults that are planted for it."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import agnostic_dm as adm

from ..simulator.parsing import UnknownInstructionError

RNG = np.random.default_rng


@pytest.fixture
def run(backend, simulator):
    """Launch a kernel of `planted` on copies of NumPy arrays, and return those copies."""

    def launch(name, n_programs, *arguments, **settings):
        kernel = getattr(import_module(".planted", __package__), name)
        given = [backend.asarray(a) if isinstance(a, np.ndarray) else a for a in arguments]
        simulator.start(kernel, n_programs, given, {"enable_fp_fusion": False} | settings)
        return [backend.numpy(a) for a in given if not isinstance(a, int)]

    return launch


def count_values(run, values, fault):
    counts, n = np.zeros(values.max() + 1, np.int32), len(values)
    return run("count_values", -(-n // 128), values, counts, n, FAULT=fault, BLOCK=128)[1]


def test_atomics_of_many_blocks_lose_no_count(run):
    values = RNG(0).integers(3, size=100_001)
    assert_array_equal(count_values(run, values, "none"), np.bincount(values))


@pytest.mark.parametrize("twin", [1, 40, 999], ids=["lanes", "warps", "blocks"])
def test_a_planted_race_fails(run, simulator, twin):
    """Only two rows share a cell, and the same kernel is clean where none do."""
    values = np.arange(1000)
    assert_array_equal(count_values(run, values, "race"), np.ones(1000))
    values[twin] = 0
    with pytest.raises(simulator.KernelFaultError, match=r"race on counts: read at planted.py:13"):
        count_values(run, values, "race")


def test_a_planted_overrun_fails(run, simulator):
    with pytest.raises(simulator.KernelFaultError, match=r"out of bounds at planted.py:11, in ld"):
        count_values(run, np.arange(1000), "overrun")


@pytest.mark.parametrize("place", [-1, 128])
def test_a_write_beside_an_array_fails_and_is_left_undone(backend, simulator, place):
    from .planted import scatter

    memory, places = backend.asarray(np.zeros(130)), np.r_[place, 1:128]
    arguments = memory[1:-1], backend.asarray(places), backend.asarray(np.ones(128))
    with pytest.raises(simulator.KernelFaultError, match=r"out of bounds .* in st.global"):
        simulator.start(scatter, 1, arguments, {"BLOCK": 128, "enable_fp_fusion": False})
    assert memory[0] == memory[-1] == 0


def test_a_barrier_orders_the_threads_of_a_block(run, simulator):
    values, scratch = np.arange(256), np.zeros(256, int)
    assert_array_equal(run("reverse", 1, values, scratch, WAITS=True, BLOCK=256)[0], values[::-1])
    with pytest.raises(simulator.KernelFaultError, match="race on scratch"):
        run("reverse", 1, values, scratch, WAITS=False, BLOCK=256)


def test_writes_to_one_place_race_unless_they_agree(run, simulator):
    out, places, values = np.zeros(1), np.zeros(256, int), np.ones(256)
    assert run("scatter", 2, out, places, values, BLOCK=128)[0] == 1
    values[77] = 2
    with pytest.raises(simulator.KernelFaultError, match=r"race on out: write at .* and write"):
        run("scatter", 2, out, places, values, BLOCK=128)


def test_a_false_promise_of_alignment_fails(run, simulator):
    with pytest.raises(simulator.KernelFaultError, match="misaligned"):
        run("falsely_aligned", 1, np.zeros(513, np.int32), BLOCK=512)


def test_a_deliberate_race_passes_only_by_its_name(backend, simulator, monkeypatch):
    X = backend.asarray(RNG(0).normal(size=(3000, 1)))
    model = adm.DecisionTreeRegressor(max_depth=1, max_bins=4)
    with adm.config_context(engine="triton"):
        model.fit(X, X[:, 0])
        race = simulator.Race("_assign", "low", frozenset({"read", "atomic"}))
        monkeypatch.delitem(simulator.DELIBERATE_RACES, race)
        with pytest.raises(simulator.KernelFaultError, match="race on low") as caught:
            model.fit(X, X[:, 0])
    assert "race on high" not in str(caught.value)


@pytest.mark.parametrize(
    "statement",
    [
        "vote.sync.any.pred %p1, %p2, -1",
        "add.sat.s32 %r1, %r2, %r3",
        "add.s32 %r1, %r2",
        "mov.u32 %r1, %clock",
        "shfl.sync.up.b32 %r1|%p1, %r2, 1, 0, -1",
        "atom.global.add.f32 %r1, [%r2], %r3",
        ".local .align 8 .b8 depot[16]",
    ],
)
def test_an_unknown_statement_is_an_error_even_where_it_never_runs(simulator, statement):
    ptx = ".entry k()\n{\n.reg .b32 %r<4>;\n.reg .pred %p<3>;\nret;\nSTATEMENT;\n$L__func_end0:\n}"
    assert len(simulator.load(ptx.replace("STATEMENT", "add.s32 %r1, %r2, 1"))[1]) == 2
    with pytest.raises(UnknownInstructionError):
        simulator.load(ptx.replace("STATEMENT", statement))


def test_a_kernel_with_an_unknown_instruction_does_not_start(run):
    with pytest.raises(UnknownInstructionError):
        run("sine", 1, np.zeros(128, np.float32), BLOCK=128)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_arithmetic(run, dtype):
    if np.issubdtype(dtype, np.integer):
        top = np.iinfo(dtype).max
        a, b = RNG(0).integers(-top, top, (2, 256), dtype)
        b = (b >> RNG(1).integers(8 * b.itemsize, size=256).astype(dtype)) | 1
        rest = np.fmod(a, b)  # A GPU's division rounds toward zero.
        expected = [(a - rest) // b, rest, a >> (b & 7), a << (b & 7), a / 3]
    else:
        a, b = (100 * RNG(0).normal(size=(2, 256))).astype(dtype)
        b[:4] = np.nan, np.inf, -np.inf, a[3]
        expected = [np.floor(a), -a, a.astype(np.int32), np.float32(a), np.where(a != b, a, 0)]
    expected += [a + b, a - b, a * b, np.fmin(a, b), np.fmax(a, b), abs(a), a < b]
    found = run("arithmetic", 1, a, b, np.zeros((12, 256), dtype), BLOCK=256)[2]
    assert_array_equal(found, [row.astype(dtype) for row in expected])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(64, 4), (4, 256)])
def test_scans_and_reductions(run, shape, dtype):
    tile = RNG(0).integers(-(2**20), 2**20, shape, dtype) << (4 if dtype == np.int32 else 30)
    out = np.zeros((5, *shape), dtype)
    found = run("across_lanes", 1, tile, out, ROWS=shape[0], COLUMNS=shape[1])[1]
    sums = tile.cumsum(0, dtype), tile.cumsum(1, dtype), tile.sum(0, dtype, keepdims=True)
    extremes = tile.min(1, keepdims=True), tile.max(1, keepdims=True)
    assert_array_equal(found, np.broadcast_arrays(*sums, *extremes))


@pytest.mark.parametrize("size", [16, 64])
def test_tensor_cores(run, size):
    left, right = RNG(0).integers(-99, 99, (2, size, size))
    out = np.zeros((size, size), np.float32)
    found = run("product", 1, np.float16(left), np.float16(right), out, SIZE=size)[2]
    assert_array_equal(found, left @ right)
