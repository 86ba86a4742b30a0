"""A sparse table gives what the dense one gives, and is never held as dense floats."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import agnostic_dm as adm

from .files.past import plain

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def on_numpy(backend):
    if backend.name != "numpy":
        pytest.skip("sparse tables are SciPy's")


def table(n_rows=300, n_columns=12, density=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).round(1) * (rng.random((n_rows, n_columns)) < density)
    X[:, 3] = 0
    return X, X[:, :6].sum(axis=1) + rng.integers(0, 4, n_rows) / 4


def target(model, y):
    return (y * 2 // 1 % 3).astype(int) if is_classifier(model) else y - y.min()


TREES = [
    adm.DecisionTreeClassifier(),
    adm.DecisionTreeRegressor(max_bins=4, min_samples_leaf=3),
    adm.DecisionTreeRegressor(criterion="poisson", max_leaf_nodes=9),
    adm.RandomForestClassifier(3, skip_constant_features=True),
    adm.RandomForestRegressor(3, max_features=4, categorical_features=[1]),
    adm.ExtraTreesClassifier(3),
    adm.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=2, early_stopping=True),
    adm.HistGradientBoostingRegressor(max_iter=3, max_bins=5, min_samples_leaf=2),
    adm.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=12, monotonic_cst={4: 1}),
    adm.HistGradientBoostingRegressor(
        max_iter=3, max_features=0.3, min_samples_leaf=3, categorical_features=[1]
    ),
]


@pytest.mark.parametrize("density", [0.04, 0.6])
@pytest.mark.parametrize("model", TREES, ids=repr)
def test_the_same_trees(engine, model, density):
    X, y = table(density=density)
    X[::41, 2] = np.nan
    X[:, 1] = np.abs(X[:, 1]) * 3 // 1
    y, weights = target(model, y), np.arange(len(y)) % 3
    models = [clone(model).set_params(random_state=0) for _ in range(2)]
    for weighting in None, weights:
        models[0].fit(X, y, weighting), models[1].fit(sparse.csr_array(X), y, weighting)
        assert plain(models[0].describe()) == plain(models[1].describe())
        for rows in X, X + 0.03:
            assert_array_equal(models[0].predict(rows), models[1].predict(sparse.csc_array(rows)))


METHODS = {
    "X": "predict predict_proba predict_log_proba decision_function apply contributions "
    "kneighbors proximity predict_interval decision_path kneighbors_graph radius_neighbors_graph",
    "X, y": "score oob_curve oob_permutation_importance subtree_sequence diagnostics",
}


def numbers(result):
    """Every number in a result, in one array."""
    found = plain(result.toarray() if sparse.issparse(result) else result)

    def walk(value):
        if isinstance(value, dict | list):
            return [
                n for v in (value.values() if isinstance(value, dict) else value) for n in walk(v)
            ]
        return [value] if isinstance(value, int | float) else []

    return np.array(walk(found), float)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        adm.DecisionTreeClassifier(max_depth=4, random_state=0),
        adm.RandomForestRegressor(4, max_depth=4, oob_score=True, random_state=0),
        adm.HistGradientBoostingClassifier(max_iter=2, random_state=0),
        adm.LinearRegression(),
        adm.LeastSquaresClassifier(),
        adm.NearestNeighbors(),
        adm.KNeighborsRegressor(20, degree=1),
        adm.KNeighborsClassifierCV([1, 4], metric="cosine"),
        adm.KNeighborsClassifier(algorithm="kd_tree", metric="manhattan"),
    ],
    ids=repr,
)
def test_every_method(model, tmp_path):
    X, y = table(90, density=0.09)
    y, S = target(model, y), sparse.csr_matrix(X)
    of_dense, of_sparse = clone(model).fit(X, y), clone(model).fit(S, y)
    adm.save(of_sparse, tmp_path / "model")
    calls = dict.fromkeys(METHODS["X"].split(), ()) | dict.fromkeys(METHODS["X, y"].split(), (y,))
    calls["partial_dependence"] = (0,)
    calls = {name: rest for name, rest in calls.items() if hasattr(model, name)}
    for fitted in of_dense, adm.load(tmp_path / "model"), pickle.loads(pickle.dumps(of_sparse)):
        for name, rest in calls.items():
            expected = numbers(getattr(of_dense, name)(X, *rest))
            assert_allclose(
                numbers(getattr(fitted, name)(S, *rest)), expected, 1e-7, 1e-9, err_msg=name
            )
    if hasattr(model, "predict_quantiles"):
        quantiles = [of_dense.predict_quantiles(T, [0.5], X_train=T, y_train=y) for T in (X, S)]
        assert_array_equal(*quantiles)
    if hasattr(model, "prune_cv"):
        assert model.prune_cv(X, y, cv=3).export_text() == model.prune_cv(S, y, cv=3).export_text()


@pytest.mark.parametrize("density", [0.05, 0.5])
@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "inner_product", "manhattan", "hamming", "jaccard", "gower"]
)
def test_the_same_neighbours(metric, density):
    X, Y = table(40, 37, density)[0], table(150, 37, density, seed=1)[0]
    S, T = sparse.csr_array(X), sparse.coo_array(Y)
    for given, dense in ((S, T), (X, Y)), ((X, T), (X, Y)), ((S, Y), (X, Y)), ((T,), (Y,)):
        with adm.config_context(memory_limit=50_000):
            found = adm.knn(*given, k=4, metric=metric)
            distances = adm.pairwise_distances(*given, metric=metric)
        assert_array_equal(found, adm.knn(*dense, k=4, metric=metric))
        assert_allclose(distances, adm.pairwise_distances(*dense, metric=metric), atol=1e-14)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy():
    parts = np.array([1, 2, 5, 0, 4]), np.array([1, 0, 1, 0, 0]), np.array([0, 3, 4, 5])
    S = sparse.csr_array(tuple(part.copy() for part in parts))
    assert_array_equal(adm.pairwise_distances(S), adm.pairwise_distances([[2, 6], [0, 0], [4, 0]]))
    assert adm.DecisionTreeRegressor().fit(S, [1, 2, 3]).predict(S).tolist() == [1, 2, 3]
    for kept, original in zip((S.data, S.indices, S.indptr), parts, strict=True):
        assert_array_equal(kept, original)


def test_a_graph_of_distances_offers_only_what_it_stores():
    X, y = table(40, density=1)
    graph = adm.NearestNeighbors(n_neighbors=4).fit(X).kneighbors_graph(X, mode="distance")
    model = adm.KNeighborsRegressor(3, metric="precomputed").fit(graph, y)
    assert_allclose(model.predict(graph), adm.KNeighborsRegressor(3).fit(X, y).predict(X))
    assert_array_equal(adm.knn(graph, k=3, metric="precomputed"), adm.knn(X, k=3))
    search = adm.NearestNeighbors(metric="precomputed", radius=np.inf).fit(graph)
    assert [len(rows) for rows in search.radius_neighbors(graph)[1]] == [4] * 40
    with pytest.raises(ValueError, match="stores distances to only 4"):
        search.kneighbors(graph, 5)


def test_least_squares_in_many_blocks():
    X, y = table(2000, density=0.2)
    weights = np.arange(2000) % 3
    with adm.config_context(memory_limit=50_000):
        model = adm.LinearRegression().fit(sparse.csr_array(X), y, weights)
    assert_allclose(model.coef_, adm.LinearRegression().fit(X, y, weights).coef_, atol=1e-13)


def words(n_rows, n_columns):
    """About 12 values a row, in columns that are ever rarer."""
    rng = np.random.default_rng(0)
    columns = np.exp(rng.uniform(0, np.log(n_columns), 12 * n_rows)).astype(int)
    S = sparse.csr_array(
        (rng.random(len(columns)), (np.arange(len(columns)) // 12, columns)), (n_rows, n_columns)
    )
    return S, S[:, :30] @ rng.normal(size=30) + rng.normal(size=n_rows) / 4


@pytest.mark.parametrize("options", [{"n_threads": 3}, {"memory_limit": 200_000}])
def test_boosting_on_words_in_threads_and_without_kept_histograms(engine, options):
    S, y = words(600, 400)
    model = adm.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=4)
    expected = model.fit(S.toarray(), y).predict(S.toarray())
    with adm.config_context(**options):
        assert_array_equal(model.fit(S, y).predict(S), expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("model", [adm.Ridge([0.01, 3]), adm.RidgeClassifier()], ids=repr)
def test_a_wide_ridge_iterates_to_the_dense_solution(model, fit_intercept, tmp_path):
    S, y = words(200, 1500)
    S = sparse.hstack([S, 1e6 + 1e4 * y[:, None] ** 2]).tocsr()
    weights = np.arange(200) % 3
    y = np.where(weights, y // 1 % 3, 7) if is_classifier(model) else np.c_[y, y * y]
    model = clone(model).set_params(fit_intercept=fit_intercept)
    found, expected = (clone(model).fit(X, y, weights) for X in (S, S.toarray()))
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    assert_allclose(found.intercept_, expected.intercept_, atol=1e-6)
    adm.save(found, tmp_path / "model")
    assert_array_equal(adm.load(tmp_path / "model").predict(S), found.predict(S))


@pytest.mark.parametrize("scale", [1, 1e2, 1e3, 1e5, 1e9])
@pytest.mark.parametrize("has_twins", [False, True])
def test_a_weak_penalty_still_gives_the_least_norm(scale, has_twins):
    """Only new rows show the slopes' error in the directions that the fitted rows leave open."""
    rng = np.random.default_rng(0)
    X = scale * rng.random((150, 1100)) * (rng.random((150, 1100)) < 0.03)
    if has_twins:  # Two large columns are collinear, but only in the fitted rows.
        X[:, 0] = 1e3 * scale * rng.random(150)
        X[:100, 1] = 2 * X[:100, 0]
    y, centred = rng.normal(size=100), X - X[:100].mean(axis=0)
    left, singular, right = np.linalg.svd(centred[:100], full_matrices=False)
    factors = (singular / (singular**2 + 1) * ((y - y.mean()) @ left))[:-1]
    model = adm.Ridge().fit(sparse.csr_array(X[:100]), y)
    assert_allclose(model.predict(X), y.mean() + centred @ (factors @ right[:-1]), atol=1e-6)


