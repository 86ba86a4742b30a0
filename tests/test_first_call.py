"""When "auto" turns from array code to the kernels."""

import sys
from collections import Counter

import pytest

from agnostic_dm import _engines
from agnostic_dm._arrays import HOST
from agnostic_dm._engines.numba import ledger

pytestmark = pytest.mark.long


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Call it to start one more process of a fresh installation."""
    monkeypatch.delitem(sys.modules, "agnostic_dm._engines.numba.linear", raising=False)
    monkeypatch.setattr(ledger, "_path", lambda family: tmp_path / family)

    def start():
        monkeypatch.setattr(_engines, "_small_calls", Counter())
        monkeypatch.setattr(ledger, "_ticks_in_process", Counter())
        ledger.note_compiled.cache_clear()

    start()
    yield start
    ledger.note_compiled.cache_clear()


def chosen(*, small=False, lost_seconds=0.0):
    return _engines.choose_engine("linear", HOST, small=small, lost_seconds=lost_seconds).name


def test_lost_time_adds_up_over_processes_until_it_pays_for_compiling(new_process):
    names = []
    for _ in range(4):
        new_process()
        names.append(chosen(lost_seconds=2))
    assert names == ["portable", "portable", "numba", "numba"]


def test_a_long_job_compiles_at_once_and_later_ones_use_that(new_process):
    assert chosen(lost_seconds=60) == "numba"
    new_process()
    assert chosen() == "numba"


def test_small_calls_load_the_kernels_after_a_hundred(new_process):
    ledger.note_compiled("linear")
    assert [chosen(small=True) for _ in range(102)] == ["portable"] * 100 + ["numba"] * 2


def test_small_calls_compile_them_much_later(new_process):
    assert [chosen(small=True) for _ in range(600)] == ["portable"] * 599 + ["numba"]


def test_without_a_folder_each_process_counts_for_itself(new_process, monkeypatch, tmp_path):
    monkeypatch.setattr(ledger, "_path", lambda family: tmp_path / "absent" / family)
    assert [chosen(lost_seconds=3) for _ in range(2)] == ["portable", "numba"]
    new_process()
    assert chosen(lost_seconds=3) == "portable"
