"""The explaining methods that a tree and a forest share."""

import math
from collections.abc import Sized
from itertools import product
from typing import Any

import numpy as np

from ..._arrays import Array, memory_limit_at, to_numpy
from ..._engines import Engine
from ..._parameters import bad_parameter, check_integer
from ..._tables.learning import column_position
from ..._threads import spans
from ..model import TreeModel
from ..nodes import Trees
from ..skeleton import Skeleton
from .contributions import Steps, sum_steps
from .dependence import (
    MOST_GRID_POINTS,
    PartialDependence,
    decode_grid,
    default_grid,
    encode_grid,
)
from .description import Description, describe


class ExplainedModel(TreeModel):
    def describe(self) -> Description:
        """The inputs with their kinds and importance, the trees' sizes, and the error if known."""
        return describe(self)

    def contributions(self, X: Any) -> tuple[Array, Array]:
        """Split each prediction among the inputs, by the changes in value along its paths.

        Returns
        -------
        baseline : array of shape (), or (classes or targets,)
            The roots' mean value.
        parts : array of shape (rows, inputs), or (rows, inputs, classes or targets)
            ``baseline + parts.sum(1)`` is `predict`, or `predict_proba` for a classifier.
        """
        rows, skeleton, place = self._read_rows(X), Skeleton.of(self._trees), self._place
        steps, dtype = Steps.of(skeleton, place), self._value_dtype(rows)

        def parts_of(engine: Engine, trees: Trees, leaves: Array) -> Array:
            return sum_steps(engine.enter(steps), leaves, trees._depths, rows.shape[1])

        width = rows.shape[1] * steps.change.shape[1]
        parts = place.asarray(self._map_leaves(rows, parts_of, width), dtype)
        baseline = place.asarray(skeleton.trees.value[skeleton.roots].mean(axis=0).ravel(), dtype)
        return (baseline, parts) if self._output_names else (baseline[0], parts[:, :, 0])

    def partial_dependence(
        self, X: Any, features: Any, *, grid: Any = None, resolution: int = 20
    ) -> PartialDependence:
        """The mean prediction for `X` when one input, or two, is set to each value of a grid.

        Parameters
        ----------
        features : a name or position, or two of them
        grid : list of values, or a list of two such lists, optional
            By default every level, or at most `resolution` steps over the middle 90% of `X`.
        """
        rows, place, schema = self._read_rows(X), self._place, self._schema
        keys = (
            list(features)
            if np.iterable(features) and not isinstance(features, str)
            else [features]
        )
        chosen = [column_position("features", key, schema.names, named=True) for key in keys]
        if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
            raise bad_parameter("features", features, "one column, or two different ones")
        columns, resolution = (
            [schema.columns[f] for f in chosen],
            check_integer("resolution", resolution, 2),
        )
        given: Any = grid if len(chosen) == 2 else [grid]
        if grid is None:
            grids = [
                default_grid(schema.columns[f], to_numpy(rows[:, f]), resolution) for f in chosen
            ]
        elif len(chosen) == 2 and not (isinstance(grid, Sized) and len(grid) == 2):
            raise bad_parameter("grid", grid, "a list of values for each of the two features")
        else:
            grids = list(map(encode_grid, columns, given))
        if (n_points := math.prod(map(len, grids))) > MOST_GRID_POINTS:
            raise ValueError(
                f"The grid has {n_points} points; the limit is {MOST_GRID_POINTS}. Pass fewer."
            )

        average = self._mean_over_rows(rows, chosen, np.array(list(product(*grids))))
        outputs = self._output_names
        return PartialDependence(
            features=tuple(column.name for column in columns),
            grid=tuple(map(decode_grid, columns, grids)),
            average=place.xp.reshape(average, (*map(len, grids), *[len(outputs)] * bool(outputs))),
            outputs=outputs,
            _axes=tuple(zip(columns, grids, strict=True)),
        )

    def _mean_over_rows(self, rows: Array, features: list[int], points: np.ndarray) -> Array:
        """(points, outputs)"""
        place = self._place
        xp, total = place.xp, 0.0
        for span in spans(rows.shape[0], memory_limit_at(place) // (32 * rows.shape[1])):
            block = xp.astype(rows[span, :], place.widest_float)  # a copy, to write to
            sums = []
            for point in points.tolist():
                for feature, value in zip(features, point, strict=True):
                    block[:, feature] = value
                sums.append(xp.sum(self._mean_value(block), axis=0))
            total = total + xp.stack(sums)
        return xp.astype(total / rows.shape[0], self._value_dtype(rows))

    @property
    def _output_names(self) -> tuple[str, ...]:
        """Empty for one numeric target, whose results have no such axis."""
        if self._n_classes:
            return tuple(map(str, to_numpy(vars(self)["classes_"])))
        return tuple(map(str, range(self.n_outputs_))) if self.n_outputs_ > 1 else ()
