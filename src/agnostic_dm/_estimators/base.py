"""What all estimators share. An estimator holds its parameters and one frozen fitted model."""

import copy
import inspect
from collections.abc import Callable
from functools import partial, wraps
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar, cast

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .._arrays import (
    Array,
    caller_home,
    for_caller,
    is_dask,
    map_arrays,
    namespace,
    on_own_device,
    overriding,
    place_of,
    refuse_dask,
    to_numpy,
)
from .._arrays.devices import cupy_arrays_in
from .._arrays.place import address_of, array_at
from .._data.dask_blocks import answer_by_blocks
from .._data.dataset import CLASSES, NUMBERS
from .._data.frames import is_dask_frame
from .._data.targets import decode_labels
from .._export.migrations import open_record, open_state
from .._export.records import to_record
from .._model.averages import r_squared
from .._model.fitted import FittedModel, copy_to
from .._model.rows import Run
from .._runtime.forks import cached_property
from ..metrics import accuracy
from .attributes import FittedAttribute, allowing_assignments, assigned_attributes, public_method

Method = TypeVar("Method", bound=Callable[..., Any])
Model = TypeVar("Model", bound="Estimator")
_on_own_device = partial(on_own_device, array_of_model=attrgetter("_anchor"))


def _callers_method(method: Callable[..., Any]) -> Callable[..., Any]:
    return overriding(_on_own_device(method))


