"""What `lstsq` found, as a data frame."""

from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.frames import array_names


def as_frame(result: Any, has_target_axis: bool) -> Any:
    import pandas as pd

    intercept, solution = to_numpy(result.intercept), to_numpy(result.solution)
    # With several targets, theirs is the last axis and that of the columns comes before it.
    axis = -2 if has_target_axis else -1
    names = result.feature_names or array_names(solution.shape[axis])
    columns = [("(Intercept)", intercept), *zip(names, np.moveaxis(solution, axis, 0), strict=True)]
    if result.standard_errors is not None:
        errors = (
            to_numpy(result.intercept_standard_error),
            *np.moveaxis(to_numpy(result.standard_errors), axis, 0),
        )
        columns += [(f"std_error: {name}", e) for (name, _), e in zip(columns, errors, strict=True)]
    for name in "r_squared", "residual_sum_of_squares", "n_rows", "rank":
        values = to_numpy(getattr(result, name))
        values = values[..., None] if values.ndim < intercept.ndim else values
        columns.append((name, np.broadcast_to(values, intercept.shape)))
    levels = [pd.RangeIndex(size) for size in intercept.shape or (1,)]
    if result.groups is not None:
        levels[0] = pd.Index(to_numpy(result.groups), name="group")
    if has_target_axis:
        levels[-1] = levels[-1].rename("target")
    index = pd.MultiIndex.from_product(levels) if levels[1:] else levels[0]
    frame = pd.DataFrame({i: np.ravel(values) for i, (_, values) in enumerate(columns)}, index)
    return frame.set_axis([name for name, _ in columns], axis=1)
