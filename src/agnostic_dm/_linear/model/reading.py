"""Read further rows for a fitted linear model: to add them, to score them, or for statistics.

A row of weight 0 counts as dropped, so it may hold a level that the fit has never seen.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from ..._arrays import Array, place_of
from ..._arrays.sparse import SparseTable
from ..._data.arrays import as_weights, missing_by_column, require_finite
from ..._data.dataset import Dataset
from ..._data.dropped_rows import fill_dropped_targets
from ..._data.frames import Table
from ..._data.matching import name_positions
from ..._data.schema import Schema
from ..._data.targets import as_targets
from ..._model.fitted import Encoded
from .fitted import LinearPredictor
from .terms import Coding


def read_further_rows(
    model: LinearPredictor, X: Any, y: Any, sample_weight: Any, omits: bool
) -> Dataset:
    """Read rows, targets and weights with the model's schema. All the weights may be 0."""
    if omits and not model.coding.is_plain and (table := model.schema.table_of(X)):
        sample_weight = _without_incomplete_rows(model.schema, table, y, sample_weight)
    rows, weights = _rows_and_weights(model, X, sample_weight, allow_none=False, allow_nan=omits)
    rows = with_known_categories(rows, weights, model.coding)
    y, _ = fill_dropped_targets(
        y, weights, model.task._replace(allow_nan=omits, allow_no_weight=True)
    )
    return model.read(Encoded(rows), y, allow_nan=omits)._replace(weights=weights)


def rows_to_score(model: LinearPredictor, X: Any, sample_weight: Any) -> Any:
    """Return `X` with harmless values in its weightless rows, so that `predict` accepts them."""
    if sample_weight is None:
        return X
    rows, weights = _rows_and_weights(model, X, sample_weight, allow_none=True, allow_nan=False)
    xp = model.place.xp
    if weights is None or xp.all(weights > 0):
        return X
    if isinstance(rows, SparseTable):
        has_weight = weights[rows.stored_rows()] > 0
        return Encoded(rows.with_data(np.where(has_weight, rows.matrix.data, 0)))
    rows = xp.where(weights[:, None] > 0, rows, xp.zeros_like(rows[:1, :]))
    return Encoded(with_known_categories(rows, weights, model.coding))


def with_known_categories(rows: Array, weights: Array | None, coding: Coding) -> Array:
    """Give weightless rows each column's reference level, since the fit may not know theirs."""
    place = place_of(rows)
    if weights is None or coding.is_plain or place.xp.all(weights > 0):
        return rows
    is_coded = place.asarray(np.array([bool(known) for known in coding.categories]))
    references = np.array([known[0] if known else 0 for known in coding.categories])
    is_replaced = (weights == 0)[:, None] & is_coded
    return place.xp.where(is_replaced, place.asarray(references, rows.dtype), rows)


def refuse_gaps(rows: Array, schema: Schema, omits: bool | None) -> None:
    """Raise an error if the rows hold infinity, or hold NaN that is not to be omitted.

    `omits` is None for an estimator that has no `nan_policy`.
    """
    with suppress(ValueError):  # This check is quick, but its error names no column.
        return require_finite("X", rows)
    require_finite("X", rows, allow_nan=True)
    if omits:
        return
    counts = missing_by_column(rows)
    if counts.any():
        first = int(counts.argmax())
        column = schema.columns[first]
        # In an array, a level that the fit has not met was read as NaN.
        unmet = ", or has a level that the fit has not met" * bool(column.categories)
        omit = ', or pass nan_policy="omit"' * (omits is not None)
        raise ValueError(
            f"X contains NaN or null: column {column.name!r} lacks {counts[first]} of "
            f"{rows.shape[0]} values{unmet}. Fill them or drop those rows{omit}."
        )


def _without_incomplete_rows(schema: Schema, table: Table, y: Any, sample_weight: Any) -> Any:
    """Give weight 0 to the rows that every target omits, so that their levels are not checked."""
    if not table.n_rows:
        return sample_weight
    rows = np.empty((table.n_rows, 0))
    is_omitted = np.isnan(as_targets(y, rows, allow_nan=True)).reshape(table.n_rows, -1).all(axis=1)
    by_name = schema.named and table.named
    for column in name_positions(table.names, schema.names) if by_name else range(len(table.names)):
        is_omitted |= column >= 0 and table.read(column).missing
    if not is_omitted.any():
        return sample_weight
    weights = as_weights(sample_weight, rows, allow_nan=True, allow_all_zero=True)
    return np.where(is_omitted, 0.0, 1.0 if weights is None else weights)


def _rows_and_weights(
    model: LinearPredictor, X: Any, sample_weight: Any, *, allow_none: bool, allow_nan: bool
) -> tuple[Array, Array | None]:
    """Read the rows and their weights, without refusing an unseen level in a weightless row."""

    def weights_beside(rows: Array) -> Array | None:
        return as_weights(sample_weight, rows, allow_nan=allow_nan, allow_all_zero=True)

    is_coded = not model.coding.is_plain
    table = model.schema.table_of(X) if is_coded and sample_weight is not None else None
    if table is None or not table.n_rows:
        rows = model.read_rows(X, allow_none=allow_none)
        weights = weights_beside(rows)
    else:
        weights = weights_beside(np.empty((table.n_rows, 0)))
        rows = model.schema.encode_frame(table, np.asarray(weights) > 0)
        model.require_same_place(rows)
    return rows, weights
