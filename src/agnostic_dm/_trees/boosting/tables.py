"""The rows that boosting fits, and those that it holds out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..._arrays import Array, caller_home, is_dask, namespace, place_of
from ..._arrays.hashing import random_bits
from ..._arrays.segments import put
from ..._arrays.selection import gather
from ..._data.class_weights import class_factors
from ..._data.dataset import Dataset, with_targets
from ..._engines import Engine
from ..._model.level_ranks import Evidence, folds_of
from ..._model.losses import Loss, ScoredRows
from ..fitted.model import FittedTrees


class Given(NamedTuple):
    """The arguments of `fit` that describe one set of rows."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any = None

    @property
    def is_present(self) -> bool:
        """Whether validation data was passed. A part of it without the rest is an error."""
        if (self.X is None) != (self.y is None):
            arguments, lacking = ("y_val", "X_val") if self.X is None else ("X_val", "y_val")
            raise ValueError(f"{arguments} is provided, but {lacking} was not provided. Pass both.")
        for name, value in ("sample_weight_val", self.sample_weight), ("offset_val", self.offset):
            if self.X is None and value is not None:
                raise ValueError(f"{name} is provided without X_val and y_val. Pass them too.")
        return self.X is not None


@contextmanager
def reading_validation_rows() -> Iterator[None]:
    """Say which arguments an error is about. The readers call any table X, and its targets y."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if "_val" not in str(error):
            error.args = (f"In the validation data (X_val and y_val): {error}",)
        raise


def read_like(model: FittedTrees, arguments: Given, name: str) -> Dataset:
    """Read rows with the model's columns and classes. Errors call the targets `name`."""
    rows = model.with_home(caller_home()).read_rows(arguments.X, allow_none=False)
    data = with_targets(rows, model.schema, arguments.y, arguments.sample_weight, model.task)
    if model.n_classes and namespace(rows).any(
        of_rows(data.y, rows_with_weight(data)) == model.n_classes
    ):
        raise ValueError(
            f"{name} has labels that are not among the model's classes {model.class_names}. Drop "
            "those rows, or fit afresh on rows of every class."
        )
    return data


def read_validation(
    model: FittedTrees, arguments: Given, class_weight: Any, training: Dataset
) -> tuple[Dataset, Array]:
    """Return the validation data, and the positions of its rows that have weight.

    Its classes get the factors that those of `training` get, which has not been weighed yet.
    """
    if is_dask(arguments.X):
        raise TypeError("X_val is a Dask array, but X is in memory. Pass both in the same form.")
    with reading_validation_rows():
        data = read_like(model, arguments, "y_val")
    if class_weight is not None and data.classes is not None:
        counts = None if training.weights is None else namespace(data.y).sign(training.weights)
        factors = gather(class_factors(class_weight, data.classes, training.y, counts), data.y)
        data = data._replace(weights=factors if data.weights is None else factors * data.weights)
    rows = rows_with_weight(data)
    if not rows.shape[0]:
        raise ValueError("With this class_weight every row of X_val weighs zero. Pass other rows.")
    return data, rows


def rows_with_weight(data: Dataset) -> Array:
    place = place_of(data.X)
    if data.weights is None:
        return place.arange(data.X.shape[0])
    return place.xp.nonzero(data.weights > 0)[0]


def hold_out(data: Dataset, rows: Array, count: int, seed: int) -> tuple[Array, Array]:
    """Deal `rows` into those to fit and `count` others, which have each class's share."""
    place = place_of(rows)
    xp = place.xp
    n_rows = rows.shape[0]
    order = xp.argsort(random_bits(place.full(1, ~seed, xp.int64), place.arange(n_rows)))
    if data.classes is not None:
        order = order[xp.argsort(data.y[rows[order]], stable=True)]
    evenly_spaced = (2 * place.arange(count) + 1) * n_rows // (2 * count)
    is_held_out = put(order[evenly_spaced], xp.ones_like(evenly_spaced), n_rows) > 0
    return rows[~is_held_out], rows[is_held_out]


def scored_rows(
    engine: Engine, loss: Loss, data: Dataset, offset: Array | None, rows: Array
) -> ScoredRows:
    """Bring some rows' targets and weights to the engine. Their raw scores are their offsets."""
    y, weights, offset = (
        None if part is None else engine.enter(gather(part, rows))
        for part in (data.y, data.weights, offset)
    )
    raw = engine.place.zeros((loss.n_outputs, rows.shape[0]), engine.place.widest_float)
    if offset is not None:
        raw += offset.T
    return ScoredRows(loss.targets(y), weights, raw)


def best_baseline(loss: Loss, rows: ScoredRows, *, has_offset: bool) -> tuple[float, ...]:
    return loss.baseline_beside(rows) if has_offset else loss.baseline(rows.targets, rows.weights)


def evidence_in(
    engine: Engine, X: Array, columns: list[int], positions: Array, rows: ScoredRows, loss: Loss
) -> Evidence:
    """Return what ranks the levels of some columns: the slopes of the loss at the baseline.

    `rows` are those of `X` at `positions`.
    """
    by_column = engine.enter({index: gather(X[:, index], positions) for index in columns})
    slopes = (
        loss.starting_at(rows).derivatives(rows.raw, rows.targets).descents if columns else None
    )
    return Evidence(
        by_column, slopes, rows.weights, folds_of(engine.place.arange(positions.shape[0]))
    )


def of_rows(values: Array | None, rows: Array) -> Array:
    """Take the `rows`, which must ascend. If they are all of the rows, nothing is copied."""
    return values if values is None or values.shape[0] == rows.shape[0] else gather(values, rows)


def subset(data: Dataset, rows: Array) -> Dataset:
    X, y, weights = (of_rows(values, rows) for values in (data.X, data.y, data.weights))
    return data._replace(X=X, y=y, weights=weights)
