"""The limits of each parameter that holds numbers or a flag, for a model in a file.

`fit` checks parameters as it reads them, against the data and each other. A file has no data, so
each is checked here alone. tests/files/test_limits.py holds these limits to those of `fit`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.parameters import is_integer, is_real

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
    """For one value, a list of them, or the values of a dict."""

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
_COUNTS = "leaf_size max_iter n_estimators n_iter_no_change n_shards"
_LIMITS: dict[str, Limit] = {
    **dict.fromkeys(_FLAGS.split(), _flag),
    **dict.fromkeys(_AT_LEAST_0.split(), _real(0)),
    **dict.fromkeys(_COUNTS.split(), _integer(1)),
    "alpha": _each(_weight),
    "alphas": _each(_weight),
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
    "radius": _each(lambda value: is_real(value) and not math.isnan(value)),
    "random_state": _either(None, _integer(0, 2**32 - 1)),
    "temperature": _positive,
    "tol": _either(None, _real(0)),
    "validation_fraction": _either(None, _integer(1), _share),
    "verbose": _either(_flag, _integer(0)),
}


def check_parameters(parameters: dict[str, Any]) -> None:
    limits = _LIMITS.copy()
    if parameters.get("loss") == "quantile":
        limits["quantile"] = lambda value: _share(value) and value < 1
    if parameters.get("metric") != "inner_product":
        limits["radius"] = _each(lambda value: is_real(value) and value >= 0)
    if "max_iter" not in parameters:  # A linear model's `tol` is a share.
        limits["tol"] = _either(None, _real(0, 1))
    for name, value in parameters.items():
        if name in limits and not limits[name](value):
            raise ValueError(f"it has {name}={value!r}, which fit would refuse")
