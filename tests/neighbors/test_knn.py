import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import agnostic_dm as adm
from agnostic_dm._engines.contract.neighbor_metrics import scaled
from agnostic_dm._engines.contract.neighbor_primitives import Goal, Rows, Sweep
from agnostic_dm._engines.contract.neighbor_products import Euclidean
from agnostic_dm._neighbors.search.blocks import engine_for
from agnostic_dm._neighbors.search.scaling import choose_scaling

from .oracle import assert_exact, brute_force, folded_keys, one_decimal, search

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matches_scipy(backend, dtype):
    rng = np.random.default_rng(0)
    X, Y = (rng.normal(1000, 1, (n, 19)).astype(dtype) for n in (300, 1500))
    distances, indices = search(backend, X, Y, 7)
    assert distances.dtype == dtype
    assert_array_equal(indices, np.argsort(cdist(X, Y))[:, :7])
    assert_allclose(distances, np.sort(cdist(X, Y))[:, :7], rtol=4 * np.finfo(dtype).eps)


@given(
    seed=st.integers(0, 2**16),
    shape=st.tuples(st.integers(1, 30), st.integers(2, 200), st.integers(1, 20)),
    share=st.floats(0, 1),
    offset=st.sampled_from([0, 1e3, -1e7]),
    dtype=st.sampled_from([np.float32, np.float64]),
    against_self=st.booleans(),
)
def test_any_shape_matches_brute_force(backend, seed, shape, share, offset, dtype, against_self):
    n, m, d = shape
    points = (one_decimal(seed, n + m, d) + offset).astype(dtype)
    X, Y = (points[:m], None) if against_self else (points[:n], points[n:])
    assert_exact(backend, X, Y, max(1, int(share**3 * (m - against_self))))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(("n", "m", "limit"), [(5, 40, 1), (40, 900, 2**19), (600, 1200, None)])
def test_settings_change_nothing(backend, n_threads, n, m, limit):
    with adm.config_context(n_threads=n_threads, memory_limit=limit):
        assert_exact(backend, one_decimal(1, n, 11), one_decimal(2, m, 11), 6)


def test_few_queries_share_out_the_rows(backend):
    with adm.config_context(n_threads=3):
        assert_exact(backend, one_decimal(1, 5, 5), one_decimal(2, 80_000, 5), 25)


@pytest.mark.parametrize("d", [1, 2, 7, 16, 37])
def test_keys_have_the_same_bits_everywhere(backend, internal, d):
    X, Y = one_decimal(3, 20, d), one_decimal(4, 50, d)
    queries, rows = backend.asarray(X[None]), backend.asarray(Y[None])
    engine = engine_for(queries, rows)
    queries, rows = engine.enter((queries, rows))
    frame = choose_scaling(Euclidean(), queries, rows)
    goal = Goal(Euclidean(), 50, 50, engine.place.xp.float32)
    found, _ = engine.neighbors.nearest(
        Sweep(queries, Rows(rows), [slice(0, 50)], frame, goal, 2**20)
    )
    keys, scale = map(backend.numpy, engine.leave((found.keys, frame.scale)))
    assert_array_equal((keys / scale / scale)[0], np.sort(folded_keys(X, Y)))
    first = Euclidean().keys(scaled(queries[:, :1, :], frame.scale), scaled(rows, frame.scale))
    assert_array_equal(np.sort(backend.numpy(engine.leave(first))), keys[:, 0])


def test_two_tight_clusters_far_apart(backend):
    points = np.random.default_rng(0).normal(0, 0.01, (700, 8))
    points[::2] += 1e4
    assert_exact(backend, points.astype(np.float32), None, 5)


def test_ties_go_to_the_lower_index_and_lists_nest(backend):
    Y = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    for k in range(1, 5):
        distances, indices = search(backend, np.zeros((1, 2)), Y, k)
        assert indices.tolist() == [list(range(k))]
        assert distances.tolist() == [[1] * k]


def test_a_twin_is_found_but_never_the_row_itself(backend):
    distances, indices = search(backend, np.array([[1.0], [1], [1], [4]]), None, 1)
    assert indices[:, 0].tolist() == [1, 0, 0, 0]
    assert distances[:, 0].tolist() == [0, 0, 0, 3]


def test_five_thousand_neighbours(backend):
    assert_exact(backend, one_decimal(0, 4, 6), one_decimal(1, 9000, 6), 5000)


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_masses_of_duplicates(backend, n_distinct):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_distinct, 4))[rng.integers(n_distinct, size=1500)]
    points[7::100] += 1
    assert_exact(backend, points, None, 20)


def test_sorted_rows(backend):
    assert_exact(backend, np.array([[-1.0], [7.3], [20]]), np.arange(20_000)[:, None] / 1000, 4)


@pytest.mark.parametrize("exponent", [-1060, -660, 660, 1020])
def test_extreme_scales(backend, exponent):
    points = np.random.default_rng(0).integers(-7, 8, (150, 5)) / 4
    distances, indices = search(backend, np.ldexp(points, exponent), None, 4)
    expected_distances, expected_indices = brute_force(points, None, 4)
    assert_array_equal(indices, expected_indices)
    assert_allclose(distances, np.ldexp(expected_distances, exponent), rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 3e38), (np.float64, 1e200)])
