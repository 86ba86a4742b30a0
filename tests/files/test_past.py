"""What earlier releases saved, pickled and grew still holds."""

import gzip
import json
import pickle
from functools import cache

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._export.records import VERSION

from . import past
from .models import SAVED

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=sorted(SAVED.glob("version-*/past")), ids=lambda path: path.parent.name)
def folder(request):
    return request.param


@cache
def answers_in(folder):
    answers = json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))
    if folder.parent.name == "version-3":
        # This model's further round raises the held-out loss, so early stopping does not keep it.
        boosted = answers["boosting-numbers-array"]
        boosted["more rounds"] = boosted["predict"]
    return answers


def skip_later_case(folder, name):
    if name not in answers_in(folder) and folder.parent.name != f"version-{VERSION}":
        pytest.skip("the estimator came after this version")


def unpickle(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_same(found, expected, where="", tolerance=1e-9):
    """A result may have gained fields."""
    if isinstance(expected, dict):
        tolerance = 1e-5 if expected.get("dtype") == "f4" else tolerance
        for key, value in expected.items():
            assert_same(found[key], value, f"{where}/{key}", tolerance)
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, where, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, tolerance, tolerance, nan_ok=True), where
    elif where.endswith(("/export_text", "/first tree")):  # Version 1 took weight for rows.
        assert found.replace("the weight of ", "") == expected.replace("the weight of ", ""), where
    else:
        assert found == expected, where


@pytest.mark.parametrize("name", past.SAVABLE)
def test_a_file_answers_as_it_did(folder, name):
    skip_later_case(folder, name)
    model = adm.load(folder / f"{name}.safetensors")
    assert_same(past.observe(name, model), answers_in(folder)[name])


@pytest.mark.parametrize("name", past.CASES)
@pytest.mark.long
def test_a_pickle_answers_as_it_did(folder, name):
    skip_later_case(folder, name)
    if name == "dask-rows" and not pytest.importorskip("dask").__version__.startswith("2026.11"):
        pytest.skip("it holds a graph of Dask 2026.11, which other releases need not read")
    model = unpickle(folder, name)
    assert (type(model), model.note) == (type(past.CASES[name][0]), "my own")
    model = pickle.loads(pickle.dumps(model))
    assert_same(past.observe(name, model), answers_in(folder)[name])


def test_other_pickles(folder):
    assert unpickle(folder, "unfitted").fit(past.ARRAY, past.CODES).apply(past.ARRAY).shape[1] == 7
    expected = answers_in(folder)
    found = past.observe("regression-frame", unpickle(folder, "oldest-protocol"))
    assert_same(found, expected["regression-frame"])
    summary, tree = unpickle(folder, "results")
    assert_same(past.plain(summary), expected["regression-frame"]["summary"])
    assert_same(past.plain(tree.logworth), expected["tree-classes-frame"]["logworth"])


def test_pickled_results_print_as_they_did():
    results = unpickle(SAVED / "version-3" / "past", "all-results")
    assert len(results) == 17
    for result, text in results:
        if isinstance(result, adm.results.LstsqResult):  # It printed its fields then.
            assert repr(result.solution) in text
        else:
            assert repr(pickle.loads(pickle.dumps(result))) == text


@pytest.mark.parametrize("name", past.ON_TORCH)
def test_a_pickle_of_tensors_holds_tensors(torch, folder, name):
    predicted = unpickle(folder, f"{name}-torch").predict(torch.tensor(past.ARRAY))
    assert_same(past.plain(predicted.numpy()), answers_in(folder)[name]["predict"])


@pytest.mark.parametrize("name", past.MODULES)
def test_a_pickled_torch_module_answers_as_it_did(torch, folder, name):
    module, expected = torch.load(folder / f"{name}.pt", weights_only=False), answers_in(folder)
    found = module(module.encode(past.CASES[name][1])).numpy()
    assert_same(past.plain(found), expected[name].get("predict_proba", expected[name]["predict"]))


@pytest.mark.parametrize("seed", range(len(past.SEEDED)))
def test_a_seed_grows_the_trees_that_it_grew(backend, engine, seed):
    # The last column has 20 levels, which forests have ranked since version 4.
    version = 4 if 6 in past.SEEDED[seed][1].get("categorical_features", ()) else 1
    expected = json.loads((SAVED / f"version-{version}" / "past" / "trees.json").read_text())
    assert past.digest_of_trees(past.grow(seed, backend.asarray)) == expected[seed]


def test_every_estimator_is_pinned_on_an_array_and_on_a_frame():
    pinned = {(type(m).__name__, isinstance(X, np.ndarray)) for m, X, *_ in past.SAVABLE.values()}
    estimators = [name for name in adm.__all__ if name[0].isupper()]
    assert pinned == {(name, on_array) for name in estimators for on_array in (True, False)}
