"""What is particular to JAX. The rest of the suite runs on it with 64 bits."""

import copy
import dataclasses
import pickle
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._arrays import jax_views
from agnostic_dm._estimators.base import fitted_model

from .test_estimators import MODELS
from .tree.helpers import assert_same_trees, classes_of, mixed_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 3)).astype(np.float32)
Y = (X[:, 0] + RANDOM.normal(size=80)).astype(np.float32)
LABELS = classes_of(Y, 3).astype(np.int32)

on_every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.fixture(autouse=True)
def _default_precision(jax):
    with jax.enable_x64(False):
        yield


def fit(model, rows):
    return clone(model).fit(rows, LABELS if is_classifier(model) else Y)


def assert_like(backend, ours, theirs):
    """`theirs` came from NumPy arrays."""
    if isinstance(theirs, np.ndarray | np.generic) and theirs.dtype.kind in "biuf":
        narrow = np.asarray(theirs, {"f8": "f4", "i8": "i4"}.get(theirs.dtype.str[1:]))
        np.testing.assert_array_equal(backend.numpy(ours), narrow, strict=True)
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_like(backend, *pair)
    elif dataclasses.is_dataclass(theirs):
        for name in vars(theirs).keys() - {"_spread"}:  # That stays on the host, in float64.
            assert_like(backend, getattr(ours, name), getattr(theirs, name))
    else:
        np.testing.assert_equal(ours, theirs)


@on_every_model
def test_predictions_and_attributes(backend, engine, model):
    there = backend.asarray(X)
    ours, theirs = fit(model, there), fit(model, X)
    for name in "predict", "predict_proba", "decision_function", "apply", "kneighbors":
        if hasattr(model, name):
            assert_like(backend, getattr(ours, name)(X=there), getattr(theirs, name)(X))
    for name in dir(theirs):
        is_attribute = name.endswith("_") and name[0] != "_" and hasattr(theirs, name)
        if is_attribute and name not in (
            "tree_",
            "estimator_",
            "estimators_",
            "estimators_samples_",
        ):
            assert_like(backend, getattr(ours, name), getattr(theirs, name))


FOREST = adm.RandomForestRegressor(20, max_depth=3, oob_score=True, random_state=0)
TREE = adm.DecisionTreeRegressor(max_depth=3, random_state=0)
CALLS = {
    "knn": lambda X: adm.knn(X, k=3),
    "distances": lambda X: adm.pairwise_distances(X, X),
    "lstsq": lambda X: adm.lstsq(X, Y, standard_errors=True),
    "gains": lambda X: adm.split_search(X, LABELS).gain,
    "own neighbours": lambda X: adm.NearestNeighbors().fit(X).kneighbors(),
    "radius": lambda X: adm.NearestNeighbors().fit(X).radius_neighbors(X)[1][5],
    "summary": lambda X: adm.LinearRegression().fit(X, Y).summary(),
    "intervals": lambda X: adm.LinearRegression().fit(X, Y).predict_interval(X),
    "diagnostics": lambda X: adm.LinearRegression().fit(X, Y).diagnostics(X, Y),
    "stream": lambda X: adm.LinearRegression().partial_fit(X, Y).partial_fit(X, -Y).coef_,
    "contributions": lambda X: fit(TREE, X).contributions(X),
    "dependence": lambda X: fit(TREE, X).partial_dependence(X, 0).average,
    "subtrees": lambda X: fit(TREE, X).subtree_sequence(X, Y),
    "pruned": lambda X: fit(TREE, X).prune(X, Y, n_leaves=3).tree_.children_right,
    "folds": lambda X: TREE.prune_cv(X, Y, cv=3).cv_path_.validation,
    "member": lambda X: fit(FOREST, X).estimators_[1].predict(X),
    "sample": lambda X: fit(FOREST, X).estimators_samples_[1],
    "out of bag": lambda X: fit(FOREST, X).oob_prediction_,
    "curve": lambda X: fit(FOREST, X).oob_curve(X, Y),
    "shuffles": lambda X: fit(FOREST, X).oob_permutation_importance(X, Y, random_state=0),
    "proximity": lambda X: fit(FOREST, X).proximity(X, k=2),
    "quantiles": lambda X: fit(FOREST, X).predict_quantiles(X, [0.5], X_train=X, y_train=Y),
}


@pytest.mark.parametrize("name", CALLS)
def test_results(backend, engine, name):
    assert_like(backend, CALLS[name](backend.asarray(X)), CALLS[name](X))


