"""CuPy blocks: tasks follow them to their device and share it, and the client needs none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._arrays import memory_limit_at, place_of
from agnostic_dm._data.dask_tasks import task
from agnostic_dm._trees.forest import on_dask

dask = pytest.importorskip("dask")

X = np.c_[np.random.default_rng(0).normal(size=(90, 2)).round(1), np.arange(90) % 3]
Y = X[:, 0] * X[:, 1] + X[:, 2]
MODELS = [
    adm.LinearRegression(),
    adm.LeastSquaresClassifier(),
    adm.KNeighborsClassifier(metric="gower", categorical_features=[2]),
    adm.KNeighborsRegressor(),
    adm.RandomForestClassifier(2, max_depth=3, categorical_features=[2], random_state=0),
]


@pytest.fixture(autouse=True)
def cupy(backend):
    if not backend.name.startswith("cupy"):
        pytest.skip("needs --backend cupy or cupy-stand-in")
    import cupy

    with dask.config.set(scheduler="threads", num_workers=2):
        yield cupy


def uploaded(values, devices, meta):
    """Three blocks, each of which a task puts on its own device."""
    import cupy
    import dask.array as da

    def upload(block, block_id=None):
        with cupy.cuda.Device(devices[block_id[0]]):
            return cupy.asarray(block)

    blocks = da.from_array(values, chunks=(len(values) // 3, *values.shape[1:]))
    lazy = blocks.map_blocks(upload, meta=blocks._meta)
    return da.Array(lazy.dask, lazy.name, lazy.chunks, meta=meta.astype(values.dtype))


def target_of(model):
    return (Y > 1) * 7 if is_classifier(model) else Y


@pytest.mark.parametrize("devices", [(1, 1, 1), (0, 1, 0)])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_tasks_run_on_the_device_of_their_blocks(cupy, model, devices):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two devices")
    with cupy.cuda.Device(devices[0]):
        meta = cupy.empty((0, 0))
        rows = uploaded(X, devices, meta)
    y = target_of(model)
    fitted = clone(model).fit(rows, y)
    blocks = dask.compute(*fitted.predict(rows).to_delayed())
    found = np.concatenate([block.get() for block in blocks])
    assert_allclose(found, clone(model).fit(X, y).predict(X), atol=1e-13)


@pytest.fixture
def client_without_gpu(backend, monkeypatch):
    """Dask's threads are the workers. This thread fails if it makes, or is handed, a GPU array."""
    if backend.name != "cupy-stand-in":
        pytest.skip("needs --backend cupy-stand-in")
    import threading

    from cupy import ndarray

    def on_workers_only(array, name):
        assert threading.current_thread() is not threading.main_thread(), "the client used a GPU"
        return object.__getattribute__(array, name)

    monkeypatch.setattr(ndarray, "__getattribute__", on_workers_only)
    return lambda values: uploaded(values, (0, 0, 0), np.empty((0,) * values.ndim))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_array_that_says_numpy_gets_numpy_models_and_answers(client_without_gpu, model):
    rows, y = client_without_gpu(X), target_of(model)
    found = clone(model).fit(rows, client_without_gpu(y)).predict(rows).compute()
    assert type(found) is np.ndarray
    assert_allclose(found, clone(model).fit(X, y).predict(X), atol=1e-13)


def test_an_array_that_says_numpy_gets_numpy_solutions(client_without_gpu):
    found = adm.lstsq(client_without_gpu(X), Y).solution
    assert_allclose(found, adm.lstsq(X, Y).solution, strict=True)
    A, b = X.reshape(6, 15, 3), Y.reshape(6, 15)
    found = adm.lstsq(client_without_gpu(A), client_without_gpu(b)).solution.compute()
    assert_allclose(found, adm.lstsq(A, b).solution, strict=True)


def test_tasks_that_run_at_once_share_the_card(backend, monkeypatch):
    monkeypatch.setattr("agnostic_dm._arrays.devices.free_gpu_memory", lambda place: 2**33)

    def limit(block):
        return memory_limit_at(place_of(block))

    block = backend.asarray(X)
    assert task(limit, block).compute(scheduler="synchronous") == 2**31
    assert task(limit, block).compute() == 2**30
    with adm.config_context(memory_limit=123):
        assert task(limit, block).compute() == 123


def test_a_task_grows_many_trees_however_many_rows_they_have(blocked, monkeypatch):
    groups, grow = [], on_dask.grow_forest

    def noted(engine, bins, targets, sampler, seeds, growth):
        groups.append(len(seeds))
        return grow(engine, bins, targets, sampler, seeds, growth)

    monkeypatch.setattr(on_dask, "_ROWS_PER_TASK", len(X))
    monkeypatch.setattr(on_dask, "grow_forest", noted)
    adm.RandomForestRegressor(10, max_depth=1).fit(blocked(X, 30), Y)
    assert_array_equal(groups, [5, 5])
