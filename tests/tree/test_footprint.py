"""Trees that cannot fit in memory are refused, and those that can are not."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import agnostic_dm as adm
from agnostic_dm._trees.growing.builder import TreeBuilder

pytestmark = pytest.mark.filterwarnings("ignore:.*classes:UserWarning")


@pytest.fixture(autouse=True)
def little_memory(monkeypatch, backend):
    if backend.name in ("cupy", "cupy-stand-in", "torch-cuda"):
        pytest.skip("it pretends that the host has little memory")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2 * 10**8))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))


@pytest.mark.parametrize(
    ("model", "n_rows", "n_targets", "message"),
    [
        (adm.DecisionTreeClassifier(), 100_000, 0, "a tree of 50,000 or more leaves with 50,000"),
        (
            adm.DecisionTreeClassifier(min_samples_leaf=5, max_bins=99),
            9000,
            0,
            "1,000 or more leaves",
        ),
        (adm.DecisionTreeClassifier(max_bins=None), 100_000, 0, "Lower max_bins"),
        (adm.RandomForestClassifier(500, n_jobs=1), 1000, 0, "500 trees of .* 500 classes"),
        (adm.DecisionTreeRegressor(), 3000, 2000, "leaves with 2,000 targets"),
    ],
    ids=["classes", "large leaves", "bins", "trees", "targets"],
)
def test_refused_before_a_node_is_grown(
    backend, engine, monkeypatch, model, n_rows, n_targets, message
):
    monkeypatch.delattr(TreeBuilder, "add_nodes")
    rng = np.random.default_rng(0)
    y = rng.random((n_rows, n_targets)) if n_targets else np.arange(n_rows) // 2
    with pytest.raises(MemoryError, match=message):
        model.fit(backend.asarray(rng.random((n_rows, 4))), y)


@pytest.mark.parametrize(("n_values", "max_depth"), [(2, None), (4, 1)])
def test_a_small_tree_of_many_classes_is_grown(backend, engine, n_values, max_depth):
    if backend.name == "strict":
        pytest.skip("a call for each class makes this take minutes")
    X = backend.asarray(np.arange(3000)[:, None] % n_values)
    model = adm.DecisionTreeClassifier(max_depth=max_depth).fit(X, np.arange(3000))
    assert model.get_n_leaves() == 2
