"""Fitted attributes such as `coef_`, as read-only views of the fitted model.

An estimator keeps all that `fit` found in one frozen model, `estimator._fitted`. Predictions, files
and exports read that model, so an attribute that could be changed apart from it would mislead.
Assignment is therefore refused, with two exceptions: the classes can be renamed, and the `fit` of a
user's subclass may set attributes until our own `fit` replaces them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from operator import attrgetter
from typing import Any, Generic, Self, TypeVar, overload
from weakref import WeakKeyDictionary

import numpy as np

from .._arrays import (
    HOST,
    Array,
    copy_of,
    home_of,
    is_array,
    map_arrays,
    public_call,
    to_numpy,
    viewed,
)
from .._data.targets import as_label_array, as_labels, is_text
from .._model.fitted import FittedModel

Value = TypeVar("Value")

# Wraps a method so that it runs on the device of its data, or else of the fitted model.
public_method = partial(
    public_call, array_of_model=attrgetter("_anchor"), home_of_model=attrgetter("_home")
)
# The ids of the estimators whose `fit`, as overridden in a user's subclass, is running now.
_fitting: ContextVar[tuple[int, ...]] = ContextVar("agnostic_dm_fitting", default=())


def is_built_in(definition: Any) -> bool:
    """Return whether a class or function is defined in this library, and not by a user."""
    return str(getattr(definition, "__module__", "")).startswith("agnostic_dm.")


class FittedAttribute(Generic[Value]):
    """A descriptor that reads `path`, such as "penalty.alpha", from the fitted model.

    If that part of the model is None, the attribute does not exist. A value in the estimator's own
    dictionary takes precedence. Only a user's subclass or an old pickle can put one there.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._read_for_caller = public_method(self._read)
        self._views: WeakKeyDictionary[FittedModel, Any] = WeakKeyDictionary()

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, estimator: None, _owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: object, _owner: type) -> Value: ...
    def __get__(self, estimator: Any, _owner: type) -> Any:
        if estimator is None or self.name in vars(estimator):
            return self if estimator is None else vars(estimator)[self.name]
        fitted: Any = vars(estimator).get("_fitted")
        if fitted in self._views:
            return self._views[fitted]
        if (value := self._read_for_caller(estimator)) is None:
            raise AttributeError(f"This fit of {type(estimator).__name__} left no {self.name}.")
        value = map_arrays(_read_only_array, value)
        # Read-only views can be handed out again, so that a loop over `tree_` costs little.
        if (fitted.home or fitted.place) == HOST and not isinstance(value, list):
            self._views[fitted] = value
        return value

    def _read(self, estimator: Any) -> Any:
        value = estimator._fitted
        for name in self.path.split("."):
            value = getattr(value, name, None)
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        fitted = vars(estimator).get("_fitted")
        is_subclass = not is_built_in(type(estimator))
        if id(estimator) in _fitting.get() or (is_subclass and fitted is None):
            vars(estimator)[self.name] = value
        elif fitted is not None and _is_same(value, self._read_for_caller(estimator)):
            vars(estimator).pop(self.name, None)
        elif fitted is not None and self.path == "classes":
            vars(estimator)["_fitted"] = _with_classes(fitted, value, in_any_order=is_subclass)
            vars(estimator).pop(self.name, None)
        else:
            raise self._read_only_error(estimator)

    def __delete__(self, estimator: Any) -> None:
        if self.name not in vars(estimator) and id(estimator) not in _fitting.get():
            raise self._read_only_error(estimator)
        vars(estimator).pop(self.name, None)

    def _read_only_error(self, estimator: Any) -> AttributeError:
        return AttributeError(
            f"{type(estimator).__name__}.{self.name} is read-only: it shows what fit found, and "
            "the model would not follow another value. Fit the model on other data or with "
            "other parameters, or keep your value under a name of your own."
        )


def assigned_attributes(estimator: Any) -> dict[str, Any]:
    """Return the values in the estimator's dictionary that hide fitted attributes."""
    return {
        name: value
        for name, value in vars(estimator).items()
        if isinstance(getattr(type(estimator), name, None), FittedAttribute)
    }


def allowing_assignments(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a subclass's `fit`, which may set fitted attributes, as `validate_data` does.

    Our own `fit` discards the values that were set before it. Values that remain when the
    subclass's `fit` returns are assigned under the usual rules, and so may raise.
    """

    @wraps(fit)
    def call(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        # cloudpickle cannot pickle a ContextVar, so this closure must not name `_fitting`.
        with _assignments_held(estimator):
            return fit(estimator, *args, **kwargs)

    return call


@contextmanager
def _assignments_held(estimator: Any) -> Iterator[None]:
    token = _fitting.set((*_fitting.get(), id(estimator)))
    try:
        yield
    finally:
        _fitting.reset(token)
        left = {name: vars(estimator).pop(name) for name in assigned_attributes(estimator)}
    for name, value in left.items():
        setattr(estimator, name, value)


def _read_only_array(array: Array) -> Array:
    """Return a read-only view of a NumPy array, a JAX array as it is, and a copy of any other."""
    if isinstance(array, np.ndarray):
        view = array.view()
        view.flags.writeable = False
        return view
    return array if isinstance(array, np.generic) or home_of(array) else copy_of(array)


def _is_same(value: Any, shown: Any) -> bool:
    """Return whether assigning `value` to an attribute that holds `shown` would change nothing."""
    if isinstance(shown, list):  # `classes_` is a list when y has several columns of labels.
        return False
    value, shown = (to_numpy(v) if is_array(v) else v for v in (value, shown))
    # NumPy finds True equal to 1, but they are different labels.
    both_or_neither_boolean = (np.asarray(value).dtype == bool) == (np.asarray(shown).dtype == bool)
    return both_or_neither_boolean and np.array_equal(value, shown)


def _with_classes(fitted: FittedModel, names: Any, *, in_any_order: bool) -> FittedModel:
    """Check the new class names, and return a copy of the fitted model that has them."""
    if fitted.n_targets > 1:
        raise AttributeError("classes_ is read-only for several columns of labels. Rename y's.")
    labels = as_label_array(viewed(names))
    if tuple(labels.shape) != (fitted.n_classes,):
        raise ValueError(
            f"classes_ takes one new name for each of the {fitted.n_classes} classes; got shape "
            f"{tuple(labels.shape)}. To add or drop a class, fit again."
        )
    labels = as_labels(labels, fitted.place.arange(fitted.n_classes), "classes_")
    on_host = to_numpy(labels)
    if len(set(on_host.tolist())) < fitted.n_classes:
        raise ValueError("classes_ repeats a name. To merge classes, fit on the merged labels.")
    if not (in_any_order or np.all(on_host[:-1] < on_host[1:])):
        raise ValueError(
            "classes_ must stay in ascending order, since metrics match the columns of "
            "predict_proba to the sorted labels. Fit on the new names."
        )
    labels = labels.copy() if is_text(labels) else copy_of(labels)
    return replace(fitted, classes=labels).with_home(fitted.home)
