"""Every public docstring describes its parameters and results, and has an example that runs."""

import ast
import dataclasses
import doctest
import inspect
import re
from typing import Any

import pytest
from matplotlib import pyplot

import agnostic_dm as adm
from agnostic_dm._estimators.attributes import FittedAttribute
from agnostic_dm._model.report import Report

ORDER = ["Parameters", "Attributes", "Returns", "Raises", "See Also", "Notes", "Examples"]


def public_objects():
    """By name. A method that estimators share comes once, under the class that defines it."""
    found = {"Report.to_frame": Report.to_frame}
    for module in adm, adm.metrics, adm.plot, adm.results:
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                found[f"{module.__name__}.{name}".removeprefix("agnostic_dm.")] = value
    for estimator in filter(inspect.isclass, (getattr(adm, name) for name in adm.__all__)):
        for name, member in inspect.getmembers_static(estimator):
            function = member.fget if isinstance(member, property) else member
            is_ours = inspect.isfunction(function) and function.__module__.startswith("agnostic_dm")
            if is_ours and not name.startswith("_"):
                found[function.__qualname__] = function
    return found


PUBLIC = public_objects()
every_name = pytest.mark.parametrize("name", PUBLIC)


def sections_of(value):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def types_in(section):
    """Each name with the text after its colon. Several names may share a line."""
    lines = re.findall(r"^(\w+(?:, \w+)*)(?: : (.*))?$", section, re.MULTILINE)
    return {name: kind for names, kind in lines for name in names.split(", ")}


def split_default(text):
    """The type, and the default that follows it. "optional" stands for None."""
    kind, *stated = re.split(r"(?:^|, )(?:optional$|default(?:=|: | ))", text)
    return kind, ast.literal_eval(stated[0] or "None") if stated else inspect.Parameter.empty


def test_shared_methods_and_properties_are_found():
    assert {"Estimator.to", "Classifier.score", "Forest.estimators_"} <= set(PUBLIC)


@pytest.mark.parametrize("name", [name for name in PUBLIC if not name.startswith("results.")])
def test_parameters_have_their_types_and_defaults(name):
    described = types_in(sections_of(PUBLIC[name]).get("Parameters", ""))
    parameters = dict(inspect.signature(PUBLIC[name]).parameters)
    parameters.pop("self", None)
    assert list(described) == list(parameters)
    for key, parameter in parameters.items():
        kind, default = split_default(described[key])
        assert kind, f"{key} has no type"
        assert default == parameter.default, key


@every_name
def test_results_are_described(name):
    value = PUBLIC[name]
    sections = sections_of(value)
    if not inspect.isclass(value):
        assert ("Returns" in sections) == (inspect.signature(value).return_annotation is not None)
        return
    if dataclasses.is_dataclass(value):
        attributes = [field.name for field in dataclasses.fields(value)]
    else:
        members = inspect.getmembers_static(value)
        attributes = [key for key, v in members if isinstance(v, FittedAttribute | property)]
    described = types_in(sections.get("Attributes", ""))
    assert not [key for key in attributes if not key.startswith("_") and not described.get(key)]


@every_name
def test_sections_are_in_order_and_end_with_examples(name):
    sections = sections_of(PUBLIC[name])
    assert ">>> " in sections.get("Examples", "")
    assert list(sections) == [title for title in ORDER if title in sections]


@pytest.mark.parametrize("name", [*PUBLIC, "agnostic_dm"])
def test_examples_run(name, monkeypatch, tmp_path):
    test = doctest.DocTestParser().get_doctest(PUBLIC.get(name, adm).__doc__, {}, name, None, None)
    if any("import torch" in example.source for example in test.examples):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    pyplot.close("all")
    assert attempted
    assert not failed, "".join(report)


ESTIMATORS = [name for name in adm.__all__ if name[0].isupper()]
# A parameter or attribute has one description in all the estimators, but for the names here. The
# estimators that match the same patterns share a description.
GLM = "Logistic|Poisson|Gamma|Tweedie"
OWN_DESCRIPTIONS = {
    "alpha_": ["Logistic"],
    "alphas": ["Logistic"],
    "class_weight": ["Forest|Extra"],
    "alpha": ["Logistic", GLM],
    "coef_": ["Ridge", "LeastSquares", "Logistic", GLM],
    "copy_X": ["Neighbors"],
    "criterion": ["Classifier"],
    "curve_": ["Boosting"],
    "cv": ["Logistic", "BoostingClassifier", "BoostingRegressor"],
    "cv_loss_": ["Classifier"],
    "l2_regularization": ["CV"],
    "max_iter": [
        GLM,
        "Boosting.*CV",
    ],
    "max_leaf_nodes": ["CV"],
    "n_iter_": [
        GLM,
        "Logistic",
        "Boosting.*CV",
    ],
    "feature_importances_": ["Boosting"],
    "intercept_": [GLM, "Logistic", "LeastSquares"],
    "loss": ["Classifier"],
    "max_bins": ["Boosting"],
    "max_features": ["Boosting", "Boosting.*CV"],
    "min_samples_leaf": ["Boosting"],
    "n_neighbors": ["CV"],
    "nan_policy": ["Classifier"],
    "power": [GLM],
    "positive": ["Ridge"],
    "random_state": ["Boosting", "Boosting.*CV"],
    "scoring": ["Logistic", "Boosting"],
    "tol": [GLM, "Boosting"],
    "verbose": ["Boosting", "Boosting.*CV", "Neighbors"],
    "warm_start": ["Boosting"],
    "categorical_features": ["Neighbors", "Linear|LeastSq|Ridge|" + GLM],
}


def descriptions_in(estimator):
    """Yield the name, and the type and text, of each parameter and attribute."""
    sections = sections_of(getattr(adm, estimator))
    text = sections["Parameters"] + sections["Attributes"]
    for name, kind, meaning in re.findall(r"^(\w+) : (.+)((?:\n .+)*)", text, re.MULTILINE):
        yield name, (split_default(kind)[0], " ".join(meaning.split()))


def test_estimators_describe_what_they_share_in_the_same_words():
    first = {}
    for estimator in ESTIMATORS:
        for name, description in descriptions_in(estimator):
            group = [bool(re.search(p, estimator)) for p in OWN_DESCRIPTIONS.get(name, [])]
            other, expected = first.setdefault((name, *group), (estimator, description))
            assert description == expected, f"{name} differs between {other} and {estimator}"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_source_shows_the_docstring_and_every_parameter(name):
    estimator = getattr(adm, name)
    source = inspect.getsource(estimator)
    assert ast.get_docstring(ast.parse(source).body[0]) == inspect.getdoc(estimator)
    for key, parameter in inspect.signature(estimator).parameters.items():
        assert re.search(rf"self\.{key}(: .+)? = {key}\n", source)
        assert parameter.annotation is not Any, key


def test_boosting_does_not_claim_to_average_its_trees():
    for name in "HistGradientBoostingClassifier", "HistGradientBoostingRegressor":
        for _, member in inspect.getmembers(getattr(adm, name)):
            assert "averaged over the trees" not in (member.__doc__ or "")
