"""A ceiling on the keys is only a guess."""

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._neighbors.search import blocks

from .oracle import assert_exact, one_decimal


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("rank", [1, 8, None], ids=["too low", "borderline", "usual"])
def test_no_result_depends_on_the_ceiling(backend, engine, monkeypatch, rank, n_threads):
    usual = blocks._rank_in_sample
    monkeypatch.setattr(blocks, "_rank_in_sample", lambda k: rank or usual(k))
    rows = np.sort(one_decimal(0, 30_000, 20), axis=0)
    rows[::2] = one_decimal(1, 15_000, 20)
    with adm.config_context(n_threads=n_threads):
        assert_exact(backend, one_decimal(2, 40, 20), rows, 130)


def test_many_neighbours_among_few_distinct_rows(backend, engine):
    rows = np.random.default_rng(0).integers(3, size=(40_000, 4)).astype(float)
    assert_exact(backend, rows[:60], rows, 200)
