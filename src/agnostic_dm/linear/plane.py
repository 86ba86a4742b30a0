"""A fitted linear model, and its values at given rows."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, exact_matmul, float_dtype, memory_limit_at, place_of, to_numpy
from .._arrays.elementwise import clip
from .._data.arrays import require_finite
from .._data.schema import Schema
from .._model.fitted import FittedModel
from .._runtime.threads import spans
from .merging import Part, Parts, fullest
from .terms import Coding

# Rows to evaluate at a time on the host: their centred copy stays in cache.
_HOST_BLOCK_BYTES = 2**20


class Plane(NamedTuple):
    """The fit through a point amid the data. Far from zero, the intercept has too few digits."""

    point: Array  # (p,)
    height: Array  # (k,), the fitted values at the point
    slopes: Array  # (p, k)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedPlane(FittedModel):
    coefficients: Array  # (terms,) or (outputs, terms), in the dtype of results
    intercept: Array
    plane: Plane
    parts: Parts
    coded_categories: tuple[tuple[int, ...], ...]  # this and the next as in `Coding`
    without_reference: int | None

    @property
    def anchor(self) -> Array:
        return self.plane.slopes

    @property
    def n_targets(self) -> int:
        return 1 if self.n_classes else self.plane.slopes.shape[1]

    @property
    def coding(self) -> Coding:
        return Coding(self.schema.columns, self.coded_categories, self.without_reference)

    @property
    def rank(self) -> int:
        return int(fullest(self.parts).fit.rank[0])

    @property
    def singular_values(self) -> Array:
        part = fullest(self.parts)
        first = int(part.fit.origin is not None)
        centred = part.factor.triangle[0, first:, first:]
        # Centring a wide design turns its last singular value into zero.
        count = min(part.factor.triangle.shape[1], centred.shape[1])
        values = self.place.zeros(count, centred.dtype)
        if centred.shape[0] > 0:
            values[: centred.shape[0]] = self.place.xp.linalg.svdvals(centred)
        return self.place.xp.astype(values, self.coefficients.dtype)

    def part(self, target: Any) -> Part:
        """The fit of one target."""
        position = self.output_position(target)
        part = next(part for part in self.parts if position in part.targets)
        if not part.n_rows:
            raise ValueError("Every row was omitted, so there is no fit. Drop the emptiest column.")
        return part.only((position,))


def fitted_values(model: FittedPlane, X: Any, omits: bool) -> Array:
    """(rows, classes or targets)"""
    rows = model.read_rows(X)
    place = model.place
    point, height, slopes = model.plane
    fitted = place.zeros((rows.shape[0], slopes.shape[1]), float_dtype(rows, model.coefficients))
    with np.errstate(all="ignore"):
        for block in row_blocks(rows, sum(slopes.shape)):
            centred = place.asarray(model.coding.design(rows[block, :]), point.dtype) - point
            fitted[block, :] = place.asarray(exact_matmul(centred, slopes) + height, fitted.dtype)
    if not place.xp.all(place.xp.isfinite(fitted)):
        refuse_gaps(rows, model.schema, omits)
    return fitted


def nearest_probabilities(fitted: Array) -> Array:
    """The nearest numbers to each row that are at least 0 and sum to 1."""
    place = place_of(fitted)
    xp = place.xp
    fitted = fitted - xp.max(fitted, axis=1, keepdims=True)
    # If the largest j stay positive, all are lowered by their sum's excess over 1, over j.
    # No `cumulative_sum`: torch's deterministic mode refuses it for floats on a GPU.
    descending = xp.unstack(-xp.sort(-fitted, axis=1), axis=1)
    excess = xp.stack(list(accumulate(descending)), axis=1) - 1
    counts = place.asarray(place.arange(1, fitted.shape[1] + 1), fitted.dtype)
    return clip(fitted - xp.max(excess / counts, axis=1, keepdims=True), low=0.0)


def row_blocks(rows: Array, width: int) -> list[slice]:
    """For evaluating the fit, with `width` values a row."""
    place = place_of(rows)
    block_bytes = memory_limit_at(place) // 4
    if place.is_host:
        block_bytes = min(block_bytes, _HOST_BLOCK_BYTES)
    return spans(rows.shape[0], block_bytes // (8 * width))


def refuse_gaps(rows: Array, schema: Schema, omits: bool) -> None:
    """Infinity, and NaN unless it is omitted."""
    require_finite("X", rows, allow_nan=True)
    if omits:
        return
    counts = to_numpy(place_of(rows).xp.count_nonzero(rows != rows, axis=0))
    if counts.any():
        first = int(counts.argmax())
        raise ValueError(
            f"X contains NaN or null: column {schema.names[first]!r} lacks {counts[first]} of "
            f'{rows.shape[0]} values. Fill them or drop those rows, or pass nan_policy="omit".'
        )
