"""A model shares nothing with its caller, unless `copy_X=False` or a memory map says so."""

import mmap
import pickle
import tracemalloc
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KDTree

import agnostic_dm as adm
from agnostic_dm._arrays import devices as memory
from agnostic_dm._neighbors.model import reference_set

from ..optional import da, pl
from .oracle import brute_force

RNG = np.random.default_rng(0)
X, OTHER, QUERIES = RNG.random((900, 2)), RNG.random((900, 2)) * [1, 5], RNG.random((6, 2))
NEAREST, NEAREST_OTHER = (brute_force(QUERIES, rows, 5)[1] for rows in (X, OTHER))
METRICS = [
    {},
    {"algorithm": "kd_tree"},
    {"metric": "gower"},
    {"metric": "seuclidean", "metric_params": {"V": [1, 9]}},
]


def nearest(model, queries=QUERIES):
    return model.kneighbors(queries, 5, return_distance=False)


@pytest.mark.parametrize("name", ["Regressor", "RegressorCV", "Classifier", "ClassifierCV"])
def test_a_buffer_may_be_overwritten_after_fit(backend, name):
    buffer, labels = X[:100].copy(), (X[:100, 0] > 0.5).astype(int)
    rows, queries = backend.asarray(buffer), backend.asarray(QUERIES)
    model = getattr(adm, f"KNeighbors{name}")().fit(rows, labels)
    before = backend.numpy(model.predict(queries))
    buffer[:], labels[:] = OTHER[:100], 0
    if backend.name != "jax":
        rows[...] = backend.asarray(OTHER[:100])
    assert_array_equal(backend.numpy(model.predict(queries)), before)
    assert_array_equal(backend.numpy(nearest(model, queries)), brute_force(QUERIES, X[:100], 5)[1])


class Wrapper:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda rows: rows, id="array"),
        pytest.param(lambda rows: np.broadcast_to(rows, rows.shape), id="read-only"),
        pytest.param(lambda rows: pd.DataFrame(rows, copy=False), id="pandas"),
        pytest.param(lambda rows: pl.DataFrame({"a": rows[:, 0], "b": rows[:, 1]}), id="polars"),
        pytest.param(lambda rows: adm.NearestNeighbors(copy_X=False).fit(rows), id="search"),
        np.ma.asarray,
        memoryview,
        Wrapper,
    ],
)
def test_no_view_of_the_rows_is_kept(view):
    rows = X.copy("F")
    model = adm.NearestNeighbors().fit(view(rows))
    rows[:] = OTHER
    assert_array_equal(nearest(model), NEAREST)


def test_nor_are_the_rows_of_a_tree_or_precomputed_distances():
    rows, distances = X.copy(), cdist(X, X)
    of_tree = adm.NearestNeighbors().fit(KDTree(rows))
    precomputed = adm.NearestNeighbors(metric="precomputed").fit(distances)
    rows[:], distances[:] = OTHER, 1
    assert_array_equal(nearest(of_tree), NEAREST)
    assert_array_equal(nearest(precomputed, None), brute_force(X, None, 5)[1])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
def test_no_part_of_a_sparse_table_is_kept(form, dtype):
    table = sparse.csr_array(X.astype(dtype)).asformat(form)
    model = adm.NearestNeighbors().fit(table)
    moved = adm.NearestNeighbors(copy_X=False).fit(table).to("numpy")
    table.data[...] = 1
    (table.col if form == "coo" else table.indices)[...] = 0
    assert_array_equal(nearest(model), NEAREST)
    assert_array_equal(nearest(moved), NEAREST)


def test_assigning_to_dask_arrays_does_not_show():
    rows, y = da.from_array(X, (300, 2)), da.from_array(X[:, 0], 300)
    model = adm.KNeighborsRegressor().fit(rows, y)
    rows[:], y[:] = OTHER, 0
    assert_allclose(model.predict(QUERIES), X[NEAREST, 0].mean(axis=1))


@pytest.mark.parametrize("parameters", METRICS)
def test_shared_rows_are_read_anew_in_every_call(backend, parameters):
    if backend.name == "jax":
        pytest.skip("its arrays cannot be changed")
    rows, queries = backend.asarray(X + 1e15), backend.asarray(QUERIES)
    weights = np.arange(900) % 3
    model = adm.KNeighborsRegressor(copy_X=False, **parameters).fit(rows, X[:, 0], weights)
    for values in X, OTHER:
        rows[...] = backend.asarray(values)
        fresh = adm.KNeighborsRegressor(**parameters).fit(backend.asarray(values), X[:, 0], weights)
        found, expected = (list(map(backend.numpy, m.kneighbors(queries))) for m in (model, fresh))
        assert_equal(found, expected)