def test_far_outliers_cost_the_others_nothing(backend, dtype, far):
    points = np.random.default_rng(0).normal(size=(300, 3)).astype(dtype)
    outliers = np.array([[far, 0, 0], [-far, far, 0], [far, 1, 0]], dtype)
    distances, indices = search(backend, np.concatenate([outliers, points]), None, 3)
    assert_array_equal(indices[3:] - 3, brute_force(points, None, 3)[1])
    assert (indices[0, 0], distances[0, 0]) == (2, 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64, np.bool_])
def test_integers_do_not_wrap_around(backend, dtype):
    images = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 256, (90, 100))
    assert_exact(backend, images.astype(dtype), None, 3)
    assert search(backend, images.astype(dtype), None, 1)[0].dtype == np.float64


def test_float16_does_not_overflow(backend):
    if not hasattr(backend.xp, "float16"):
        pytest.skip("the library has no float16")
    points = np.random.default_rng(0).uniform(-6e4, 6e4, (80, 16)).astype(np.float16)
    assert_exact(backend, points, None, 3)
    assert search(backend, points, None, 1)[0].dtype == np.float32


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_float16_must_be_finite(backend, value, name):
    if not hasattr(backend.xp, "float16"):
        pytest.skip("the library has no float16")
    with pytest.raises(ValueError, match=f"contains {name}"):
        search(backend, np.float16([[0, 1], [2, value], [3, 4]]), None, 1)


@pytest.mark.parametrize("limit", [2**15, None])
@pytest.mark.parametrize(
    ("x_batch", "y_batch"),
    [((2, 3), (2, 3)), ((2, 1), (3,)), ((4,), ()), ((), (3,)), ((2,), (1, 1))],
)
def test_batches_broadcast(backend, x_batch, y_batch, limit):
    X, Y = one_decimal(0, *x_batch, 6, 2), one_decimal(1, *y_batch, 120, 2) // 0.3
    with adm.config_context(memory_limit=limit):
        indices = search(backend, X, Y, 3)[1]
    batch = np.broadcast_shapes(x_batch, y_batch)
    assert indices.shape == (*batch, 6, 3)
    X, Y = np.broadcast_to(X, (*batch, 6, 2)), np.broadcast_to(Y, (*batch, 120, 2))
    for member in np.ndindex(batch):
        assert_array_equal(indices[member], brute_force(X[member], Y[member], 3)[1])


def test_no_member_affects_another(backend):
    points = one_decimal(0, 30, 4)
    indices = search(backend, np.stack([np.ldexp(points, e) for e in (-900, 0, 900)]), None, 4)[1]
    assert_array_equal(indices, np.stack([brute_force(points, None, 4)[1]] * 3))


def test_an_empty_batch(backend):
    assert search(backend, np.zeros((0, 4, 2)), None, 2)[1].shape == (0, 4, 2)
    assert search(backend, np.zeros((0, 4, 2)), np.zeros((3, 2)), 2)[1].shape == (0, 4, 2)


def test_more_than_2_to_the_31_pairs(backend, engine):
    if engine != "numba":
        pytest.skip("takes the portable engine most of a minute; it shares the index arithmetic")
    points = np.random.default_rng(0).normal(size=(47_000, 2)).astype(np.float32)
    indices = search(backend, points, None, 2)[1]
    assert_array_equal(indices[-20:], brute_force(points[-20:], points, 3)[1][:, 1:])


def test_scratch_stays_under_the_memory_limit():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 32)), rng.normal(size=(10_000, 32))
    adm.knn(X[:2], Y[:9], k=2)  # loads the kernels
    with adm.config_context(memory_limit=2**21):
        tracemalloc.start()
        adm.knn(X, Y, k=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2**21


@pytest.mark.parametrize(
    ("X", "Y", "k", "message"),
    [
        (np.ones((2, 1)), np.ones((3, 1)), 4, "k = 4 .* 3"),
        (np.ones((3, 1)), None, 3, "k = 3 .* 3, and a row is not its own"),
        (np.ones((3, 1)), None, 0, "k must be an integer"),
        (np.ones((3, 1)), None, 1.0, "k must be an integer"),
        (np.ones(3), None, 1, "X must be 2-D"),
        (np.ones((2, 1)), np.ones((0, 1)), 1, "Y has no rows"),
        (np.ones((2, 1)), np.ones((2, 2)), 1, "same number of features"),
        (np.ones((2, 2, 1)), np.ones((3, 2, 1)), 1, "batch axes"),
        (np.full((2, 1), np.nan), None, 1, "X contains NaN"),
        (np.ones((2, 1)), np.full((2, 1), np.inf), 1, "Y contains infinity"),
    ],
)
def test_bad_input_is_named(backend, X, Y, k, message):
    with pytest.raises(ValueError, match=message):
        search(backend, X, Y, k)


def test_a_sparse_table_beside_a_batch_is_refused():
    with pytest.raises(ValueError, match="Beside a sparse table"):
        adm.knn(csr_array(np.eye(3)), np.ones((2, 3, 3)), k=1)
