"""Estimators as files."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from .._arrays import is_array, to_numpy
from .._data.values import as_category, is_interval, is_time
from .._export.assigned import showing_what_it_uses
from .._export.records import from_record, to_record
from .._export.soundness import check_model
from .._export.storage import (
    Contents,
    File,
    faults_as,
    file_name,
    pack,
    read_file,
    unpack,
    write_file,
)
from ..boosting.parameters import SAVED_FUNCTION
from .attributes import assigned_attributes
from .base import Estimator, fitted_model, holding, suits
from .stored_parameters import check_parameters


def _estimator_named(name: str) -> Any:
    found = getattr(import_module("agnostic_dm"), name, None)
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def save(model: Estimator, path: File) -> None:
    """Write a fitted model, from any device, as one safetensors file.

    Parameters
    ----------
    model : estimator
        One of this library's own, fitted, and with no callable parameter but a loss.
    path : str, path or open binary file
        A save that fails leaves an earlier file here as it was. An open file is written from its
        position, and stays open.

    Raises
    ------
    ValueError
        If `load` would refuse the file, as for a parameter that `fit` would refuse.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> tree = adm.DecisionTreeClassifier().fit(X, y)
    >>> adm.save(tree, "tree.safetensors")
    """
    name = type(model).__name__
    if _estimator_named(name) is not type(model):
        raise TypeError(
            f"save(model, path) takes one of agnostic_dm's own estimators; got a {name}. Of a "
            "search, pass best_estimator_. Pickle a pipeline, so that it keeps its other steps."
        )
    fitted = fitted_model(model)
    for assigned in assigned_attributes(model):
        raise ValueError(
            f"This model's {assigned} was assigned, and a file holds only what fit found. "
            f"Run del model.{assigned} first, or pickle the model."
        )
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = fitted.seed  # It grows the same trees again.
    if callable(parameters.get("loss")):  # Predicting does not need it.
        parameters["loss"] = SAVED_FUNCTION
    parameters = {key: _plain(key, value) for key, value in parameters.items()}
    packed = pack(Contents(name, parameters, to_record(fitted)))
    with faults_as(f"Cannot save this {name}", " Call set_params, or fit the model again."):
        _estimator_of(unpack(packed))  # Whatever load would refuse is never written.
    write_file(packed, path)


def load(path: File, to: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path or open binary file
        An open file is read from its position to its end, and stays open.
    to : array, torch.device or str, optional
        Where the model should live, as in its `to` method. The default is NumPy.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a later release.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> adm.save(adm.DecisionTreeClassifier().fit(X, y), "tree.safetensors")
    >>> adm.load("tree.safetensors").predict([[3]]).tolist()
    ['b']
    """
    with faults_as(f"Cannot load {file_name(path, 'rb')}"):
        model = _estimator_of(unpack(read_file(path)))
    return model if to is None else model.to(to)


def _estimator_of(contents: Contents) -> Any:
    name, parameters, record = contents
    if (kind := _estimator_named(name)) is None:
        raise ValueError(f"this release has no {name!r}. Upgrade agnostic-dm")
    fitted = from_record(record)
    check_model(fitted)
    check_parameters(parameters)
    model = holding(kind(**parameters), showing_what_it_uses(fitted))
    if not suits(model, fitted):
        raise ValueError(f"its model does not belong in a {name}")
    return model


def _plain(name: str, value: Any) -> Any:
    """A parameter without arrays, ranges, sets and the like."""
    if callable(value):
        raise ValueError(
            f"{name} is a callable, which cannot be saved: a model's file holds no code. Replace "
            f"it first, with model.set_params({name}=...)."
        )
    if is_time(value) or is_interval(value):  # Its text is matched by value, as it would be.
        return as_category(value)
    if is_array(value):
        return to_numpy(value).tolist()
    if isinstance(value, Mapping):
        return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = [_plain(name, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
