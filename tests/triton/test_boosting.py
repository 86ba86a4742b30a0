"""The kernels that boost without a wait grow the same models as array code."""

import re

import numpy as np
import pytest

import agnostic_dm as adm

from ..boosting.helpers import for_loss, table
from ..boosting.test_same_everywhere import assert_reproduced
from ..boosting.test_traffic import of_a_round
from ..tree.helpers import mixed_table

KERNELS = {"plant", "count_smaller_child", "scan_children", "choose_leaf", "route_rows"}
COMMON = {"categorical_features": [2, 3, 4], "max_leaf_nodes": 9, "min_samples_leaf": 3}


def launched(launches):
    return {kernel.__name__ for kernel, *_ in launches}


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("two", {"monotonic_cst": [1, -1, 0, 0, 0], "l2_regularization": 0.3}),
        ("gamma", {"interaction_cst": [[0, 2], [2, 3]], "learning_rate": 1.0}),
        ("poisson", {"interaction_cst": "pairwise", "max_features": 0.3}),
        ("three", {"max_features": 0.6, "max_depth": 3}),
        ("quantile", {"monotonic_cst": [1, 0, 0, 0, 0]}),
        ("squared_error", {"max_leaf_nodes": None, "min_samples_leaf": 7}),
    ],
)
def test_same_model(backend, launches, loss, options):
    X, y = mixed_table(6, 130)
    model, y = for_loss(loss, y, max_iter=3, early_stopping=True, **COMMON | options)
    assert_reproduced(backend, model, X, y, np.arange(130) % 4 * 0.7, engine="triton")
    assert launched(launches) >= KERNELS


def test_rows_and_features_that_span_several_programs(backend):
    X, y = table(n_rows=2500)
    X = np.c_[np.random.default_rng(0).integers(3, size=(2500, 15)), X]
    model, y = for_loss("three", y, max_iter=1)
    assert_reproduced(backend, model, X, y, None, engine="triton")


def test_equal_gains_go_breadth_first(backend):
    X = (np.arange(64)[:, None] >> np.arange(6) & 1).astype(float)
    model, y = for_loss("squared_error", X @ np.ones(6), max_leaf_nodes=6, min_samples_leaf=1)
    assert_reproduced(backend, model.set_params(max_iter=1), X, y, None, engine="triton")


def test_rounds_that_ran_ahead_of_early_stopping_are_dropped(backend):
    X, y = table(n_rows=100)
    model, y = for_loss("squared_error", y, early_stopping=True, n_iter_no_change=2)
    model.set_params(max_iter=30, learning_rate=1.0)
    assert len(model.fit(X, y).train_score_) < 10
    assert_reproduced(backend, model, X, y, None, engine="triton")


@pytest.mark.parametrize(("max_bins", "memory_limit"), [(None, 2**26), (255, 2**16)])
def test_array_code_takes_what_the_kernels_cannot_hold(backend, launches, max_bins, memory_limit):
    X, y = table(n_rows=1300)
    model, y = for_loss("two", y, max_iter=1, max_bins=max_bins)
    assert_reproduced(backend, model, X, y, None, engine="triton", memory_limit=memory_limit)
    assert not launched(launches) & KERNELS


def test_kernels_compile_for_real_gpus_and_round_as_the_cpu_does(backend, compile_launches):
    X, y = mixed_table(6, 130)
    model, y = for_loss("two", y, max_iter=1, max_leaf_nodes=2, early_stopping=True)
    with adm.config_context(engine="triton"):
        model.fit(backend.asarray(X), y)
    ptx = compile_launches()
    for text in (text for name in [*KERNELS, "_map"] for text in ptx[name]):
        # The assembler may fuse a product or a sum that names no rounding.
        operations = set(re.findall(r"\b(?:fma|mad|mul|add|sub|div)\S*\.f(?:64|32)", text))
        assert operations <= {"mul.rn.f64", "add.rn.f64", "sub.rn.f64", "div.rn.f64"}


@pytest.mark.parametrize(
    ("early_stopping", "n_rounds", "most_launches", "most_waits"),
    [(False, 1, 250, 0), (True, 10, 350, 0.1)],
)
def test_a_round_does_not_wait(
    backend, launches, early_stopping, n_rounds, most_launches, most_waits
):
    if not backend.name.startswith("torch"):
        pytest.skip("counts torch's calls")
    options = {"early_stopping": early_stopping, "launches": launches, "missing": 0.1}
    calls, waits = of_a_round(backend, "triton", "two", n_rounds, **options)
    assert calls <= most_launches
    assert waits <= most_waits
