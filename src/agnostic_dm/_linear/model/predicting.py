"""Predict values, scores, probabilities and classes with a fitted linear model.

Rows go through in blocks. With `omits`, a row that holds NaN gets NaN in place of an error.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ..._arrays import Array, exact_matmul, float_dtype, namespace, place_of
from ..._arrays.elementwise import clip
from ..._arrays.sparse import SparseTable
from ..._model.kept import kept
from ..._model.links import read_offset
from ..._model.rows import RowCost, Run, map_rows
from .fitted import FittedLinearModel, LinearPredictor, signed_scores
from .reading import refuse_gaps

# On the host a block of rows is this large, so that its centred copy stays in cache.
_HOST_BLOCK_BYTES = 2**20
# How many copies of a block's terms, and of its fitted values, are held at once.
_COPIES_OF_TERMS = 4
_COPIES_OF_VALUES = 2
_COPIES_FOR_PROBABILITIES = 8


def predict_values(model: FittedLinearModel, X: Any, omits: bool | None, run: Run) -> Array:
    """Return the fitted values, as (rows,) or (rows, targets) like the training `y`."""
    is_single_target = model.coefficients.ndim == 1

    def shaped(fitted: Array) -> Array:
        return fitted[:, 0] if is_single_target else fitted

    return map_raw_scores(model, X, omits, run, shaped, model.n_targets)[0]


def predict_scores(model: FittedLinearModel, X: Any, omits: bool | None, run: Run) -> Array:
    """Return (rows, classes) scores, or for two classes the second one's (rows,) lead."""
    if model.n_classes == 2:
        return map_raw_scores(model, X, omits, run, lambda both: both[:, 1] - both[:, 0], 1)[0]
    scores = signed_scores if model.penalty else lambda fitted: fitted
    return map_raw_scores(model, X, omits, run, scores, model.n_classes)[0]


def predict_probabilities(model: FittedLinearModel, X: Any, omits: bool | None, run: Run) -> Array:
    """Return (rows, classes) probabilities: the nearest ones to the fitted values."""
    return map_raw_scores(
        model, X, omits, run, nearest_probabilities, model.n_classes, _COPIES_FOR_PROBABILITIES
    )[0]


def predict_classes(model: FittedLinearModel, X: Any, omits: bool | None, run: Run) -> Array:
    """Return the (rows,) position of the class with the largest fitted value."""

    def largest(fitted: Array) -> Array:
        return namespace(fitted).argmax(fitted, axis=1)

    positions, is_finite = map_raw_scores(model, X, omits, run, largest, 1)
    if omits and (count := int(model.place.xp.count_nonzero(~is_finite))):
        raise ValueError(
            f"X is incomplete in {count} of {positions.shape[0]} rows, and no label stands for a "
            "missing one. Fill or drop those rows, or use predict_proba, which gives NaN for them."
        )
    return positions


def nearest_probabilities(fitted: Array) -> Array:
    """Project each row onto the simplex: the nearest numbers that are at least 0 and sum to 1."""
    place = place_of(fitted)
    xp = place.xp
    fitted = fitted - xp.max(fitted, axis=1, keepdims=True)
    # If the largest j values stay positive, every value is lowered by (their sum - 1) / j.
    # `cumulative_sum` will not do: torch's deterministic mode refuses it for floats on a GPU.
    descending = xp.unstack(-xp.sort(-fitted, axis=1), axis=1)
    excess = xp.stack(list(accumulate(descending)), axis=1) - 1
    counts = place.asarray(place.arange(1, fitted.shape[1] + 1), fitted.dtype)
    return clip(fitted - xp.max(excess / counts, axis=1, keepdims=True), low=0.0)


def row_cost(model: LinearPredictor, result_bytes: int, scratch_bytes: int) -> RowCost:
    """Add the scratch memory of a row's terms to the given costs, which size a block of rows."""
    n_terms, n_outputs = model.plane.slopes.shape
    cost = RowCost(result_bytes, scratch_bytes + 8 * _COPIES_OF_TERMS * n_terms)
    if not model.place.is_host:
        return cost
    return cost._replace(most_rows=_HOST_BLOCK_BYTES // (8 * (n_terms + n_outputs)))


def map_raw_scores(
    model: LinearPredictor,
    X: Any,
    omits: bool | None,
    run: Run,
    transform: Callable[[Array], Array],
    width: int,
    copies: int = _COPIES_OF_VALUES,
    offset: Any = None,
) -> tuple[Array, Array]:
    """Apply `transform` to each block's (rows, outputs) fitted values, and join the results.

    It returns `width` numbers for each row, and holds `copies` of the fitted values meanwhile. The
    second result flags the rows whose fitted values are finite.
    """
    rows = model.read_rows(X)
    place = model.place
    point, height, slopes = model.plane
    coding = model.coding
    dtype = float_dtype(rows, model.coefficients)
    offset = read_offset("offset", offset, rows, slopes.shape[1])
    stays_sparse = isinstance(rows, SparseTable) and coding.is_plain
    if stays_sparse:  # Both take a pass over all the columns, so they are made only once.
        by_term = kept(model, "slopes", place, lambda: np.ascontiguousarray(slopes))
        at_zero = kept(model, "intercepts", place, lambda: height - point @ slopes)

    def predict_block(block: Array, span: slice) -> tuple[Array, Array]:
        if isinstance(block, SparseTable):
            raw = block.matrix @ by_term + at_zero
        else:
            centred = place.asarray(coding.design(block), point.dtype) - point
            raw = exact_matmul(centred, slopes) + height
        raw = place.asarray(raw if offset is None else raw + offset[span, :], dtype)
        # NaN in a row spoils all its fitted values, so it is enough to test the first.
        return transform(raw), place.xp.isfinite(raw[:, 0])

    cost = RowCost(8 * width + 1, 8 * copies * slopes.shape[1])
    if not stays_sparse:
        cost = row_cost(model, cost.result_bytes, cost.scratch_bytes)
    with np.errstate(all="ignore"):
        results, is_finite = map_rows(
            predict_block, rows, cost, run.verbose, "Predicting", keeps_sparse=stays_sparse
        )
    if not place.xp.all(is_finite):
        refuse_gaps(rows, model.schema, omits)
    return results, is_finite
