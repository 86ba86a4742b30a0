"""Files and pickles hold a model's record, and none of its classes."""

import copy
import dataclasses
import io
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._estimators.base import fitted_model
from agnostic_dm._export import records

from . import past
from .models import SAVED


def our_modules_in(pickled):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Watching(io.BytesIO(pickled)).load()
    return {module for module in named if module.startswith("agnostic_dm")}


@pytest.mark.parametrize("name", past.CASES)
def test_a_pickle_names_one_module_of_ours_at_most(name):
    expected = set() if name == "subclass" else {"agnostic_dm"}
    assert our_modules_in(pickle.dumps(past.fit(name))) == expected


def test_a_pickled_result_names_only_the_module_of_results():
    X, y = past.ARRAY, past.Y
    tree = adm.DecisionTreeRegressor(max_depth=2).fit(X, y)
    forest = adm.RandomForestRegressor(20, max_depth=2).fit(X, y)
    line = adm.LinearRegression().fit(X, y)
    counts = adm.PoissonRegressor(alpha=0).fit(X, y)
    results = [
        *(counts.summary(), counts.anova(X, y), adm.glm(X, y, family="poisson")),
        *(line.anova(), line.diagnostics(X, y), line.predict_interval(X), line.summary()),
        *(line.test("x0"), adm.lstsq(X, y), adm.KNeighborsRegressorCV([1]).fit(X, y).curve_),
        *(tree.describe(), tree.rules(), tree.partial_dependence(X, 0), tree.shap_values(X)),
        *(tree.split_report(X, y), tree.subtree_sequence(X, y), tree.tree_),
        *(tree.cost_complexity_pruning_path(X, y), tree.prune_cv(X, y, cv=2).cv_path_),
        *(forest.oob_curve(X, y), forest.oob_permutation_importance(X, y)),
        *(forest.proximity(X, k=1), adm.split_search(X, y, criterion="squared_error")),
        adm.HistGradientBoostingRegressorCV(max_iter=1).fit(X, y).curve_,
        adm.knn(X, k=1),
    ]
    assert {type(result).__name__ for result in results} == set(adm.results.__all__)
    for result in results:
        pickled = pickle.dumps(result)
        assert our_modules_in(pickled) == {"agnostic_dm.results"}
        for copied in pickle.loads(pickled), copy.copy(result), copy.deepcopy(result):
            assert (type(copied), repr(copied)) == (type(result), repr(result))


@pytest.mark.parametrize("name", [name for name in adm.__all__ if name[0].isupper()])
def test_an_unfitted_estimator_is_pickled_by_its_public_name(name):
    model = getattr(adm, name)()
    for dumps in pickle.dumps, pytest.importorskip("cloudpickle").dumps:
        assert our_modules_in(dumps(model)) == {"agnostic_dm"}
        assert pickle.loads(dumps(model)).get_params() == model.get_params()


def test_joblib_stores_a_model_by_its_public_name():
    model, file = past.fit("regression-array"), io.BytesIO()
    joblib.dump(model, file)
    assert b"agnostic_dm._" not in file.getvalue()
    np.testing.assert_array_equal(joblib.load(io.BytesIO(file.getvalue())).coef_, model.coef_)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_what_is_the_callers_own(backend, again):
    X = backend.asarray(past.ARRAY)
    for model in past.OwnForest(2), adm.KNeighborsRegressor(weights=past.gaussian):
        model.fit(X, past.Y).notes = ["mine"]
        copied = again(model)
        assert (type(copied), copied.get_params()) == (type(model), model.get_params())
        assert copied.notes == model.notes
        assert copied.notes is not model.notes
        np.testing.assert_array_equal(*(backend.numpy(m.predict(X)) for m in (copied, model)))


@pytest.mark.long
def test_an_old_pickle_opens_before_the_package_is_imported():
    code = "import pickle, sys; print(*(type(pickle.load(open(p, 'rb'))) for p in sys.argv[1:]))"
    paths = [SAVED / "version-1" / "past" / f"{name}.pickle" for name in ("vote-frame", "results")]
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert str(adm.KNeighborsClassifier) in done.stdout, done.stderr


def test_a_record_from_a_later_release_is_refused(monkeypatch):
    model = past.fit("regression-array")
    with monkeypatch.context() as later:
        later.setattr(records, "VERSION", 99)
        pickled = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"later release\. Upgrade"):
        pickle.loads(pickled)


def groups(layout):
    if isinstance(layout, list | tuple):
        yield from groups(layout[0])
    elif hasattr(layout, "layouts"):
        yield layout
        for part in layout.layouts.values():
            yield from groups(part)


def test_the_record_holds_every_field_and_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "saving.md").read_text(encoding="utf-8")
    not_stored = {"home", "shares_rows"}  # A record is the same wherever its arrays came from.
    for group in (group for layout in records.LAYOUTS.values() for group in groups(layout)):
        kind = group.build
        fields = set(getattr(kind, "_fields", None) or kind.__dataclass_fields__)
        assert set(group.layouts) == fields - not_stored
        assert set(group.layouts) <= set(re.findall(r"`(\w+)`", manual))


def test_a_fitted_model_is_frozen_but_classes_can_be_renamed(tmp_path):
    model = past.fit("tree-classes-array")
    before, predicted = fitted_model(model), model.predict(past.ARRAY)
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.seed = 1
    model.classes_ = np.array(["no", "yes"])
    assert before.classes.tolist() == [False, True]
    adm.save(model, tmp_path / "model")
    renamed = adm.load(tmp_path / "model").predict(past.ARRAY)
    np.testing.assert_array_equal(renamed == "yes", predicted)
    assert model.fit(past.ARRAY, past.CODES).n_classes_ == len(set(past.CODES))