@pytest.mark.parametrize("parameters", METRICS)
def test_copies_of_a_model_have_the_shared_rows_as_they_were_then(tmp_path, parameters):
    rows = X + 1e15
    model = adm.NearestNeighbors(copy_X=False, **parameters).fit(rows)
    rows[:] = OTHER
    expected = model.kneighbors(QUERIES)
    adm.save(model, tmp_path / "model")
    copies = adm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.to("numpy")
    rows[:] = X
    for other in copies:
        assert_equal(other.kneighbors(QUERIES), expected)


@pytest.mark.parametrize("view", [lambda rows: rows, np.asarray, lambda rows: rows[:, :]])
def test_a_memory_map_is_shared(tmp_path, view):
    rows = np.memmap(tmp_path / "rows", X.dtype, "w+", shape=X.shape)
    rows[:] = X
    model = adm.NearestNeighbors().fit(view(rows))
    assert_array_equal(nearest(model), NEAREST)
    in_memory = rows.copy()  # Its class is still `memmap`.
    copied = adm.NearestNeighbors().fit(in_memory)
    rows[:] = in_memory[:] = OTHER
    assert_array_equal(nearest(model), NEAREST_OTHER)
    assert_array_equal(nearest(copied), NEAREST)


def test_a_buffer_that_processes_could_share_is_copied():
    rows = np.frombuffer(mmap.mmap(-1, X.nbytes)).reshape(X.shape)
    rows[:] = X
    model = adm.NearestNeighbors().fit(rows)
    rows[:] = OTHER
    assert_array_equal(nearest(model), NEAREST)


@pytest.mark.parametrize(
    "converted", [pd.DataFrame, np.ndarray.tolist, sparse.csc_array, lambda X: X.astype(">f8")]
)
def test_what_reading_converts_is_not_copied_again(monkeypatch, converted):
    monkeypatch.setattr(reference_set, "require_memory", None)
    assert_array_equal(nearest(adm.NearestNeighbors().fit(converted(X))), NEAREST)


@pytest.mark.parametrize("copy_X", [True, False])
def test_fit_takes_the_memory_of_one_copy_or_none(copy_X):
    rows = np.ones((20_000, 64))
    tracemalloc.start()
    adm.NearestNeighbors(copy_X=copy_X).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert round(peak / rows.nbytes) == copy_X


def test_a_copy_that_cannot_fit_names_the_way_out(backend, monkeypatch):
    if backend.name not in ("numpy", "torch", "jax"):
        pytest.skip("only the host's free memory is replaced")
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    with pytest.raises(MemoryError, match="copy_X=False"):
        adm.NearestNeighbors().fit(backend.asarray(X))
    assert adm.NearestNeighbors(copy_X=False).fit(backend.asarray(X)).n_samples_fit_ == 900


def test_metric_parameters_are_not_shared():
    w = np.array([1.0, 1.0])
    model = adm.NearestNeighbors(metric_params={"w": w}).fit(X)
    model.effective_metric_params_["w"][0] = 0
    assert w.tolist() == [1, 1]
    w[0] = 0
    assert_array_equal(nearest(model), NEAREST)


@pytest.mark.parametrize("metric", ["gower", "hamming", "manhattan"])
def test_a_weight_function_may_write_to_its_argument(metric):
    def in_place(distances):
        distances += 1
        return 1 / distances

    scores = (
        adm.KNeighborsRegressorCV([2, 3, 4], weights=weights, metric=metric)
        .fit(X[:50].round(1), X[:50, 0])
        .curve_.score
        for weights in (in_place, lambda distances: 1 / (distances + 1))
    )
    assert_array_equal(*scores)


def test_a_search_that_keeps_codes_does_not_stand_for_its_rows():
    model = adm.NearestNeighbors(metric="gower", categorical_features=[0]).fit([[10], [20]])
    with pytest.raises(ValueError, match="codes of its levels"):
        adm.NearestNeighbors().fit(model)


@pytest.mark.parametrize("y", [np.arange(50) % 3, np.arange(100).reshape(50, 2) % 3])
def test_writing_to_a_result_does_not_change_the_model(backend, y):
    model = adm.KNeighborsClassifierCV([1, 3]).fit(backend.asarray(X[:50]), y)

    def results():
        classes = model.classes_ if y.ndim == 2 else [model.classes_]
        curve = model.curve_
        return [*classes, curve.score, curve.n_neighbors, *model.kneighbors(), model.predict(None)]

    before = [backend.numpy(result).copy() for result in results()]
    graph = model.kneighbors_graph(mode="distance")
    for result in *results(), graph.data, graph.indices:
        with suppress(ValueError, TypeError):  # A read-only array refuses.
            result[...] = 0
    assert_equal(list(map(backend.numpy, results())), before)