def test_what_is_numpy_for_every_library_stays_so(backend):
    there = backend.asarray(X)
    forest = adm.RandomForestClassifier(2).fit(there, np.array(["a", "b", "c"])[LABELS])
    grid = forest.partial_dependence(there, 0).grid[0]
    starts = forest.decision_path(there)[1]
    for result in forest.predict(there), forest.describe().importances, grid, starts:
        assert type(result) is np.ndarray


def test_only_the_first_array_decides(backend):
    model = adm.LinearRegression().fit(backend.asarray(X), Y)
    assert type(model.fit(X, backend.asarray(Y)).coef_) is np.ndarray
    assert type(adm.lstsq(b=backend.asarray(Y), A=X).solution) is np.ndarray


@pytest.mark.parametrize("way", ["itself", "pickle", "deepcopy", "load", "to"])
def test_a_model_keeps_its_64_bits_and_its_device(backend, engine, way, tmp_path):
    rows, y = mixed_table(0)
    rows = rows.astype(np.float32)
    there = backend.asarray(rows)
    model = adm.RandomForestRegressor(3, categorical_features=[2, 3, 4], random_state=0)
    expected = clone(model).fit(rows, y)
    adm.save(model.fit(there, y), tmp_path / "model")
    model = {
        "itself": lambda: model,
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "deepcopy": lambda: copy.deepcopy(model),
        "load": lambda: adm.load(tmp_path / "model", to=there),
        "to": lambda: model.to("numpy").to(there),
    }[way]()
    assert_same_trees(model, expected)
    assert_like(backend, model.predict(there), expected.predict(rows))
    assert_like(backend, model.estimators_[2].tree_.feature, expected.estimators_[2].tree_.feature)


def test_results_follow_the_switch_of_precision(backend, jax):
    tree = fit(TREE, backend.asarray(X))
    assert tree.tree_.logworth.dtype == tree.tree_.threshold.dtype == np.float32
    with jax.enable_x64(True):
        assert tree.tree_.logworth.dtype == tree.tree_.threshold.dtype == np.float64


def test_a_shown_threshold_parts_adjacent_floats(backend):
    low = np.nextafter(np.float32(1), np.float32(2))  # Their midpoint would round up, to even.
    rows = backend.asarray([[low], [np.nextafter(low, np.float32(2))]])
    assert adm.DecisionTreeClassifier().fit(rows, [0, 1]).tree_.threshold[0] == low
    assert adm.split_search(rows, [0, 1]).threshold[0] == low


def test_a_shown_alpha_prunes_to_its_subtree(backend):
    there = backend.asarray(X)
    path = TREE.cost_complexity_pruning_path(there, Y)
    trees = [clone(TREE).set_params(ccp_alpha=alpha) for alpha in path.ccp_alphas.tolist()]
    assert [tree.fit(there, Y).get_n_leaves() for tree in trees] == path.n_leaves.tolist()


@pytest.mark.parametrize("label", [2**40, 2.0**24 + 1])
def test_labels_are_never_rounded(backend, jax, label):
    rows, y = backend.asarray(X[:2]), [0, label]
    tree = adm.DecisionTreeClassifier()
    with pytest.raises(ValueError, match=r"does not fit.*jax_enable_x64"):
        tree.fit(rows, y)
    with pytest.raises(ValueError, match="does not fit"):
        tree.fit(X[:2], y).to(rows)
    with jax.enable_x64(True):
        assert tree.fit(rows, y).predict(rows).tolist() == y


def test_integers_never_wrap_around(backend, jax):
    rows = backend.asarray(X[:2])
    with jax.enable_x64(True):
        tree = adm.DecisionTreeClassifier().fit(rows, [0, 2**40])
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        tree.predict(rows)


@on_every_model
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision(backend, engine, model, dtype):
    half = backend.asarray(X).astype(dtype)
    same = np.asarray(half, np.float32)
    assert_like(backend, fit(model, half).predict(half), fit(model, same).predict(same))


def test_the_data_is_viewed_and_outlives_its_array(backend):
    there = backend.asarray(X)
    assert jax_views.jax_view(there).ctypes.data == there.unsafe_buffer_pointer()
    model = adm.NearestNeighbors().fit(there)
    there.delete()
    np.testing.assert_array_equal(fitted_model(model).rows, X)


