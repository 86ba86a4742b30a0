"""Everything that answers row by row keeps to the memory limit, refuses early, and has a bar."""

import tracemalloc

import numpy as np
import pytest

import agnostic_dm as adm

LIMIT = 2**20
N_CLASSES = 200


@pytest.fixture(scope="module")
def table():
    return np.random.default_rng(0).normal(size=(20_000, 3))


@pytest.fixture(scope="module")
def forest(table):
    y = np.arange(1000) % N_CLASSES
    return adm.RandomForestClassifier(3, max_depth=4, random_state=0).fit(table[:1000], y)


def scratch_bytes(call):
    call()  # Kernels load, and routes are prepared.
    tracemalloc.start()
    try:
        result = call()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept, result


CALLS = {
    "predict": lambda model, X: model.predict(X),
    "predict_proba": lambda model, X: model.predict_proba(X),
    "predict_log_proba": lambda model, X: model.predict_log_proba(X),
    "apply": lambda model, X: model.apply(X),
    "contributions": lambda model, X: model.contributions(X[:3000])[1],
    "partial_dependence": lambda model, X: model.partial_dependence(X, 0, resolution=2).average,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.long
def test_many_classes_stay_near_the_limit(name, forest, table, engine):
    whole = CALLS[name](forest, table)
    with adm.config_context(memory_limit=LIMIT):
        used, result = scratch_bytes(lambda: CALLS[name](forest, table))
    assert used < 2 * LIMIT
    np.testing.assert_allclose(result, whole, rtol=len(table) * 2.0**-53)  # a sum over the rows


@pytest.mark.parametrize("name", ["predict_proba", "predict_log_proba", "contributions"])
def test_a_result_that_cannot_fit_is_refused(name, forest):
    rows = np.broadcast_to(np.zeros(3, np.int8), (10**10, 3))
    with pytest.raises(MemoryError, match="blocks of rows"):
        getattr(forest, name)(rows)


def test_blocks_give_the_same_classes_on_every_library(forest, table, backend):
    X = backend.asarray(table[:500])
    model = forest.to(X)
    with adm.config_context(memory_limit=2**17):
        found = backend.numpy(model.predict(X))
    np.testing.assert_array_equal(found, forest.predict_proba(table[:500]).argmax(axis=1))


def test_a_subclass_predicts_from_its_own_probabilities():
    class Contrary(adm.DecisionTreeClassifier):
        def predict_proba(self, X):
            return 1 - super().predict_proba(X)

    assert Contrary().fit([[0], [1]], [0, 1]).predict([[0], [1]]).tolist() == [1, 0]


@pytest.mark.parametrize("name", CALLS)
def test_the_bar_reaches_its_end(name, forest, table, capsys):
    loud = forest.to("numpy").set_params(verbose=True)
    with adm.config_context(memory_limit=LIMIT):
        CALLS[name](loud, table[:1000])
    bars = capsys.readouterr().err
    assert "100%" in bars.rstrip().split("\r")[-1]
    assert bars.count("\n") == 1
