"""Progress bars, interruption, and requests that cannot fit in memory."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import devices as memory
from agnostic_dm._runtime import threads
from agnostic_dm._trees.forest import fitting as growing

X = np.random.default_rng(0).normal(size=(70, 3))
Y = X[:, 0] + X[:, 1]


def use_a_forest(X, **verbose):
    forest = adm.RandomForestRegressor(7, max_depth=2, oob_score=True, **verbose)
    forest.fit(X, Y).oob_permutation_importance(X, Y)


@pytest.mark.parametrize(
    ("call", "ends"),
    [
        (use_a_forest, ["Growing: 100%", "Out of bag: 100%", "7/7"]),
        (lambda X, **v: adm.knn(X[None, ...], X[:, None, :], k=1, **v), ["4900/4900"]),
        (lambda X, **v: adm.KNeighborsRegressor(**v).fit(X, Y).predict(X[:9, :]), ["9/9"]),
        (lambda X, **v: adm.KNeighborsRegressorCV([2], **v).fit(X, Y), ["70/70"]),
        (lambda X, **v: adm.NearestNeighbors(**v).fit(X).radius_neighbors(), ["70/70"]),
    ],
)
def test_a_bar_runs_to_its_end_and_only_on_request(backend, capsys, call, ends):
    call(backend.asarray(X))
    assert capsys.readouterr() == ("", "")
    call(backend.asarray(X), verbose=True)
    shown = capsys.readouterr().err
    assert all(end in shown for end in ends)
    with pytest.raises(ValueError, match="verbose must be"):
        call(backend.asarray(X), verbose="yes")


def test_an_interrupt_stops_running_workers_of_nested_pools():
    started, stopped = threading.Barrier(3), []

    def work_for_ever(_):
        started.wait()
        try:
            for _ in range(10**8):
                threads.checkpoint()
        except threads.CancelledError:
            stopped.append(True)

    def task(index):
        if index:
            return threads.thread_map(work_for_ever, range(2), 2)
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.thread_map(task, range(2), 2)
    assert stopped == [True, True]


@pytest.mark.parametrize("warm_start", [False, True])
def test_an_interrupted_fit_leaves_the_earlier_forest(monkeypatch, warm_start):
    forest = adm.RandomForestRegressor(5, oob_score=True, warm_start=warm_start).fit(X, Y)
    before = forest.predict(X), forest.oob_score_

    def interrupt(_count):
        raise KeyboardInterrupt

    monkeypatch.setattr(growing, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=9).fit(X, Y)
    np.testing.assert_equal((forest.predict(X), forest.oob_score_), before)


def repeated(*shape):
    return np.broadcast_to(np.ones(shape[-1]), shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: adm.pairwise_distances(repeated(10**7, 1)),
        lambda: adm.knn(repeated(10**7, 1), k=10**6),
        lambda: adm.NearestNeighbors(n_neighbors=10**6).fit(repeated(10**7, 1)).kneighbors(),
        lambda: adm.RandomForestRegressor(10**12).fit(X, Y),
        lambda: adm.RandomForestRegressor(2).fit(X, Y).contributions(repeated(10**13, 3)),
        lambda: adm.lstsq(repeated(10**13, 4, 2), repeated(1, 4)),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(call):
    with pytest.raises(MemoryError, match=r"takes [\d,.]+ GB, and numpy .* GB free\. [A-Z]"):
        call()


def test_a_forest_is_refused_once_its_first_trees_show_its_size(monkeypatch):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    with adm.config_context(memory_limit=2**20), pytest.raises(MemoryError, match="max_depth"):
        adm.RandomForestRegressor(100_000).fit(X, Y)
