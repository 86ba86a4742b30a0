import numpy as np
import pytest

from agnostic_dm._arrays import place_of, to_numpy
from agnostic_dm._engines import choose_engine
from agnostic_dm._trees.binning.features import bin_features

pytestmark = pytest.mark.usefixtures("internal")


def binned(backend, X, max_bins):
    X = backend.asarray(X)
    engine = choose_engine("trees", place_of(X), small=True)
    bins = bin_features(engine, engine.enter(X), max_bins, (0,) * X.shape[1])
    cells = engine.place.arange(X.shape[1])[:, None], engine.place.arange(bins.table.width)
    cells = engine.place.xp.broadcast_arrays(*cells)
    return map(to_numpy, (bins.table.codes, bins.low.at(*cells), bins.high.at(*cells)))


@pytest.mark.parametrize("max_bins", [2, 16, 255, 300])
def test_every_bin_is_used_and_knows_its_range(backend, engine, max_bins):
    rng = np.random.default_rng(0)
    n = 12_000
    mostly_zero = np.where(rng.random(n) < 0.95, 0, rng.lognormal(size=n))
    X = np.c_[rng.normal(size=n), mostly_zero, np.arange(n), rng.uniform(-1, 1, n) * 1.7e308]
    X[::50, 0] = np.nan
    codes, low, high = binned(backend, X, max_bins)
    assert codes.dtype == (np.uint8 if max_bins < 256 else np.int16)
    np.testing.assert_array_equal(codes == 0, np.isnan(X))
    for j in range(X.shape[1]):
        members = [X[codes[:, j] == code, j] for code in range(1, max_bins + 1)]
        np.testing.assert_array_equal(low[j, 1:], [values.min() for values in members])
        np.testing.assert_array_equal(high[j, 1:], [values.max() for values in members])
        assert (high[j, 1:-1] < low[j, 2:]).all()


def test_a_rare_value_keeps_its_own_bin(backend, engine):
    X = np.zeros((30_000, 1))
    X[[5, 17_001, 29_999], 0] = [1, 2, 3]
    codes, _, _ = binned(backend, X, 4)
    np.testing.assert_array_equal(codes, X + 1)


def test_the_tail_has_finer_bins_than_quantiles_give(backend, engine):
    X = np.random.default_rng(0).lognormal(size=(25_500, 1))
    codes, _, _ = binned(backend, X, 255)
    assert len(np.unique(codes[np.quantile(X, 0.99) < X])) > 15
    assert np.bincount(codes[:, 0]).max() < 600


def test_a_column_without_values(backend, engine):
    codes, _, _ = binned(backend, [[np.nan, 2], [np.nan, 1]], None)
    np.testing.assert_array_equal(codes, [[0, 2], [0, 1]])


@pytest.mark.parametrize("n_rows", [1, 300, 32_766, 32_767])
def test_exact_codes_are_ranks_among_the_distinct_values(backend, n_rows):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=n_rows), rng.integers(-2, 3, n_rows) * 0.5, np.zeros(n_rows)]
    X[1::7, 1] = np.nan
    X[::2, 2] = -0.0
    codes, low, high = binned(backend, X, None)
    for j, column in enumerate(X.T):
        values, ranks = np.unique(column, return_inverse=True)
        np.testing.assert_array_equal(codes[:, j], np.where(np.isnan(column), 0, ranks + 1))
        values = values[~np.isnan(values)]
        for ends in (low, high):
            np.testing.assert_array_equal(ends[j, 1 : 1 + len(values)], values)
