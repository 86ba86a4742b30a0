"""What all estimators share: reading `X`, moving between devices, and scoring."""

import copy
import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from ._arrays import (
    Array,
    Place,
    detach,
    is_dask,
    map_arrays,
    on_own_device,
    place_named,
    place_of,
    refuse_dask,
)
from ._dask.lazy import answer_by_blocks
from ._inputs import as_matrix, as_weights, mean_of_rows
from ._tables.schema import Schema
from ._tables.values import is_frame
from ._targets import as_targets, is_text
from ._warnings import outermost_call
from .metrics import accuracy


class Estimator(BaseEstimator):
    """Fitted state is arrays, alone or in tuples and dataclasses, all at one place."""

    n_features_in_: int
    engine_: str
    _anchor: Array  # empty: it records the place in a form that pickles and moves
    _schema: Schema | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Every public method and property runs on the device of its data."""
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if inspect.isfunction(member):
                setattr(cls, name, on_own_device(member))
            elif isinstance(member, property) and member.fget is not None:
                setattr(cls, name, member.getter(on_own_device(member.fget)))
        super().__init_subclass__(**kwargs)

    def _set_fitted(self, X: Array, engine: str, **attributes: Any) -> Self:
        """Store a fit in one step, so that a failure before it leaves the earlier model whole."""
        place = place_of(X)
        anchor = place.zeros(0, place.xp.float32)
        self.__dict__.update(attributes, n_features_in_=X.shape[1], engine_=engine, _anchor=anchor)
        return self

    def _needs_dask(self, X: Any) -> bool:
        return is_dask(X)

    def _answer_on_dask(self, X: Any, method: str, options: dict[str, Any]) -> Any:
        return answer_by_blocks(self, X, method, options)

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are; `fit` checks them."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _read_rows(self, X: Any) -> Array:
        """`X` as numbers for a fitted model: of the same width, at the same place."""
        self._require_fitted()
        if self._schema is not None and is_frame(X):
            X = self._schema.encode_values(self._schema.read_frame(X))
            self._require_same_place(X)
            return X
        X = detach(as_matrix("X", X))
        self._require_same_place(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X if self._schema is None else self._schema.encode_array(X)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the inputs, if the model was fitted on a frame."""
        if self._schema is None or not self._schema.named:
            raise AttributeError("Only a model fitted on a frame has feature_names_in_.")
        return np.array(self._schema.names, object)

    def _require_same_place(self, X: Array) -> None:
        if place_of(X) != self._place:
            argument = '"numpy"' if isinstance(X, np.ndarray) else "X"
            raise ValueError(
                f"In {outermost_call(self)}, X is on {place_of(X)} but the model is on "
                f"{self._place}; both must use the same namespace and device. "
                f"Move the model with model = model.to({argument})."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_anchor")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _place(self) -> Place:
        self._require_fitted()
        return place_of(self._anchor)

    @on_own_device
    def to(self, where: Any) -> Self:
        """Return a copy of the fitted model on another array library or device.

        Parameters
        ----------
        where : array, torch.device or str
            An array whose library and device to take, a torch device or its name (``"cuda"``),
            or ``"numpy"``.
        """
        self._require_fitted()
        place = place_named(where)
        parameters = self.get_params(deep=False)
        moved = copy.copy(self)
        for name, value in vars(self).items():
            state = copy.deepcopy(value) if name in parameters else self._moved(value, place)
            setattr(moved, name, state)
        return moved

    def _moved(self, state: Any, place: Place) -> Any:
        """A copy of one fitted attribute at `place`."""

        def move(array: Array) -> Array:
            if is_text(array):
                return array.copy()
            return place.xp.asarray(place.asarray(array), copy=True)

        return map_arrays(move, state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    classes_: Array

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose label is predicted."""
        refuse_dask("X", X)
        return accuracy(y, self.predict(X), sample_weight=sample_weight)


class Regressor(RegressorMixin, Estimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. A constant target scores 1 if met exactly, else 0."""
        refuse_dask("X", X)
        return r_squared(y, self.predict(X), sample_weight)


def r_squared(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    place = place_of(predicted)
    xp = place.xp
    weights = as_weights(sample_weight, predicted)
    targets, predicted = (
        xp.reshape(place.asarray(values, place.widest_float), (values.shape[0], -1))
        for values in (as_targets(y, predicted), predicted)
    )
    if targets.shape != predicted.shape:
        raise ValueError(
            f"y has {targets.shape[1]} targets, but the model predicts {predicted.shape[1]}."
        )
    error = mean_of_rows((targets - predicted) ** 2, weights)
    shifted = targets - targets[:1, :]  # so that a constant target has a variance of exactly 0
    variance = mean_of_rows((shifted - mean_of_rows(shifted, weights)) ** 2, weights)
    unexplained = error / xp.where(variance > 0, variance, 1.0)
    return float(xp.mean(1 - xp.where(variance > 0, unexplained, xp.sign(error))))
