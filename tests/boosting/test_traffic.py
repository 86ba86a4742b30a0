"""What a round of 31 leaves asks of a device."""

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._engines.contract.tree_state import LEAF

from ..traffic import traffic_of
from .helpers import for_loss, table


def of_a_round(backend, engine, loss, n_rounds, missing=0.0, launches=(), **options):
    """Calls and waits a round, from the difference between a fit and one twice as long."""
    X, y = table(n_rows=400, missing=missing)
    options |= {"max_leaf_nodes": 31, "min_samples_leaf": 2, "n_iter_no_change": 99}
    model, y = for_loss(loss, y, **options)
    X, y = backend.asarray(X), backend.asarray(y)
    counts = []
    for max_iter in n_rounds, 2 * n_rounds:
        n_before = len(launches)
        with adm.config_context(engine=engine, memory_limit=2**30):
            traffic = traffic_of(backend, lambda n=max_iter: model.set_params(max_iter=n).fit(X, y))
        counts.append([traffic.calls + len(launches) - n_before, len(traffic.waits)])
    trees = model._fitted.trees
    assert trees.n_leaves == 31 * trees.n_trees
    return np.diff(counts, axis=0)[0] / n_rounds


@pytest.mark.parametrize(("loss", "missing"), [("squared_error", 0.0), ("two", 0.1)])
def test_array_code_waits_once_a_split(backend, loss, missing):
    if backend.name not in ("torch", "torch-cuda"):
        pytest.skip("needs --backend torch or torch-cuda")
    calls, waits = of_a_round(backend, "portable", loss, 2, missing)
    assert calls <= 2000
    assert waits <= 40


def test_array_code_counts_only_the_root_and_the_smaller_children(backend, monkeypatch):
    from agnostic_dm._engines.portable.boosting import grower

    counted, count_rows = [], grower.count_rows

    def noted(engine, block, amounts, rows):
        counted.append(rows.shape[0])
        return count_rows(engine, block, amounts, rows)

    monkeypatch.setattr(grower, "count_rows", noted)
    X, y = table(n_rows=400)
    with adm.config_context(engine="portable"):
        model = for_loss("squared_error", y, max_iter=1)[0].fit(backend.asarray(X), y)
    trees = model.to("numpy")._fitted.trees
    left, sizes = trees.children_left[trees.children_left != LEAF], trees.n_node_samples
    assert counted[0] == 400
    assert set(counted[1:]) < set(np.minimum(sizes[left], sizes[left + 1]))
