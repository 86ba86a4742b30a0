"""However a table is cut into blocks, the answers are those of one machine."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from .. import backends
from ..tree.helpers import assert_same_trees, mixed_table

dask = pytest.importorskip("dask")

N = 120
# Uneven, empty and one-row blocks, split by columns too.
AWKWARD = ((0, 50, 1, 0, 30, 7, 32, 0), (1, 3))
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 4)).round(1)
Y = X @ [1, -2, 0.5, 0] + RNG.normal(size=N)
LABELS = np.where(np.arange(N) >= 110, "rare", np.where(Y > 0, "high", "low"))  # in one block only
WEIGHTS = np.where((np.arange(N) < 50) | (np.arange(N) % 7 == 0), 0, RNG.random(N) * 3)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def computed(result):
    if isinstance(result, tuple):
        return tuple(map(computed, result))
    assert dask.is_dask_collection(result)
    values = to_numpy(result.compute())
    assert values.dtype == result.dtype
    assert np.isnan(result.shape[0]) or values.shape == result.shape
    return values


def both(model, blocked, X=X, y=Y, weights=None, chunks=AWKWARD):
    y = LABELS if is_classifier(model) and y is Y else y
    on_dask = clone(model).fit(blocked(X, chunks), blocked(y, 41), weights)
    return on_dask, clone(model).fit(X, y, weights)


@pytest.mark.parametrize(
    "model",
    [
        adm.LinearRegression(),
        adm.LeastSquaresClassifier(),
        adm.KNeighborsClassifierCV([3, 5]),
        adm.KNeighborsRegressor(),
        adm.DecisionTreeRegressor(),
        adm.RandomForestClassifier(3, n_jobs=2),
    ],
    ids=repr,
)
def test_predictions_are_lazy(backend, blocked, model):
    model.fit(backend.asarray(X), LABELS if is_classifier(model) else Y)
    rows = blocked(X, AWKWARD)
    unknown_sizes = rows[rows[:, 0] > -9]
    for name in ("predict", "predict_proba", "decision_function", "kneighbors", "apply"):
        if method := getattr(model, name, None):
            found = method(backend.asarray(X))
            expected = tuple(map(to_numpy, found)) if name == "kneighbors" else to_numpy(found)
            for lazy in (method(rows), method(X=unknown_sizes)):
                close = (
                    assert_allclose
                    if np.asarray(expected).dtype.kind == "f"
                    else assert_array_equal
                )
                close(computed(lazy), expected)


def test_the_model_is_one_node_that_a_later_fit_leaves_alone(backend, blocked):
    model = adm.DecisionTreeRegressor().fit(backend.asarray(X), Y)
    lazy, expected = model.predict(blocked(X, 10)), to_numpy(model.predict(backend.asarray(X)))
    assert sum("DecisionTreeRegressor" in str(key) for key in lazy.__dask_graph__()) == 1
    model.fit(backend.asarray(X), -Y)
    assert_array_equal(computed(lazy), expected)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(blocked(X[:, :2], 10))


@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_summary(blocked, weights, fit_intercept):
    model = adm.LinearRegression(fit_intercept=fit_intercept)
    ours, expected = both(model, blocked, X + 1e4, weights=weights)
    pd.testing.assert_frame_equal(
        ours.summary().to_frame(), expected.summary().to_frame(), rtol=1e-8
    )
    assert str(ours.summary()).splitlines()[-3:] == str(expected.summary()).splitlines()[-3:]


def test_linear_gaps_collinear_columns_and_classes(blocked):
    gappy, targets = X.copy(), np.c_[Y, np.where(np.arange(N) % 5, Y**2, np.nan)]
    gappy[:, 3], gappy[50, 0] = gappy[:, 2], np.nan
    ours, expected = both(adm.LinearRegression(nan_policy="omit"), blocked, gappy, targets)
    assert_allclose(to_numpy(ours.coef_), expected.coef_)
    with pytest.raises(ValueError, match="X contains NaN"):
        both(adm.LinearRegression(), blocked, gappy)
    ours, expected = both(adm.LeastSquaresClassifier(), blocked, X.astype("f4"))
    assert_array_equal(ours.classes_, expected.classes_)
    assert_allclose(to_numpy(ours.coef_), expected.coef_, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ridge": 3.0, "fit_intercept": True},
        {"rcond": 0.9},
        {"standard_errors": True, "nan_policy": "omit"},
    ],
    ids=repr,
)
@pytest.mark.parametrize("b", [Y, np.c_[Y, Y**2], np.where(np.arange(N) == 60, np.nan, Y)])
def test_lstsq_tall_and_batched(blocked, options, b):
    found = adm.lstsq(blocked(X, AWKWARD), b, weights=blocked(WEIGHTS, 17), **options)
    for name, expected in vars(adm.lstsq(X, b, weights=WEIGHTS, **options)).items():
        if hasattr(expected, "shape") and name != "condition":
            assert_allclose(to_numpy(getattr(found, name)), expected, strict=True)

    A, shared = X.reshape(6, 20, 4), b[None, 50:70]
    lazy = adm.lstsq(blocked(A, (4, 7, 4)), blocked(shared, 9), weights=WEIGHTS[60:80], **options)
    for name, expected in vars(adm.lstsq(A, shared, weights=WEIGHTS[60:80], **options)).items():
        if hasattr(expected, "shape"):
            assert_allclose(computed(getattr(lazy, name)), expected, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 3},
        {"metric": "cosine"},
        {"metric": "gower", "categorical_features": [1]},
    ],
    ids=repr,
)
def test_neighbours_keep_their_indices_and_ties(backend, blocked, options):
    rows = X.round() * np.where(np.arange(N) < 50, 1, 1024.0)[:, None]  # blocks of other scales
    ours = adm.NearestNeighbors(**options).fit(blocked(rows, AWKWARD))
    expected = adm.NearestNeighbors(**options).fit(rows)
    assert_array_equal(computed(ours.kneighbors(blocked(X, 70), 40)), expected.kneighbors(X, 40))
    assert_array_equal(computed(ours.kneighbors()), expected.kneighbors())
    in_memory = ours.kneighbors(backend.asarray(X), return_distance=False)
    assert_array_equal(backend.numpy(in_memory), expected.kneighbors(X)[1])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model",
    [
        adm.KNeighborsClassifier(weights="distance"),
        adm.KNeighborsRegressor(9, degree=1),
        adm.KNeighborsRegressor(metric="hamming"),
    ],
    ids=repr,
)
def test_neighbour_predictions(blocked, model, weights):
    ours, expected = both(model, blocked, X.astype("f4"), weights=weights)
    for queries, lazy in ((X + 0.3, blocked(X + 0.3, 80)), (None, None)):
        fits_planes = getattr(model, "degree", 0)  # Least squares agrees to rounding.
        same = partial(assert_allclose, rtol=1e-12) if fits_planes else assert_array_equal
        same(computed(ours.predict(lazy)), expected.predict(queries))


@pytest.mark.parametrize(
    "model",
    [
        adm.RandomForestClassifier(3, class_weight="balanced", categorical_features=[2, 3, 4]),
        adm.RandomForestClassifier(2, class_weight="balanced_subsample", max_bins=2),
        adm.RandomForestRegressor(3, max_bins=3, max_samples=0.5, min_samples_leaf=0.02),
    ],
    ids=repr,
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_forest_of_one_machine(backend, blocked, engine, model, weights):
    table, y = mixed_table(0, N)
    table[:, 1] = np.where(np.arange(N) % 29 == 3, np.arange(N), 0)  # values that a sample misses
    y = LABELS if is_classifier(model) else np.c_[y, y**2]
    ours, expected = both(
        model.set_params(random_state=1), blocked, table, y, weights, (AWKWARD[0], 2)
    )
    assert_same_trees(ours, expected)
    assert vars(ours).keys() == vars(expected).keys()
    assert str(ours.oob_curve(backend.asarray(table), y)) == str(expected.oob_curve(table, y))


def test_shards_are_shuffled_and_do_not_depend_on_the_blocks(blocked, tmp_path):
    order = np.argsort(Y)
    model = adm.RandomForestRegressor(6, n_shards=3, bootstrap=False, random_state=0)
    forest = clone(model).fit(blocked(X[order], AWKWARD), Y[order])
    assert_same_trees(forest, clone(model).fit(blocked(X[order], 33), Y[order]))
    roots = [tree.tree_ for tree in forest.estimators_]
    assert {int(root.n_node_samples[0]) for root in roots} == {N // 3}
    means = [float(root.value[0, 0, 0]) for root in roots]
    assert np.mean(means) == pytest.approx(Y.mean())
    assert np.ptp(means) < Y.std() / 10
    adm.save(forest, tmp_path / "forest")
    with pytest.raises(ValueError, match="grown on shards"):
        adm.load(tmp_path / "forest").oob_curve(X[order], Y[order])
    with pytest.raises(ValueError, match="n_shards=3 is for Dask arrays"):
        model.fit(X, Y)


def test_targets_in_memory_may_be_of_any_library(blocked):
    expected = adm.LinearRegression().fit(X, Y).coef_
    for y in (Y.tolist(), pd.Series(Y), backends.load("strict").asarray(Y)):
        assert_allclose(to_numpy(adm.LinearRegression().fit(blocked(X, 50), y).coef_), expected)


def test_errors_say_what_to_call(blocked):
    rows = blocked(X, 50)
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(X), npartitions=2)
    for model in (adm.LinearRegression(), adm.KNeighborsRegressor(), adm.RandomForestRegressor(2)):
        with pytest.raises(ValueError, match=r"X\.compute_chunk_sizes\(\)"):
            model.fit(rows[rows[:, 0] > 0], Y)
        with pytest.raises(TypeError, match=r"to_dask_array\(lengths=True\)"):
            model.fit(frame, Y)
        with pytest.raises(TypeError, match=r"y\.to_dask_array\(lengths=True\)"):
            model.fit(rows, frame[0])
        with pytest.raises(ValueError, match="each of the 120 rows"):
            model.fit(rows, Y[1:])
        with pytest.raises(ValueError, match="Every sample_weight is zero"):
            model.fit(rows, Y, 0 * Y)
        with pytest.raises(ValueError, match="infinity"):
            model.fit(rows + np.inf, Y)
        with pytest.raises(ValueError, match="requires y"):
            model.fit(rows, None)


def test_nothing_is_gathered_in_silence(backend, blocked, tmp_path):
    rows = blocked(X, 50)
    spread, forest = adm.NearestNeighbors().fit(rows), adm.RandomForestRegressor(2).fit(rows, Y)
    calls = [
        lambda: adm.knn(rows, k=1),
        lambda: adm.pairwise_distances(backend.asarray(X), rows),
        lambda: adm.split_search(rows, LABELS),
        lambda: adm.lstsq(rows, Y, precision="high"),
        lambda: adm.DecisionTreeRegressor().fit(rows, Y),
        lambda: adm.DecisionTreeClassifier().fit(X, blocked(LABELS, 50)),
        lambda: adm.KNeighborsRegressorCV().fit(rows, Y),
        lambda: adm.LinearRegression().partial_fit(rows, Y),
        lambda: adm.RandomForestRegressor(oob_score=True).fit(rows, Y),
        lambda: adm.metrics.squared_error(rows[:, 0], rows[:, 1]),
        lambda: forest.contributions(rows),
        lambda: forest.score(rows, Y),
        lambda: spread.radius_neighbors(backend.asarray(X)),
        lambda: spread.kneighbors_graph(),
        lambda: spread.to("numpy"),
        lambda: adm.save(spread, tmp_path / "model"),
    ]
    for call in calls:
        with (
            dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")),
            pytest.raises((TypeError, ValueError), match="no Dask form"),
        ):
            call()


@pytest.mark.parametrize("kept", [np.s_[[0, *range(40)]], np.s_[:30], np.s_[:, [0, 1, 2, 3, 0]]])
@pytest.mark.parametrize(
    "model",
    [
        adm.HistGradientBoostingRegressor(),
        adm.RandomForestRegressor(),
        adm.LinearRegression(),
        adm.TweedieRegressor(),
        adm.KNeighborsRegressor(),
    ],
    ids=repr,
)
def test_blocks_must_have_their_declared_shape(blocked, model, kept):
    rows = blocked(X, (40, 4))
    with pytest.raises(ValueError, match=r"its chunks say \(40, 4\)"):
        clone(model).fit(rows.map_blocks(lambda block: block[kept], meta=rows._meta), Y)


def test_cutting_anew_hides_no_wrong_shape(blocked):
    def with_a_header(array):
        return array.map_blocks(lambda block: block[[0, *range(40)]], meta=array._meta)

    for rows, y in (
        (blocked(X, (30, 4)), with_a_header(blocked(Y, 40))),
        (with_a_header(blocked(X, ((40, 40, 40), (1, 3)))), Y),
    ):
        with pytest.raises(ValueError, match="its chunks say"):
            adm.LinearRegression().fit(rows, y)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 0}])
def test_rows_of_weight_0_count_for_nothing_without_a_bootstrap(blocked, class_weight):
    forest = adm.RandomForestClassifier(2, bootstrap=False, max_bins=2, min_samples_leaf=0.1)
    forest.set_params(class_weight=class_weight, random_state=0)
    rows = X + 0.03 * (WEIGHTS == 0)[:, None]
    for weights in WEIGHTS, 1.1 * (WEIGHTS > 0):
        assert_same_trees(*both(forest, blocked, rows, weights=weights))
