"""Every public docstring describes its parameters and results, and has an example that runs."""

import ast
import dataclasses
import doctest
import inspect
import re

import pytest
from matplotlib import pyplot

import agnostic_dm as adm
from agnostic_dm._estimators.base import FittedAttribute
from agnostic_dm._estimators.docstrings import Descriptions, documented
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


def test_a_class_may_lack_its_docstring():
    """As all do under python -OO."""
    assert documented(Descriptions)(type("Bare", (), {})).__doc__ is None
