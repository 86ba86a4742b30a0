"""Products of bytes only rule rows out. The tests force them on, whatever the CPU."""

import numpy as np
import pytest
from numba import njit

import agnostic_dm as adm
from agnostic_dm._engines.numba.neighbors import byte_tiles, screening

from .oracle import brute_force

pytestmark = pytest.mark.long

SHAPE = 3070, 37  # Neither fills its last panel or word.
TABLES = {
    "normal": lambda random: random.normal(size=SHAPE),
    "ties": lambda random: random.integers(2, size=SHAPE),
    "far from zero": lambda random: 1e6 + random.integers(99, size=SHAPE),
    "one wide column": lambda random: random.normal(size=SHAPE) * ([1e4] + [1] * 36),
    "rows of all sizes": lambda random: random.normal(size=SHAPE) * sizes(random),
    "zeros": lambda random: random.normal(size=SHAPE) * random.integers(2, size=(SHAPE[0], 1)),
    "tight clusters": lambda random: random.random(SHAPE) / 1e5 + np.arange(SHAPE[0])[:, None] % 2,
}


@pytest.fixture(scope="module", params=byte_tiles.tiles_of_this_cpu(), ids=lambda t: t.feature)
def tile(request):
    """Each tile that this CPU can run, with its screen."""
    screen = screening.screen_with(request.param)
    return request.param, njit(lambda a, b, c, d, e: screen(a, b, c, d, e))


def sizes(random):
    return 10.0 ** random.uniform(-30, 30, (SHAPE[0], 1))


def search(monkeypatch, table, metric, *, screens):
    monkeypatch.setattr(screening, "pays", lambda factors: screens and factors.dtype == np.float32)
    with adm.config_context(engine="numba"):
        return adm.knn(table[:70], table[70:], k=5, metric=metric)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_the_screen_changes_no_result(monkeypatch, kind, metric):
    table = TABLES[kind](np.random.default_rng(0)).astype(np.float32)
    with_screen = search(monkeypatch, table, metric, screens=True)
    np.testing.assert_array_equal(with_screen, search(monkeypatch, table, metric, screens=False))
    if metric == "euclidean":
        np.testing.assert_array_equal(with_screen[1], brute_force(table[:70], table[70:], 5)[1])


@pytest.mark.parametrize("kind", TABLES)
def test_a_pair_within_reach_always_passes(tile, kind):
    tile, screen_tile = tile
    table = np.clip(TABLES[kind](np.random.default_rng(1)), -1e12, 1e12).astype(np.float32)
    queries, rows = table[None, :64], table[None, 64:576].copy()
    products = queries[0, :, :-1].astype(float) @ rows[0, :, :-1].T.astype(float)
    rows[..., -1] = 0
    reach = np.quantile(products, 0.02, axis=1)
    query_words, of_queries = screening.query_bytes(queries, tile)
    of_queries[0, :, screening.LAST] = reach
    passed = np.zeros((8, 64), np.int64)
    row_side = (part[0] for part in screening.row_bytes(rows, tile))
    screen_tile(query_words[0], of_queries[0], *row_side, passed)
    passes = np.unpackbits(passed.T.copy().view(np.uint8), axis=1, bitorder="little")
    rounding = 1e-6 * np.abs(products).max(axis=1, keepdims=True)
    assert passes[products <= reach[:, None] - rounding].all()
    if kind == "normal":
        assert passes.mean() < 0.05


def test_lanes_past_the_last_row_never_pass(tile):
    """They would count against the screen, which would then be left off for the later rows."""
    tile, screen_tile = tile
    table = np.random.default_rng(2).normal(size=(1, 74, 37)).astype(np.float32)
    query_words, of_queries = screening.query_bytes(table[:, :4], tile)
    of_queries[..., screening.LAST] = np.inf
    row_side = (part[0] for part in screening.row_bytes(table[:, 4:], tile))
    passed = np.zeros((2, 4), np.int64)
    assert screen_tile(query_words[0, :4], of_queries[0, :4], *row_side, passed) == 4 * 70


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_products_do_not_saturate(tile, sign):
    tile, screen_tile = tile
    table = np.ones((1, 64, 1025), np.float32)
    query_words, of_queries = screening.query_bytes(table, tile)
    of_queries[0, :4, screening.LAST] = sign * 1025 + np.array([-2, -2, 2, 2])
    passed = np.zeros((1, 4), np.int64)
    row_side = (part[0] for part in screening.row_bytes(sign * table, tile))
    screen_tile(query_words[0, :4], of_queries[0, :4], *row_side, passed)
    assert passed.tolist() == [[0, 0, -1, -1]]
