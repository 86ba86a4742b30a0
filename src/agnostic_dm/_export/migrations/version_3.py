"""Upgrading a record of format version 3, and repairing a linear model's assigned coefficient.

Releases up to 0.3 let a user assign `coef_` and `intercept_`, and stored the assigned values, but
never predicted with them.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._linear.model.fitted import FittedLinearModel, signed_scores
from ..._runtime.callers import caller_stacklevel

# Relative to the numbers from which a coefficient is computed; far above float32's rounding.
_TOLERANCE = 1e-4


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    if "history" in record:
        record = record | {"history": record["history"] | {"perfect": ()}}
    if "trees" in record:
        record = record | {"trees": record["trees"] | {"shares": None}}
    return record | {"version": 4, "schema": upgrade_schema(record["schema"])}


def upgrade_column(column: dict[str, Any]) -> dict[str, Any]:
    return column | {"is_ranked": False}


def upgrade_schema(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"columns": list(map(upgrade_column, schema["columns"]))}


def restore_coefficients(model: Any) -> Any:
    """Make a linear model show the coefficients that it predicts with, and warn if it did not."""
    if not isinstance(model, FittedLinearModel):
        return model
    point, height, slopes = (to_numpy(part).astype(float) for part in model.plane)
    changes = {}
    with np.errstate(all="ignore"):
        used = {
            "coefficients": (slopes, abs(slopes)),
            "intercept": (height - point @ slopes, abs(height) + abs(point) @ abs(slopes)),
        }
        for name, (values, sizes) in used.items():
            if model.penalty and model.n_classes:
                values, sizes = signed_scores(values), sizes.sum(axis=-1, keepdims=True)
            stored = getattr(model, name)
            shown = to_numpy(stored)
            if shown.size != values.size or shown.dtype.kind != "f":
                continue
            values, sizes = (v.T.reshape(shown.shape) for v in np.broadcast_arrays(values, sizes))
            limits = np.finfo(shown.dtype)
            is_close = abs(shown - values) <= _TOLERANCE * sizes + limits.tiny
            if not np.all(is_close | ~(sizes < limits.max / 2)):
                changes[name] = model.place.asarray(values, stored.dtype)[()]
    if not changes:
        return model
    warnings.warn(
        "This model was stored with an assigned coef_ or intercept_, which its predictions never "
        "followed. It now shows the values that it predicts with.",
        stacklevel=caller_stacklevel(),
    )
    return replace(model, **changes)
