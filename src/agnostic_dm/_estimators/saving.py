"""`save` and `load`, with the checks that an estimator in a file must pass.

`_export` reads and writes the file and checks the fitted model. This module checks the parameters,
and that the model belongs in the estimator class that the file names.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._arrays import is_array, to_numpy
from .._data.values import as_category, is_interval, is_time
from .._export.migrations import open_file, open_record
from .._export.records import to_record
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
from .._linear.glm.fitted import FittedGlm
from .._model.folds import SAVED_SPLITTER
from .._runtime.parameters import is_integer, is_real
from .._trees.boosting.parameters import SAVED_FUNCTION
from .._trees.boosting.tuned import TunedBoosting
from .attributes import assigned_attributes
from .base import Estimator, fitted_model, holding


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
        parameters["random_state"] = fitted.seed  # This seed grows the same trees again.
    if callable(parameters.get("loss")):  # Predicting does not need it.
        parameters["loss"] = SAVED_FUNCTION
    if (
        isinstance(fitted, TunedBoosting | FittedGlm)
        and "cv" in parameters
        and not is_real(parameters["cv"])
    ):
        parameters["cv"] = SAVED_SPLITTER  # Nor does it need a splitter.
    parameters = {key: _plain(key, value) for key, value in parameters.items()}
    packed = pack(Contents(name, parameters, to_record(fitted)))
    with faults_as(f"Cannot save this {name}", " Call set_params, or fit the model again."):
        _checked_estimator(unpack(packed))  # Whatever load would refuse is never written.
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
        model = _checked_estimator(open_file(read_file(path)))
    return model if to is None else model.to(to)


def _estimator_named(name: str) -> Any:
    """Return the public estimator class with this name, or None."""
    found = getattr(import_module("agnostic_dm"), name, None)
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def _checked_estimator(contents: Contents) -> Any:
    """Build the estimator that a file describes, or raise `ValueError` if it is not valid."""
    name, parameters, record = contents
    if (estimator_class := _estimator_named(name)) is None:
        raise ValueError(f"this release has no {name!r}. Upgrade agnostic-dm")
    fitted = open_record(record)
    check_model(fitted)
    _check_parameters(parameters)
    model = holding(estimator_class(**parameters), fitted)
    if not _belongs_in(model, fitted):
        raise ValueError(f"its model does not belong in a {name}")
    return model


def _belongs_in(estimator: Estimator, fitted: Any) -> bool:
    """Return whether the estimator's own `fit` could have made a model like `fitted`."""
    # Each family's base class declares the type of its model, as in `_fitted: FittedForest`.
    annotations = map(inspect.get_annotations, type(estimator).__mro__)
    model_class = next(types["_fitted"] for types in annotations if "_fitted" in types)
    if not isinstance(fitted, model_class) or (fitted.n_classes > 0) != is_classifier(estimator):
        return False
    if hasattr(type(estimator), "tree_") and fitted.trees.n_trees > 1:
        return False
    has_targets = not is_regressor(estimator) or getattr(fitted, "targets", ()) is not None
    # An estimator that cross-validates needs the result of its search.
    return has_targets and all(
        hasattr(estimator, name)
        for name in ("curve_", "alpha_", "C_")
        if hasattr(type(estimator), name)
    )


