"""From values to bins."""

from typing import Any

from ...._arrays import Array, scatter_max, scatter_min, to_numpy
from ...._runtime.threads import thread_map
from ...contract.resources import Resources
from ...contract.trees.state import MISSING_BIN


def assign_bins(
    engine: Resources, X: Array, edges: Array, is_nominal: Array, dtype: Any, n_measured: int
) -> tuple[Array, Array, Array]:
    place = engine.place
    xp = place.xp
    nominal = to_numpy(is_nominal)

    def assign_column(feature: int) -> tuple[Array, Array, Array]:
        column = xp.astype(X[:, feature], edges.dtype)
        missing = xp.isnan(column)
        column = xp.where(missing, 0.0, column)
        below = column if nominal[feature] else xp.searchsorted(edges[feature, :], column)
        codes = xp.where(missing, MISSING_BIN, xp.astype(below, xp.int64) + 1)
        measured = slice(0, X.shape[0] if n_measured and not nominal[feature] else 0)
        low = scatter_min(codes[measured], column[measured], n_measured, xp.inf)
        high = scatter_max(codes[measured], column[measured], n_measured, -xp.inf)
        return xp.astype(codes, dtype), low, high

    columns = thread_map(assign_column, range(X.shape[1]), engine.n_threads)
    codes, low, high = zip(*columns, strict=True)
    return xp.stack(codes, axis=1), xp.stack(low), xp.stack(high)
