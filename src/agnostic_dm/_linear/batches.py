"""What `lstsq` and `glm` share: the checks of a batch, and its result as a table."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._arrays import Array, Place, is_array, needs_gradient, place_of, to_numpy
from .._arrays.torch_quirks import refuse_vmap
from .._data.arrays import as_numbers
from .._data.frames import array_names, as_table, is_frame
from .._model.report import Report
from .._runtime.parameters import check_real
from .solver.batch import ResultFields


class BatchResult(Report):
    """A result with a row for each problem and target."""

    solution: Array
    intercept: Array
    standard_errors: Array | None
    intercept_standard_error: Array | None
    groups: Array
    feature_names: tuple[str, ...] | None
    _has_target_axis: bool
    _statistics: ClassVar[tuple[str, ...]]  # the other fields that the table shows

    def to_frame(self) -> Any:
        """Return a pandas data frame on the host, with a row for each problem and target.

        Returns
        -------
        pandas.DataFrame
            With a column for each coefficient and statistic. The index holds the groups, or the
            positions in the batch, and those of several targets.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> result = adm.lstsq([[1], [2], [1]], [2.0, 4.0, 5.0], groups=["a", "a", "b"])
        >>> result.to_frame()["x0"].round(2).to_dict()
        {'a': 2.0, 'b': 5.0}
        """
        import pandas as pd

        columns = self._figures()
        levels = [pd.RangeIndex(size) for size in self.intercept.shape or (1,)]
        if self.groups is not None:
            levels[0] = pd.Index(to_numpy(self.groups), name="group")
        if self._has_target_axis:
            levels[-1] = levels[-1].rename("target")
        index = pd.MultiIndex.from_product(levels) if levels[1:] else levels[0]
        frame = pd.DataFrame({i: np.ravel(values) for i, (_, values) in enumerate(columns)}, index)
        return frame.set_axis([name for name, _ in columns], axis=1)

    def _columns(self) -> dict[str, Any]:
        shape = tuple(self.intercept.shape)
        names = [f"axis {axis}" for axis in range(len(shape))]
        if self._has_target_axis:
            names[-1] = "target"
        positions = [along.ravel() for along in np.indices(shape)]
        if self.groups is not None:
            names[0], positions[0] = "group", to_numpy(self.groups)[positions[0]]
        columns: dict[str, Any] = {}
        for name, values in (*zip(names, positions, strict=True), *self._figures()):
            while name in columns:  # An input may have the name of a statistic.
                name += "_"
            columns[name] = np.ravel(values)
        return columns

    def _figures(self) -> list[tuple[str, np.ndarray]]:
        """Return each coefficient and statistic with its name, in the shape of the intercept."""
        intercept, solution = to_numpy(self.intercept), to_numpy(self.solution)
        # With several targets, theirs is the last axis and that of the columns comes before it.
        axis = -2 if self._has_target_axis else -1
        names = self.feature_names or array_names(solution.shape[axis])
        columns = [
            ("(Intercept)", intercept),
            *zip(names, np.moveaxis(solution, axis, 0), strict=True),
        ]
        if self.standard_errors is not None:
            errors = (
                to_numpy(self.intercept_standard_error),
                *np.moveaxis(to_numpy(self.standard_errors), axis, 0),
            )
            columns += [
                (f"std_error: {name}", e) for (name, _), e in zip(columns, errors, strict=True)
            ]
        for name in self._statistics:
            values = to_numpy(getattr(self, name))
            values = values[..., None] if values.ndim < intercept.ndim else values
            columns.append((name, np.broadcast_to(values, intercept.shape)))
        return columns


def column_names(A: Any) -> tuple[str, ...] | None:
    return tuple(table.names) if is_frame(A) and (table := as_table("A", A)) else None


def check_ridge(ridge: Any) -> Any:
    """Return one penalty as a float. An array or a list is left for `read_penalties`."""
    refuse_vmap("ridge", ridge)
    is_ridge_array = is_array(ridge) and (ridge.ndim or needs_gradient(ridge))
    return ridge if is_ridge_array or isinstance(ridge, list) else check_real("ridge", ridge, 0)


def batch_shape(A: Array, b: Array, **by_row: Array | None) -> tuple[int, ...]:
    """Check the shapes, also of arrays such as `weights`, and return their common batch axes."""
    shape = tuple(A.shape)
    if A.ndim < 2:
        raise ValueError(
            f"A must have shape (..., rows, columns); got {shape}. For one column, pass A[:, None]."
        )
    if 0 in shape[-2:]:
        raise ValueError(f"A has no {'rows' if shape[-2] == 0 else 'columns'}: shape {shape}.")
    n_axes = A.ndim - 2
    n_rows = shape[-2]
    if b.ndim - n_axes not in (1, 2) or b.shape[n_axes] != n_rows or 0 in b.shape[n_axes:]:
        raise ValueError(
            f"b must have the {n_axes} batch axes of A, then its {n_rows} rows, then optionally an "
            f"axis of targets; A has shape {shape} and b has {tuple(b.shape)}. To share one array "
            "across a batch, give it batch axes of length 1."
        )
    batches = {"A": shape[:-2], "b": tuple(b.shape[:n_axes])}
    for name, values in by_row.items():
        if values is None:
            continue
        if not 1 <= values.ndim < A.ndim or values.shape[-1] != n_rows:
            raise ValueError(
                f"{name} must have shape (..., {n_rows}), one for each row of A, which has shape "
                f"{shape}; got {tuple(values.shape)}."
            )
        batches[name] = tuple(values.shape[:-1])
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        listed = ", ".join(f"{name} has {axes}" for name, axes in batches.items())
        raise ValueError(f"Batch axes must be equal or of length 1, but {listed}.") from None


def read_penalties(ridge: Any, shape: tuple[int, ...], place: Place) -> Any:
    """Check an array of ridge penalties against the batch axes `shape`. A float stays as it is."""
    if isinstance(ridge, float):
        return ridge
    xp = place.xp
    if isinstance(ridge, list) and ridge and all(map(is_array, ridge)):
        ridge = xp.stack([place.asarray(one) for one in ridge])
    penalties = place.asarray(as_numbers("ridge", ridge, place), place.widest_float)
    axes = tuple(penalties.shape)
    if len(axes) > len(shape) or any(
        1 not in (a, b) and a != b for a, b in zip(axes[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"ridge has shape {axes}, which does not fit the batch axes {shape}. To share A and b "
            "among several penalties, give them a batch axis of length 1."
        )
    if not xp.all((penalties >= 0) & xp.isfinite(penalties)):
        raise ValueError("Every value of ridge must be finite and at least 0.")
    if needs_gradient(penalties) and xp.any(penalties == 0):
        raise ValueError("A ridge that needs a gradient must be above 0. Learn its logarithm.")
    return penalties


def solve_with_penalties(
    solve: Callable[[Array | None, float], ResultFields],
    A: Array,
    weights: Array | None,
    ridge: Array,
    loss_field: str,
) -> ResultFields:
    """Solve a batch whose ridge is an array: one for each problem, or one that needs a gradient.

    `solve(weights, ridge)` takes one number as the ridge. Dividing a problem's weights by its
    penalty gives a problem with the same solution and a penalty of 1. `loss_field` names the
    weighted loss.
    """
    place = place_of(A)
    xp = place.xp
    is_penalized = ridge > 0
    divisors = xp.where(is_penalized, ridge, 1.0)[..., None]
    row_weights = (
        place.full(A.shape[-2], 1.0, divisors.dtype)
        if weights is None
        else place.asarray(weights, divisors.dtype)
    )
    results = solve(row_weights / divisors, 1.0)
    squares = results[loss_field]
    results[loss_field] = xp.astype(squares * divisors, squares.dtype)
    if xp.all(is_penalized):
        return results
    unpenalized = solve(weights, 0.0)
    by_target = is_penalized[..., None]
    return {
        name: xp.where(
            by_target[..., None] if name == "solution" else by_target, values, unpenalized[name]
        )
        for name, values in results.items()
    }