class Estimator(BaseEstimator):
    _kind: ClassVar[str | None] = None  # of `y`

    n_features_in_ = FittedAttribute("n_features")
    feature_names_in_ = FittedAttribute("feature_names")
    engine_ = FittedAttribute("engine")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Every public method and property runs on the device of its data."""
        is_ours = cls.__module__.startswith(f"{__package__}.")
        on_device = public_method if is_ours else _callers_method
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if inspect.isfunction(member):
                setattr(cls, name, on_device(member))
            elif isinstance(member, property) and member.fget is not None:
                setattr(cls, name, member.getter(on_device(member.fget)))
        for name in () if is_ours else ("fit", "partial_fit", "fit_predict", "fit_transform"):
            fit = inspect.getattr_static(cls, name, None)  # It may be a mixin's.
            if inspect.isfunction(fit) and not fit.__module__.startswith(f"{__package__}."):
                setattr(cls, name, allowing_assignments(fit))
        super().__init_subclass__(**kwargs)

    @cached_property
    def _fitted(self) -> FittedModel:
        """`_keep` puts the model in the place of this."""
        check_is_fitted(self)
        return cast(FittedModel, self._earlier)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _earlier(self) -> Any:
        """The fitted model, if there is one."""
        return vars(self).get("_fitted")

    @property
    def _anchor(self) -> Array:
        return self._earlier and self._earlier.anchor

    @property
    def _home(self) -> Any:
        return self._earlier and self._earlier.home

    @property
    def _run(self) -> Run:
        return Run(getattr(self, "n_jobs", None), getattr(self, "verbose", False))

    def _rows_to_score(self, X: Any, _sample_weight: Any, /) -> Any:
        """What `score` hands to `predict`, which may refuse rows that have no weight."""
        return X

    def _keep(self, fitted: FittedModel) -> Self:
        """The last step of a fit, so that a failure leaves the earlier model whole."""
        fitted = fitted.with_home(caller_home())
        for name in assigned_attributes(self):
            del self.__dict__[name]
        self._fitted = fitted
        return self

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are; `fit` checks them."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _given(self, kind: Any, **others: Any) -> Any:
        """The parameters, as the named tuple that a family's functions take."""
        return kind(**{n: getattr(self, n) for n in kind._fields if hasattr(self, n)}, **others)

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(vars(self))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """The fitted model goes as its record, so that the pickle names none of its classes."""
        state = dict(vars(self))
        if fitted := state.pop("_fitted", None):
            state["_record"] = to_record(fitted)
            if address := address_of(fitted.home or fitted.place):
                state.update(_record=map_arrays(to_numpy, state["_record"]), _address=address)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        ours: Any = next(k for k in type(self).__mro__ if k.__module__.startswith("agnostic_dm"))
        self.__dict__.update(open_state(state, ours.__init__))
        if "_record" in vars(self):
            self._fitted = open_record(self.__dict__.pop("_record"))
        if "_address" in vars(self):
            self._fitted = self._fitted.moved(array_at(self.__dict__.pop("_address")))

    @_on_own_device
    def to(self, where: Any) -> Self:
        """Return a copy of the fitted model on another array library or device.

        Parameters
        ----------
        where : array, torch.device or str
            An array whose library and device to take, a torch device or its name (``"cuda"``),
            or ``"numpy"``.

        Returns
        -------
        estimator
            Of the same class. This one stays where it is.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> import torch
        >>> model = adm.LinearRegression().fit([[0], [1]], [1.0, 3.0])
        >>> model.to("cpu").predict(torch.tensor([[2.0]])).round().tolist()
        [5.0]
        """
        fitted = self._fitted.moved(where)
        parameters = self.get_params(deep=False)
        own = {n: v for n, v in vars(self).items() if n not in parameters and n != "_fitted"}
        moved = holding(self, fitted)
        own = copy_to(fitted.place, own)
        moved.__dict__.update(map_arrays(partial(for_caller, home=fitted.home), own))
        return moved

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    _kind = CLASSES
    classes_ = FittedAttribute("classes")

    def _most_likely(self, scores: Array) -> Array:
        return most_likely(self.classes_, scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose label is predicted.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true labels.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.score([[0], [3]], ["a", "a"])
        0.5
        """
        refuse_dask("X", X)
        X = self._rows_to_score(X, sample_weight)
        return accuracy(y, self.predict(X), sample_weight=sample_weight)


class Regressor(RegressorMixin, Estimator):
    _kind = NUMBERS

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. A constant target scores 1 if met exactly, else 0.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their true targets.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        float
            At most 1, and below 0 for predictions that are worse than the mean of `y`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> round(model.score(X, y), 2)
        0.93
        """
        refuse_dask("X", X)
        X = self._rows_to_score(X, sample_weight)
        return r_squared(y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def most_likely(classes: Array, scores: Array) -> Array:
    return decode_labels(classes, namespace(scores).argmax(scores, axis=1))


def fitted_model(estimator: Estimator) -> Any:
    return estimator._fitted


def holding(estimator: Model, fitted: FittedModel) -> Model:
    """A copy of the estimator, with parameters of its own and another fitted model."""
    copied = copy.copy(estimator)
    copied.__dict__.update(copy.deepcopy(estimator.get_params(deep=False)), _fitted=fitted)
    return copied


def with_dask_form(method: Method) -> Method:
    """For a method of `X` whose results have one entry a row: Dask data gets a lazy answer."""

    @wraps(method)
    def call(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        X = args[0] if args else kwargs.get("X")
        if not (is_dask(X) or is_dask_frame(X)) or fitted_model(estimator).is_on_dask:
            return method(estimator, *args, **kwargs)
        given = inspect.signature(method).bind(estimator, *args, **kwargs).arguments
        options = {name: value for name, value in given.items() if name not in ("self", "X")}
        # A later fit must not change the answer, and a task starts no threads and no bars.
        snapshot = copy.copy(estimator)
        quiet = {"n_jobs": None, "verbose": False}
        vars(snapshot).update({name: v for name, v in quiet.items() if name in vars(estimator)})
        answer = partial(_answer_block, snapshot, method.__name__, options)
        return answer_by_blocks(answer, type(estimator).__name__, fitted_model(estimator).schema, X)

    return cast(Method, call)


def _answer_block(estimator: Estimator, name: str, options: dict[str, Any], X: Any) -> Any:
    """The model follows a block to its GPU, which the client may not have."""
    if cupy_arrays_in(X) and place_of(X) != fitted_model(estimator).place:
        estimator = estimator.to(X)
    return getattr(estimator, name)(X, **options)


def suits(estimator: Estimator, fitted: Any) -> bool:
    """Whether `fitted` is of the type that the estimator's class declares, and for its task."""
    declared = map(inspect.get_annotations, type(estimator).__mro__)
    expected = next(types["_fitted"] for types in declared if "_fitted" in types)
    if not isinstance(fitted, expected) or (fitted.n_classes > 0) != is_classifier(estimator):
        return False
    if hasattr(type(estimator), "tree_") and fitted.trees.n_trees > 1:
        return False
    has_targets = not is_regressor(estimator) or getattr(fitted, "targets", ()) is not None
    return has_targets and all(
        hasattr(estimator, name) for name in ("curve_", "alpha_") if hasattr(type(estimator), name)
    )
