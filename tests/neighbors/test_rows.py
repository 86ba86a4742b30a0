"""What goes in and comes out: no rows, arrays of objects, copies of targets, and memory."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import agnostic_dm as adm
from agnostic_dm._arrays import devices as memory
from agnostic_dm._neighbors.model.queries import Searcher

from ..optional import da

X = np.random.default_rng(0).normal(100, 1, (20, 2))
FRAME = pd.DataFrame({"size": [1.0, 2.0, np.nan, 7.0], "colour": ["red", "blue", "red", None]})


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower", "precomputed"])
def test_no_rows_in_and_no_rows_out(backend, engine, metric):
    rows = backend.asarray(adm.pairwise_distances(X) if metric == "precomputed" else X)
    none = rows[:0, :]
    model = adm.NearestNeighbors(n_neighbors=3, radius=1e9, metric=metric).fit(rows)
    for distances, indices in model.kneighbors(none), adm.knn(none, rows, k=3, metric=metric):
        assert backend.numpy(distances).shape == backend.numpy(indices).shape == (0, 3)
    assert backend.numpy(adm.pairwise_distances(none, rows, metric=metric)).shape == (0, 20)
    assert [len(part) for part in model.radius_neighbors(none)] == [0, 0]
    for graph in model.kneighbors_graph(none), model.radius_neighbors_graph(none):
        assert (graph.shape, graph.nnz) == ((0, 20), 0)


@pytest.mark.parametrize("store", [np.asarray, da.from_array])
def test_no_rows_need_no_weights(store):
    model = adm.KNeighborsRegressor(2, degree=1, weights=lambda distances: distances < 0.9)
    assert model.fit(store(X), store(X)).predict(X[:0]).shape == (0, 2)


@pytest.mark.parametrize("form", [pd.DataFrame.to_numpy, lambda frame: frame.to_numpy().tolist()])
def test_objects_with_text_are_read_as_their_frame(engine, form):
    queries = FRAME[::-1].replace("blue", "green")[:3]
    expected = adm.pairwise_distances(queries, FRAME, metric="gower")
    for pair in (form(queries), FRAME), (queries, form(FRAME)), (form(queries), form(FRAME)):
        assert_array_equal(adm.pairwise_distances(*pair, metric="gower"), expected)
        assert_array_equal(adm.knn(*pair, k=4, metric="gower")[0], np.sort(expected))
    with pytest.raises(ValueError, match=r"'x1' holds levels.*gower"):
        adm.knn(form(FRAME), k=1)


def test_an_empty_frame_of_queries():
    assert adm.knn(FRAME[:0], FRAME, k=2, metric="gower")[1].shape == (0, 2)
    assert adm.knn(pd.DataFrame(X)[:0], X, k=2)[1].shape == (0, 2)


@pytest.mark.parametrize("name", ["Regressor", "RegressorCV", "Classifier", "ClassifierCV"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("on_host", [False, True])
def test_later_changes_to_targets_and_weights_do_not_show(backend, name, dtype, on_host):
    if backend.name == "jax" and not on_host:
        pytest.skip("JAX arrays cannot be changed")
    make = np.array if on_host else backend.asarray
    y, weights = make(np.arange(20) % 3, dtype), make(np.arange(1, 21) / 20)
    model = getattr(adm, f"KNeighbors{name}")().fit(backend.asarray(X), y, weights)
    before = backend.numpy(model.predict(None))
    y[:] = 0
    weights[:10] = 0
    assert_array_equal(backend.numpy(model.predict(None)), before)


@pytest.mark.parametrize("store", [np.asarray, da.from_array])
@pytest.mark.parametrize("form", [np.array, pd.Series])
def test_nor_do_changes_to_a_series_or_beside_dask_rows(store, form):
    y, weights = form(X[:, 0].copy()), form(X[:, 1].copy())
    model = adm.KNeighborsRegressor().fit(store(X), y, weights)
    before = model.predict(X)
    y[:] = 0
    weights[:10] = 0
    assert_array_equal(model.predict(X), before)


@pytest.fixture
def searched(monkeypatch):
    """With 100 MB free: the number of queries in each search."""
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    sizes, find = [], Searcher.find
    monkeypatch.setattr(Searcher, "find", lambda *args: sizes.append(len(args[1])) or find(*args))
    return sizes


def test_results_that_cannot_fit_are_refused_before_the_search(searched):
    rows = np.arange(8000.0)[:, None]
    voting = adm.KNeighborsClassifier().fit(rows, np.arange(8000))
    averaging = adm.KNeighborsRegressor(1).fit(rows[:2], np.ones((2, 4000)))
    for call in voting.predict_proba, averaging.predict, lambda X: voting.kneighbors_graph(X, 4000):
        with pytest.raises(MemoryError, match="8,000 rows"):
            call(rows)
    assert not searched
    with pytest.raises(MemoryError, match="Lower the radius"):
        adm.NearestNeighbors(radius=np.inf).fit(rows).radius_neighbors()
    assert max(searched) == 32


@pytest.mark.parametrize("method", ["predict", "radius_neighbors_graph"])
def test_scratch_keeps_to_the_limit(engine, method):
    rng = np.random.default_rng(0)
    kind = adm.KNeighborsClassifier() if method == "predict" else adm.NearestNeighbors(radius=0.01)
    call = getattr(kind.fit(rng.random((200, 2)), np.arange(200)), method)
    queries = rng.random((20_000, 2))
    call(queries[:5])
    with adm.config_context(memory_limit=2**22, n_threads=1):
        tracemalloc.start()
        call(queries)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1.5 * 2**22


def test_a_radius_in_blocks_and_with_one_bar(backend, engine, capsys):
    rows = backend.asarray(np.random.default_rng(0).integers(0, 3, (150, 1)))
    model = adm.NearestNeighbors(radius=0).fit(rows)
    whole = model.radius_neighbors_graph()
    with adm.config_context(memory_limit=2**17):
        in_blocks = model.set_params(verbose=True).radius_neighbors_graph()
    assert_array_equal(in_blocks.indices, whole.indices)
    assert_array_equal(in_blocks.indptr, whole.indptr)
    (bar,) = capsys.readouterr().err.rstrip("\n").split("\n")
    assert "150/150" in bar.split("\r")[-1]
