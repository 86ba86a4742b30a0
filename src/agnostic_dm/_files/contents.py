"""What a file holds of each estimator: its class, its parameters and its fitted state."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from .._arrays import is_array, refuse_dask, to_numpy
from .._engines.portable.neighbors.metric import Metric
from .._estimator import Classifier, Estimator
from .._tables.schema import Schema
from ..forest.estimators import RandomForestClassifier, RandomForestRegressor
from ..forest.model import RandomForest
from ..forest.provenance import Provenance
from ..linear import LeastSquaresClassifier, LinearRegression
from ..linear.coding import Coding
from ..linear.model import LinearModel, Plane
from ..neighbors.choosing_k import KNeighborsClassifierCV, KNeighborsRegressorCV, LeaveOneOutCurve
from ..neighbors.model import NeighborsModel
from ..neighbors.predictors import KNeighborsClassifier, KNeighborsRegressor, Predictor
from ..neighbors.unsupervised import NearestNeighbors
from ..tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree.model import TreeClassifier, TreeModel
from ..tree.nodes import Trees
from ..tree.pruning.results import CrossValidatedPath
from .codec import decode, encode
from .soundness import check_model

_ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        KNeighborsClassifier,
        KNeighborsClassifierCV,
        KNeighborsRegressor,
        KNeighborsRegressorCV,
        LeastSquaresClassifier,
        LinearRegression,
        NearestNeighbors,
        RandomForestClassifier,
        RandomForestRegressor,
    )
}
_Array = np.ndarray | np.generic
# The attributes that each kind of model must have, with their types.
_STATE: dict[Any, dict[str, Any]] = {
    Estimator: {"n_features_in_": int, "engine_": str, "_schema": Schema},
    Classifier: {"classes_": np.ndarray},
    LinearModel: {
        "coef_": np.ndarray,
        "intercept_": _Array,
        "_coding": Coding,
        "_parts": tuple,
        "_plane": Plane,
    },
    NeighborsModel: {
        "n_samples_fit_": int,
        "effective_metric_": str,
        "_metric": Metric,
        "_rows": np.ndarray,
        "_searched": np.ndarray | None,
    },
    Predictor: {"_targets": np.ndarray, "_row_weights": np.ndarray | None},
    KNeighborsClassifierCV | KNeighborsRegressorCV: {
        "n_neighbors_": int,
        "curve_": LeaveOneOutCurve,
    },
    TreeModel: {
        "n_outputs_": int,
        "max_features_": int,
        "_trees": Trees,
        "_seed": int,
        "_n_rows": int,
        "_float32_will_do": bool,
    },
    TreeClassifier: {"n_classes_": int},
    RandomForest: {"_provenance": Provenance},
}
_OPTIONAL_STATE = {
    "cv_path_": CrossValidatedPath,
    "oob_score_": float,
    "oob_prediction_": np.ndarray,
    "oob_decision_function_": np.ndarray,
    "_oob_error": float,
}


def describe(model: Estimator) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    name = type(model).__name__
    if _ESTIMATORS.get(name) is not type(model):
        raise TypeError(
            f"save(model, path) takes one of agnostic_dm's own estimators; got a {name}. Of a "
            "pipeline or a search, pass the fitted estimator inside."
        )
    model._require_fitted()
    refuse_dask("The training data", getattr(model, "_rows", None))
    arrays: dict[str, np.ndarray] = {}
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = model._seed  # It grows the same trees again.
    return {
        "class": name,
        "parameters": {key: encode(_plain(key, v), key, arrays) for key, v in parameters.items()},
        "state": {
            key: encode(getattr(model, key), key.lstrip("_"), arrays)
            for key in _state_types(model, vars(model))
        },
    }, arrays


def restore(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Estimator:
    if description["class"] not in _ESTIMATORS:
        raise ValueError(f"this release has no {description['class']!r}. Upgrade agnostic-dm")
    parameters, state = (
        {key: decode(value, arrays) for key, value in description[part].items()}
        for part in ("parameters", "state")
    )
    model = _ESTIMATORS[description["class"]](**parameters)
    types = _state_types(model, state)
    for key in types | state:
        if key not in types or not isinstance(state[key], types[key]):
            raise ValueError(f"its {key!r} does not belong in a {description['class']}")
    model.__dict__.update(state, _anchor=np.zeros(0, np.float32))
    check_model(model)
    return model


def _state_types(model: Estimator, present: Container[str]) -> dict[str, Any]:
    families = [types for family, types in _STATE.items() if isinstance(model, family)]
    required = {key: kind for types in families for key, kind in types.items()}
    return required | {key: kind for key, kind in _OPTIONAL_STATE.items() if key in present}


def _plain(name: str, value: Any) -> Any:
    """A parameter without arrays, ranges, sets and the like."""
    if callable(value):
        raise ValueError(
            f"{name} is a callable, which cannot be saved: a model's file holds no code. Replace "
            f"it first, with model.set_params({name}=...)."
        )
    if is_array(value):
        return to_numpy(value).tolist()
    if isinstance(value, dict):
        return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = [_plain(name, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
