"""Fused calls only propose rows: their bounds hold, and the neighbours are those of the keys."""

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import place_of
from agnostic_dm._arrays.linalg import has_fused_norms
from agnostic_dm._data.schema import NOMINAL, Column, Schema
from agnostic_dm._engines.portable.neighbors import exact_keys, lower_bounds
from agnostic_dm._neighbors.search.measures import make_metric
from agnostic_dm._neighbors.search.scaling import choose_scaling

METRICS = [("manhattan", 2), ("minkowski", 1.5), ("minkowski", 7), ("gower", 2)]
EXACT = [("chebyshev", 2), ("hamming", 2)]
SHAPE = 900, 6
TABLES = {
    "normal": lambda random: random.normal(size=SHAPE),
    "ties": lambda random: random.integers(3, size=SHAPE) * 0.1,
    "far from zero": lambda random: 1e15 + random.integers(99, size=SHAPE),
    "all sizes": lambda random: 10.0 ** random.uniform(-300, 300, SHAPE),
    "tight clusters": lambda random: np.arange(900)[:, None] % 2 + random.random(SHAPE) / 1e14,
}


def make_table(kind, name):
    random = np.random.default_rng(0)
    table = TABLES[kind](random)
    if name == "gower":
        table[:, 0] = random.integers(-1, 4, len(table))
        table[random.random(SHAPE) < 0.3] = np.nan
    return table


def keys_and_points(backend, table, name, p):
    columns = (Column("c", NOMINAL, (0, 1, 2, 3)), *(Column(str(i)) for i in range(5)))
    points = backend.asarray(table)
    metric = make_metric(name, p, points, Schema(columns, named=False))
    queries, rows = points[None, :40, :], points[None, 40:, :]
    arguments = queries, rows, choose_scaling(metric, queries, rows).scale
    return metric, arguments, backend.numpy(metric.tile(*arguments))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("name", "p"), METRICS)
def test_bounds_lie_just_below_the_keys(backend, kind, name, p):
    metric, arguments, keys = keys_and_points(backend, make_table(kind, name), name, p)
    if not has_fused_norms(place_of(arguments[0])):
        pytest.skip("the library has no fused call")
    bounds = backend.numpy(lower_bounds(metric, *arguments))
    assert (bounds <= keys).all()
    if kind == "normal":
        assert np.median(bounds / np.where(keys > 0, keys, 1)) > 1 - 1e-9


@pytest.mark.parametrize("size", [1e-42, 1e-20, 1, 3e38])
def test_bounds_from_float32_hold_at_its_ends(backend, size):
    table = (np.random.default_rng(0).uniform(-1, 1, SHAPE) * size).astype(np.float32)
    metric, arguments, keys = keys_and_points(backend, table, "manhattan", 2)
    if not has_fused_norms(place_of(arguments[0])):
        pytest.skip("the library has no fused call")
    assert (backend.numpy(lower_bounds(metric, *arguments)) <= keys).all()


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("name", "p"), EXACT)
def test_counts_and_maxima_are_exact(backend, kind, name, p):
    metric, arguments, keys = keys_and_points(backend, make_table(kind, name), name, p)
    np.testing.assert_array_equal(backend.numpy(exact_keys(metric, *arguments)), keys)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("name", "p"), METRICS + EXACT)
def test_a_shortlist_gives_the_start_of_the_whole_order(backend, kind, name, p):
    table = make_table(kind, name)
    X, Y = backend.asarray(table[:40]), backend.asarray(table[40:])
    with adm.config_context(engine="portable"):
        few, every = (adm.knn(X, Y, k=k, metric=name, p=p) for k in (4, Y.shape[0]))
    np.testing.assert_array_equal(backend.numpy(few[1]), backend.numpy(every[1])[:, :4])