def test_other_places_are_refused_with_the_way_out(backend, jax):
    there = backend.asarray(X)
    elsewhere = jax.device_put(there, jax.devices("cpu")[0])
    with pytest.raises(ValueError, match=r"predict\(\), X is on jax.*on numpy.*model\.to\(X\)"):
        fit(TREE, X).predict(there)
    with pytest.raises(ValueError, match=r'X is on numpy.*on jax.*model\.to\("numpy"\)'):
        fit(TREE, there).score(X, Y)
    with pytest.raises(ValueError, match=r"cpu:0.*cpu:1.*model\.to\(X\)"):
        adm.LinearRegression().partial_fit(there, Y).partial_fit(elsewhere, Y)
    for pair in (there, X), (X, there), (there, elsewhere):
        with pytest.raises(ValueError, match="Move one to the other"):
            adm.knn(*pair, k=1)


def test_a_pickle_from_a_missing_device_names_the_way_out(backend):
    pickled = pickle.dumps(fit(TREE, backend.asarray(X)))
    with pytest.raises(ValueError, match=r'jax \(cpu:7\).*model\.to\("numpy"\)'):
        pickle.loads(pickled.replace(b"cpu:1", b"cpu:7"))


def test_a_traced_array_is_refused_and_the_way_out_works(backend, jax):
    there = backend.asarray(X)
    model = fit(adm.LinearRegression(), there)
    for traced in (
        jax.jit(model.predict),
        jax.jit(model.to),
        jax.grad(lambda A: adm.lstsq(A, Y).solution.sum()),
        jax.vmap(lambda row: adm.knn(row[None], there, k=1)),
        jax.jit(lambda rows: adm.metrics.squared_error(Y, rows[:, 0])),
    ):
        with pytest.raises(TypeError, match=r"being traced.*jax\.pure_callback"):
            traced(there)

    def on_host(rows):
        return model.to("numpy").predict(np.asarray(rows))

    shape = jax.ShapeDtypeStruct((len(X),), np.float32)
    predict = jax.jit(lambda rows: jax.pure_callback(on_host, shape, rows))
    np.testing.assert_array_equal(predict(there), model.predict(there))


def test_sharded_arrays_and_dask_blocks_are_refused(backend, jax):
    da = pytest.importorskip("dask.array")

    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("rows",))
    sharded = jax.device_put(X, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
    with pytest.raises(ValueError, match=r"on 2 devices.*device_put"):
        adm.knn(sharded, k=1)
    blocks = da.from_array(X).map_blocks(backend.asarray, meta=backend.asarray(X[:0]))
    with pytest.raises(TypeError, match=r"JAX blocks.*map_blocks"):
        adm.LinearRegression().fit(blocks, Y)


def test_the_callers_own_code_gets_jax_arrays(backend):
    seen = []

    def weigh(distances):
        seen.append(backend.numpy(distances))
        return (0 * distances).at[:, 0].set(1)

    def score(y, predicted):
        seen.extend(map(backend.numpy, (y, predicted)))
        return (y - predicted).max()

    class Own(adm.LinearRegression):
        def predict(self, X):
            seen.append(backend.numpy(X))
            return super().predict(X).at[0].set(0)

    there = backend.asarray(X)
    assert_like(backend, fit(adm.KNeighborsRegressor(weights=weigh), there).predict(there), Y)
    assert fit(clone(FOREST).set_params(oob_score=score), there).oob_score_ > 0
    assert Own().fit(there, Y).predict(there)[0] == 0
    assert Own().fit(there, Y).score(there, Y) > 0
    assert len(seen) == 5


@pytest.mark.parametrize("name", ["knn", "lstsq", "pruned", "member", "radius", "summary"])
def test_the_way_through_torch(backend, engine, monkeypatch, name):
    """It is meant for a GPU, and is taken here on the host."""
    torch = pytest.importorskip("torch")
    expected = CALLS[name](X)
    monkeypatch.setitem(jax_views._VIEWERS, "cpu", "torch")
    there = backend.asarray(X)
    assert isinstance(jax_views.jax_view(there), torch.Tensor)
    assert_like(backend, CALLS[name](there), expected)


def test_a_device_without_a_viewer_names_the_way_out(backend, monkeypatch):
    monkeypatch.setitem(jax_views._VIEWERS, "cpu", "torch")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RuntimeError, match=r"need a build of torch.*device_put"):
        adm.knn(backend.asarray(X), k=1)
    monkeypatch.delitem(jax_views._VIEWERS, "cpu")
    with pytest.raises(ValueError, match=r"neither NumPy nor torch.*device_put"):
        adm.knn(backend.asarray(X), k=1)