def test_the_file_of_a_wide_model_lists_no_columns(tmp_path):
    S, y = words(200, 50_000)
    model = adm.HistGradientBoostingRegressor(max_iter=1).fit(S, y)
    adm.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2 * 50_000
    assert adm.load(tmp_path / "model")._fitted.schema == model._fitted.schema


@pytest.mark.parametrize(
    "model",
    [
        adm.RandomForestClassifier(2, max_depth=5),
        adm.HistGradientBoostingClassifier(max_iter=2),
        adm.RidgeClassifier(),
    ],
    ids=repr,
)
def test_memory_follows_the_stored_values(model):
    S, y = words(20_000, 100_000)
    tracemalloc.start()
    model.fit(S, y > 0).predict(S)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 100_000 / 10


def test_a_linear_model_that_is_too_wide_is_refused():
    with pytest.raises(ValueError, match="use Ridge"):
        adm.LinearRegression().fit(sparse.eye_array(20_000, 50_000), np.zeros(20_000))


@pytest.mark.parametrize(
    "model",
    [adm.RandomForestClassifier(2, max_depth=3), adm.KNeighborsClassifier(metric="cosine")],
    ids=repr,
)
def test_a_cell_takes_about_one_byte(model):
    rng = np.random.default_rng(0)
    S = sparse.csr_array((rng.random(24_000), rng.integers(0, [[1500], [8000]], (2, 24_000))))
    y = np.arange(1500) % 2
    with adm.config_context(memory_limit=4_000_000):
        model.fit(S[:300], y[:300]).predict(S[:300])
        tracemalloc.start()
        model.fit(S, y).predict(S)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 * 1500 * 8000


def test_a_stored_nan_does_not_hide_the_size_of_the_other_values():
    X = np.array([[np.nan, 0], [1, 0], [0, 2], [3, 3]])
    options = {"k": 2, "metric": "nan_euclidean"}
    assert_array_equal(adm.knn(sparse.csr_array(X), **options), adm.knn(X, **options))