def _plain(name: str, value: Any) -> Any:
    """Convert a parameter to plain Python values: arrays, ranges and sets become lists."""
    if callable(value):
        raise ValueError(
            f"{name} is a callable, which cannot be saved: a model's file holds no code. Replace "
            f"it first, with model.set_params({name}=...)."
        )
    if is_time(value) or is_interval(value):  # The text matches the same level as the value did.
        return as_category(value)
    if is_array(value):
        return to_numpy(value).tolist()
    if isinstance(value, Mapping):
        return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = [_plain(name, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value


# `fit` checks parameters against the data and each other. A file has no data, so each numeric or
# boolean parameter is checked here alone, by a function that says whether a value is allowed.
# tests/files/test_limits.py checks that these limits agree with those of `fit`.

Limit = Callable[[Any], Any]


def _integer(least: int, most: float = math.inf) -> Limit:
    return lambda value: is_integer(value) and least <= value <= most


def _real(least: float, most: float = math.inf) -> Limit:
    return lambda value: is_real(value) and least <= value <= most and value < math.inf


def _positive(value: Any) -> bool:
    return is_real(value) and 0 < value < math.inf


def _share(value: Any) -> bool:
    return isinstance(value, float) and 0 < value <= 1


def _flag(value: Any) -> bool:
    return isinstance(value, bool)


def _either(*allowed: Limit | str | None) -> Limit:
    return lambda value: any(one(value) if callable(one) else value == one for one in allowed)


def _each(limit: Limit) -> Limit:
    """Apply a limit to one value, to each item of a list, or to each value of a dict."""

    def holds(value: Any) -> bool:
        value = list(value.values()) if isinstance(value, dict) else value
        return all(map(limit, np.array(value, object).ravel()))

    return holds


def _text(value: Any) -> bool:
    return isinstance(value, str)


_weight = _either(_real(0), _flag)
_FLAGS = """alpha_per_target bonferroni bootstrap copy_X fit_intercept oob_score positive
    skip_constant_features store_cv_results warm_start"""
_AT_LEAST_0 = "ccp_alpha l2_regularization min_impurity min_impurity_decrease"
_COUNTS = "leaf_size max_iter n_estimators n_iter_no_change n_outputs n_shards"
_LIMITS: dict[str, Limit] = {
    **dict.fromkeys(_FLAGS.split(), _flag),
    **dict.fromkeys(_AT_LEAST_0.split(), _real(0)),
    **dict.fromkeys(_COUNTS.split(), _integer(1)),
    "alpha": _each(_weight),
    "alphas": _each(_weight),
    "C": lambda value: is_real(value) and value > 0,
    "Cs": _each(_positive),
    "class_weight": _either(None, _text, _each(_weight)),
    "degree": _integer(0, 1),
    "early_stopping": _either("auto", _flag),
    "learning_rate": _positive,
    "max_bins": _either(None, "auto", _integer(2)),
    "max_depth": _either(None, _integer(1)),
    "max_features": _either(None, "sqrt", "log2", _integer(1), _share),
    "max_leaf_nodes": _either(None, _integer(2)),
    "max_p_value": _either(None, _integer(1, 1), _share),
    "max_samples": _either(None, _positive),
    "min_samples_leaf": _either(_integer(1), _share),
    "min_samples_split": _either(_integer(2), _share),
    "min_weight_fraction_leaf": _real(0, 0.5),
    "monotonic_cst": _either(None, _each(lambda value: value in (-1, 0, 1))),
    "n_jobs": _either(None, lambda value: is_integer(value) and value != 0),
    "n_neighbors": _either(None, _each(_integer(1))),
    "p": _either(None, lambda value: is_real(value) and value > 0),
    "power": _either(None, lambda value: is_real(value) and 1 < value < 2),
    "radius": _each(lambda value: is_real(value) and not math.isnan(value)),
    "random_state": _either(None, _integer(0, 2**32 - 1)),
    "temperature": _positive,
    "tol": _either(None, _real(0)),
    "validation_fraction": _either(None, _integer(1), _share),
    "verbose": _either(_flag, _integer(0)),
}


def _check_parameters(parameters: dict[str, Any]) -> None:
    """Raise `ValueError` for a parameter that is outside its limits."""
    limits = _LIMITS.copy()
    if parameters.get("loss") == "quantile":
        limits["quantile"] = _each(lambda value: _share(value) and value < 1)
    if parameters.get("metric") != "inner_product":
        limits["radius"] = _each(lambda value: is_real(value) and value >= 0)
    if {"cv", "max_iter"} <= parameters.keys():
        limits["cv"] = _either(SAVED_SPLITTER, _integer(2))
    if {"cv", "learning_rate"} <= parameters.keys():  # Boosting that tunes itself.
        limits["max_leaf_nodes"] = _each(_integer(2))
        limits["verbose"] = _either("auto", limits["verbose"])
    if "max_iter" not in parameters:  # In least squares, `tol` is a share of a singular value.
        limits["tol"] = _either(None, _real(0, 1))
    elif "fit_intercept" in parameters:  # A generalised linear model.
        limits["tol"] = lambda value: is_real(value) and 0 < value < 1
        limits["power"] = lambda value: is_real(value) and 0.5 <= abs(value - 0.5) < math.inf
        limits["alpha"], limits["alphas"] = _real(0), limits["Cs"]
    for name, value in parameters.items():
        if name in limits and not limits[name](value):
            raise ValueError(f"it has {name}={value!r}, which fit would refuse")
