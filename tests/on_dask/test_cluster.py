"""Two worker processes on the loopback address give one machine's answers, even if one dies."""

import itertools
import os
import signal
import time
from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.base import clone

import agnostic_dm as adm

from ..tree.helpers import assert_same_trees

pytestmark = pytest.mark.long

X = np.random.default_rng(0).normal(size=(600, 4)).round(2)
Y = X[:, 0] * X[:, 1] + X[:, 2]


@pytest.fixture(scope="module")
def client(block_library):
    import dask
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with (
        # Dask retires a worker for good if it is absent this long after it died. With the default
        # of 15 s, that can hit a worker that a later test has just killed again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["calm", "a worker dies"])
def rows(request, client, blocked, tmp_path):
    """`rows(n)` is X, of which one block kills the worker that reads it for the nth time."""
    client.wait_for_workers(2, timeout=120)
    log, dies = tmp_path / "reads", request.param != "calm"

    def make(fatal_read):
        def read(block, block_id=None):
            if block_id == (4, 0):
                with log.open("a") as file:
                    print(os.getpid(), file=file)
                if dies and len(log.read_text().split()) == fatal_read:
                    os._exit(1)
            return block

        source = blocked(X, (100, 4))
        return source.map_blocks(read, meta=source._meta)

    yield make
    readers = log.read_text().split()
    assert str(os.getpid()) not in readers
    assert not dies or len(set(readers)) > 1


def test_least_squares(rows):
    ours, expected = adm.LinearRegression().fit(rows(1), Y), adm.LinearRegression().fit(X, Y)
    np.testing.assert_allclose(ours.summary().to_frame()["p"], expected.summary().to_frame()["p"])
    np.testing.assert_allclose(ours.to("numpy").coef_, expected.coef_)


def test_neighbours(backend, blocked, rows):
    model = adm.KNeighborsRegressor().fit(rows(1), Y)
    found = model.predict(blocked(X + 0.5, 300)).compute()
    np.testing.assert_array_equal(backend.numpy(found), clone(model).fit(X, Y).predict(X + 0.5))


def test_forest(backend, rows, capsys):
    model = adm.RandomForestClassifier(6, max_bins=8, verbose=True, random_state=0)
    lazy = rows(2)  # the pass that bins the blocks and grows the trees
    model.fit(lazy, Y > 0)
    assert "6/6" in capsys.readouterr().err
    assert_same_trees(model, expected := clone(model).fit(X, Y > 0))
    found = model.predict_proba(lazy).compute()
    np.testing.assert_array_equal(backend.numpy(found), expected.predict_proba(X))


def test_persisted_blocks_outlive_a_fit_and_a_failed_one(client, blocked):
    held = blocked(X, (100, 4)).persist()
    model = adm.RandomForestRegressor(2, random_state=0)
    first = clone(model).fit(held, Y)
    with pytest.raises(ValueError, match="y contains infinity"):
        model.fit(held, Y + np.inf)
    assert_same_trees(model.fit(held, Y), first)


def test_a_table_too_large_for_a_worker_is_refused_at_once(client):
    import dask.array as da

    huge = da.zeros((10**8, 100), chunks=(10**7, 100))
    with pytest.raises(MemoryError, match=r"36\.0 GB, and a worker has 2\.0 GB\. Raise n_shards"):
        adm.RandomForestRegressor().fit(huge, huge[:, 0])
    client.wait_for_workers(2, timeout=120)
    with pytest.raises(MemoryError, match=r"7\.4 GB, and a worker has 2\.0 GB\. Add workers"):
        adm.HistGradientBoostingRegressor().fit(huge, huge[:, 0])


def test_a_task_keeps_to_one_thread(client):
    from threadpoolctl import threadpool_info

    from agnostic_dm._data.dask_tasks import task
    from agnostic_dm._runtime.threads import thread_count

    def threads():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {thread_count(), *blas}

    with adm.config_context(n_threads=8):
        assert task(threads).compute() == task(threads).compute(scheduler="threads") == {1}


@pytest.mark.parametrize("event", ["none", "a worker dies", "an interrupt"])
def test_boosting(client, blocked, monkeypatch, event):
    from agnostic_dm._trees.boosting import fitting

    client.wait_for_workers(2, timeout=120)
    model = adm.HistGradientBoostingRegressor(max_iter=5, early_stopping=True, random_state=0)
    expected, rounds = clone(model).fit(X, Y), itertools.count()
    of_other_tests = keys_on_workers(client)

    def after_a_round(_count):
        if next(rounds) != 2:
            return
        holders = client.run(lambda dask_worker: os.getpid() * len(dask_worker.state.actors))
        assert list(map(bool, holders.values())) == [True, True]
        if event == "an interrupt":
            raise KeyboardInterrupt
        if event == "a worker dies":
            os.kill(min(holders.values()), signal.SIGKILL)

    monkeypatch.setattr(fitting, "advance", after_a_round)
    if event == "none":  # The actors then share their blocks among three threads.
        threads = dict.fromkeys(client.nthreads(), 3)
        monkeypatch.setattr(client, "nthreads", lambda: threads)
    with pytest.raises(KeyboardInterrupt) if event == "an interrupt" else nullcontext():
        held = client.persist(blocked(X, ((250, 0, 50, 300), 4)) + 0)
        model.fit(held, Y)
        assert float(held.sum().compute()) == pytest.approx(X.sum())
        np.testing.assert_array_equal(model.to("numpy").predict(X), expected.predict(X))
        assert model._fitted.history == expected._fitted.history
    client.cancel(held)
    for _ in range(100):  # Workers free their memory soon after, not at once.
        if not (left := keys_on_workers(client) - of_other_tests):
            break
        time.sleep(0.1)
    assert not left


def test_a_worker_dies_once_it_has_binned_its_rows(client, blocked, monkeypatch):
    from distributed import Future, wait

    client.wait_for_workers(2, timeout=120)
    gather, pids, killed = client.gather, client.run(os.getpid), []

    def gather_after_a_death(futures, **options):
        first = futures[0] if isinstance(futures, list) else None
        if not killed and isinstance(first, Future) and "Actor" in str(first.key):
            wait(first, timeout=120)
            killed.extend(client.who_has([first])[first.key])
            os.kill(pids[killed[0]], signal.SIGKILL)
            while first.status == "finished":
                time.sleep(0.05)
        return gather(futures, **options)

    monkeypatch.setattr(client, "gather", gather_after_a_death)
    model = adm.HistGradientBoostingRegressor(max_iter=2, random_state=0)
    assert_same_trees(clone(model).fit(blocked(X, (100, 4)), Y).to("numpy"), model.fit(X, Y))
    assert killed


@pytest.mark.parametrize(
    "model",
    [adm.HistGradientBoostingRegressor(max_iter=2), adm.RandomForestRegressor(2)],
    ids=["boosting", "forest"],
)
def test_fits_that_are_tasks_on_every_thread(client, model):
    import dask.array as da

    def fit(model, rows, targets):
        return model.fit(da.from_array(rows, (100, 4)), targets)

    client.wait_for_workers(2, timeout=120)
    model = clone(model).set_params(random_state=0)
    fits = [client.submit(fit, model, X, Y, workers=[at], pure=False) for at in client.nthreads()]
    for future in fits:
        assert_same_trees(future.result(timeout=120), clone(model).fit(X, Y))


def keys_on_workers(client):
    keys = client.run(lambda dask_worker: [*dask_worker.data, *dask_worker.state.actors])
    return set().union(*keys.values())
