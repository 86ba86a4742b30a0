"""What the linear estimators share: reading tables, solving, and evaluating the fit."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import (
    Array,
    exact_matmul,
    float_dtype,
    memory_limit_at,
    namespace,
    place_of,
    to_numpy,
)
from .._dask.blocks import RowBlocks
from .._dask.tasks import once, snapshot
from .._engines.portable.linear import Problems, Settings
from .._estimator import Estimator
from .._inputs import as_weights, require_finite, require_some_weight
from .._parameters import check_flag
from .._tables.learning import Reading
from .._tables.schema import REFUSED, Schema
from .._threads import spans
from .coding import Coding
from .on_dask import merge_blocks, settings_for_blocks
from .parts import Part, fit_parts, merge_parts
from .solver import MOST_INFLATION, engine_for, solution_and_intercept

READING = Reading(declared_order=True, unseen=REFUSED)

# Rows to evaluate at a time on the host: their centred copy stays in cache.
_HOST_BLOCK_BYTES = 2**20
# With up to this many values, QR and refinement take a few milliseconds, and are always used.
_SMALL_VALUES = 2**15


class Plane(NamedTuple):
    """The fit through a point amid the data. Far from zero, the intercept has too few digits."""

    point: Array  # (p,)
    height: Array  # (k,), the fitted values at the point
    slopes: Array  # (p, k)


class LinearModel(Estimator, ABC):
    fit_intercept: Any
    n_jobs: Any
    coef_: Array
    intercept_: Array
    _schema: Schema
    _coding: Coding
    _parts: tuple[Part, ...]
    _plane: Plane

    @property
    def _omits(self) -> bool:
        return False

    def _fit_rows(
        self,
        rows: Array,
        targets: Array,
        weights: Array | None,
        schema: Schema,
        coding: Coding,
        earlier: tuple[Part, ...] | None = None,
        **fitted: Any,
    ) -> Self:
        """`targets` is 1-D or 2-D. With `earlier`, even if empty, the rows are a stream's chunk."""
        engine, parts = self._solve_rows(rows, targets, weights, schema, coding, earlier)
        return self._keep_parts(parts, rows, targets, engine, schema, coding, **fitted)

    def _fit_blocks(self, blocks: RowBlocks, **fitted: Any) -> Self:
        schema, rows = Schema.of_numbers(blocks.X.shape[1]), blocks.example()
        coding = Coding.learn(schema, None, intercept=self.fit_intercept)
        settings = settings_for_blocks(rows, check_flag("fit_intercept", self.fit_intercept))
        shared = once((snapshot(self), schema, coding, fitted))
        parts = merge_blocks(blocks.map(_solve_block, shared), settings, rows)
        require_some_weight(self._omits or parts[0].n_rows)
        targets = self._example_targets(blocks)
        engine = engine_for(blocks.place, blocks.X.shape).name
        return self._keep_parts(parts, rows, targets, engine, schema, coding, **fitted)

    @abstractmethod
    def _block_targets(self, y: Array, rows: Array, fitted: dict[str, Any]) -> Array: ...

    @abstractmethod
    def _example_targets(self, blocks: RowBlocks) -> Array:
        """With the dtype and the number of axes of `_block_targets`."""

    def _solve_rows(
        self,
        rows: Array,
        targets: Array,
        weights: Array | None,
        schema: Schema,
        coding: Coding,
        earlier: tuple[Part, ...] | None,
    ) -> tuple[str, tuple[Part, ...]]:
        if schema.named:
            self._refuse_gaps(rows, schema)
        design, xp = coding.design(rows), namespace(rows)
        by_target = xp.reshape(targets, (1, rows.shape[0], -1))
        engine = engine_for(place_of(rows), tuple(design.shape), self.n_jobs)
        is_small = design.shape[0] * (design.shape[1] + by_target.shape[2]) <= _SMALL_VALUES
        careful_above = 0 if is_small else MOST_INFLATION
        settings = Settings(
            check_flag("fit_intercept", self.fit_intercept),
            engine.n_threads,
            engine.memory_limit,
            keep_factor=True,
            qr_above=careful_above if earlier is None else 0,
            refine_above=careful_above if earlier is None else math.inf,
        )
        weights = None if weights is None else weights[None, :, None]
        problem = engine.enter(Problems(design[None, ...], by_target, weights))
        parts = tuple(fit_parts(problem, settings, engine, self._omits))
        work = engine.place.xp
        if not all(work.all(work.isfinite(part.fit.coefficients)) for part in parts):
            self._refuse_gaps(rows, schema)
            raise ValueError("The fit overflows the range of floating point. Rescale X or y.")
        if earlier:
            dtype = float_dtype(problem.design)
            parts = tuple(merge_parts(engine.enter(earlier), parts, settings, engine, dtype))
        return engine.name, engine.leave(parts)

    def _keep_parts(
        self,
        parts: tuple[Part, ...],
        rows: Array,
        targets: Array,
        engine: str,
        schema: Schema,
        coding: Coding,
        **fitted: Any,
    ) -> Self:
        """Of `rows` and `targets` only the form counts."""
        xp, (plane, intercept) = namespace(rows), _plane_and_intercept(parts)
        dtype = float_dtype(rows) if targets.dtype == xp.bool else float_dtype(rows, targets)
        coef, intercept = xp.astype(plane.slopes.mT, dtype), xp.astype(intercept, dtype)
        return self._set_fitted(
            rows,
            engine,
            coef_=coef[0, :] if targets.ndim == 1 else coef,
            intercept_=intercept[0] if targets.ndim == 1 else intercept,
            _schema=schema,
            _coding=coding,
            _parts=parts,
            _plane=plane,
            **fitted,
        )

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that gives the fitted values: one for each class."""
        from .._torch_export import PlaneModule

        place, (point, height, slopes) = self._place, self._plane
        plane = (
            (point, height, slopes) if self.coef_.ndim == 2 else (point, height[0], slopes[:, 0])
        )
        is_narrow = self.coef_.dtype == place.xp.float32
        coding = self._coding
        return PlaneModule(self._schema, coding.sources, coding.levels, plane, is_narrow).at(place)

    def _refuse_gaps(self, rows: Array, schema: Schema) -> None:
        """Infinity, and NaN unless it is omitted."""
        require_finite("X", rows, allow_nan=True)
        if self._omits:
            return
        counts = to_numpy(namespace(rows).count_nonzero(rows != rows, axis=0))
        if counts.any():
            first = int(counts.argmax())
            omit = ', or pass nan_policy="omit"' * hasattr(self, "nan_policy")
            raise ValueError(
                f"X contains NaN or null: column {schema.names[first]!r} lacks {counts[first]} of "
                f"{rows.shape[0]} values. Fill them or drop those rows{omit}."
            )

    def _blocks(self, n_rows: int, width: int) -> list[slice]:
        """For evaluating the fit, with `width` values a row."""
        block_bytes = memory_limit_at(self._place) // 4
        if self._place.is_host:
            block_bytes = min(block_bytes, _HOST_BLOCK_BYTES)
        return spans(n_rows, block_bytes // (8 * width))

    def _fitted_values(self, X: Any) -> Array:
        """(rows, targets)"""
        rows, place = self._read_rows(X), self._place
        point, height, slopes = self._plane
        fitted = place.zeros((rows.shape[0], slopes.shape[1]), float_dtype(rows, self.coef_))
        with np.errstate(all="ignore"):
            for block in self._blocks(rows.shape[0], sum(slopes.shape)):
                centred = place.asarray(self._coding.design(rows[block, :]), point.dtype) - point
                fitted[block, :] = place.asarray(
                    exact_matmul(centred, slopes) + height, fitted.dtype
                )
        if not place.xp.all(place.xp.isfinite(fitted)):
            self._refuse_gaps(rows, self._schema)
        return fitted


def _solve_block(shared: Any, _start: int, X: Array, y: Array, weights: Any) -> tuple[Part, ...]:
    model, schema, coding, fitted = shared
    weights = as_weights(weights, X, allow_nan=model._omits, allow_all_zero=True)
    return model._solve_rows(X, model._block_targets(y, X, fitted), weights, schema, coding, ())[1]


def fullest(parts: tuple[Part, ...]) -> Part:
    return max(parts, key=lambda part: part.n_rows)


def _plane_and_intercept(parts: tuple[Part, ...]) -> tuple[Plane, Array]:
    """The parts' targets side by side; NaN for those without rows."""
    place, origin = place_of(parts[0].fit.squares), fullest(parts).fit.origin
    xp, columns = place.xp, []
    for part in parts:
        slopes, intercept = (values[0, ...] for values in solution_and_intercept(part.fit))
        point, height = xp.zeros_like(slopes[:, 0]), intercept
        if origin is not None and part.fit.origin is not None:
            point, (own_point, own_height) = origin.design[0, 0, :], part.fit.origin
            rise = exact_matmul((point - own_point)[0, ...], slopes)
            height = own_height[0, ...] + (part.fit.coefficients[0, :1, :] + rise)
        stacked = xp.concat([intercept[None, :], xp.reshape(height, (1, -1)), slopes])
        columns.append(stacked if part.n_rows else xp.full_like(stacked, math.nan))
    order = np.argsort([target for part in parts for target in part.targets])
    joined = xp.take(xp.concat(columns, axis=1), place.asarray(order), axis=1)
    return Plane(point, joined[1, :], joined[2:, :]), joined[0, :]
