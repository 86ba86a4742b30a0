"""Fitted attributes show the fitted model, and can never come to differ from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from operator import attrgetter
from typing import Any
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

public_method = partial(
    public_call, array_of_model=attrgetter("_anchor"), home_of_model=attrgetter("_home")
)
# The estimators, of the caller's own subclasses, whose overriding `fit` is running.
_fitting: ContextVar[tuple[int, ...]] = ContextVar("agnostic_dm_fitting", default=())


class FittedAttribute:
    """Shows a part of the fitted model under scikit-learn's name. A part that is None is absent.

    A value in the estimator's own dictionary comes first. One gets there from an old pickle, or
    from a subclass that has no fitted model yet or is about to replace it.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._show = public_method(self._read)
        self._views: WeakKeyDictionary[FittedModel, Any] = WeakKeyDictionary()

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, _owner: type) -> Any:
        if estimator is None or self.name in vars(estimator):
            return self if estimator is None else vars(estimator)[self.name]
        fitted: Any = vars(estimator).get("_fitted")
        if fitted in self._views:
            return self._views[fitted]
        if (value := self._show(estimator)) is None:
            raise AttributeError(f"This fit of {type(estimator).__name__} left no {self.name}.")
        value = map_arrays(_protected, value)
        # Read-only views can be handed out again, so that a loop over `tree_` costs little.
        if (fitted.home or fitted.place) == HOST and not isinstance(value, list):
            self._views[fitted] = value
        return value

    def _read(self, estimator: Any) -> Any:
        value = attrgetter("_fitted")(estimator)
        for name in self.path.split("."):
            value = getattr(value, name, None)
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        fitted = vars(estimator).get("_fitted")
        is_subclass = type(estimator).__module__ != "agnostic_dm"
        if id(estimator) in _fitting.get() or (is_subclass and fitted is None):
            vars(estimator)[self.name] = value
        elif fitted is not None and _is_same(value, self._show(estimator)):
            vars(estimator).pop(self.name, None)
        elif fitted is not None and self.path == "classes":
            vars(estimator)["_fitted"] = _with_classes(fitted, value, in_any_order=is_subclass)
            vars(estimator).pop(self.name, None)
        else:
            raise self._read_only(estimator)

    def __delete__(self, estimator: Any) -> None:
        if self.name not in vars(estimator) and id(estimator) not in _fitting.get():
            raise self._read_only(estimator)
        vars(estimator).pop(self.name, None)

    def _read_only(self, estimator: Any) -> AttributeError:
        return AttributeError(
            f"{type(estimator).__name__}.{self.name} is read-only: it shows what fit found, and "
            "the model would not follow another value. Fit the model on other data or with "
            "other parameters, or keep your value under a name of your own."
        )


def assigned_attributes(estimator: Any) -> dict[str, Any]:
    """The values in the estimator's dictionary that hide fitted attributes."""
    return {
        name: value
        for name, value in vars(estimator).items()
        if isinstance(getattr(type(estimator), name, None), FittedAttribute)
    }


def allowing_assignments(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a subclass's `fit`, which may set fitted attributes, as `validate_data` does.

    Our own `fit` drops what was set before it. What is left at the end is assigned as usual.
    """

    @wraps(fit)
    def call(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _assignments_held(estimator):  # cloudpickle could not take `_fitting` itself.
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


def _protected(array: Array) -> Array:
    """NumPy can refuse a write, and JAX always does. Other libraries get a copy."""
    if isinstance(array, np.ndarray):
        view = array.view()
        view.flags.writeable = False
        return view
    return array if isinstance(array, np.generic) or home_of(array) else copy_of(array)


def _is_same(value: Any, shown: Any) -> bool:
    if isinstance(shown, list):  # the classes of each column of labels
        return False
    value, shown = (to_numpy(v) if is_array(v) else v for v in (value, shown))
    are_flags = {
        np.asarray(v).dtype == bool for v in (value, shown)
    }  # True is another name than 1.
    return len(are_flags) == 1 and np.array_equal(value, shown)


def _with_classes(fitted: FittedModel, names: Any, *, in_any_order: bool) -> FittedModel:
    """Rename the classes. Predictions, exports and files all read them from the fitted model."""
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
