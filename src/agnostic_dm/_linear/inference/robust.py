"""Sandwich estimates of the covariance: HC0 to HC3, clustered, and Newey and West's HAC.

They take one more pass over the training rows. All are computed in *whitened* coordinates: the r
coordinates in which the weighted design has orthonormal columns.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from ..._arrays.segments import scatter_sum
from ..._data.dataset import Dataset
from ..._model.rows import Run, map_rows
from ..._runtime.parameters import check_choice, check_integer
from ..model.fitted import LinearPredictor
from ..model.rounding import leverage_error
from ..solver.grouping import read_clusters
from ..solver.parts import Part
from .covariance import LONE_CLUSTER, WhitenedCovariance, wide_on_host
from .influence import SandwichSum, require_training_rows, row_residuals
from .intervals import evaluation_cost
from .summary import Sandwich

# These kinds divide each residual by a power of 1 - leverage.
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}


class _FittedRows(NamedTuple):
    """The rows that have weight and were not omitted."""

    whitened: Array  # (rows, r) for clusters and HAC, and (rows, 0) otherwise
    residuals: Array  # (rows,), weighted
    leverage: Array  # (rows,)


def sandwich(
    model: LinearPredictor, part: Part, data: Dataset, kind: str, groups: Any, lags: Any, run: Run
) -> Sandwich:
    """Estimate the robust covariance of a one-target `part` from its training rows in `data`."""
    check_choice("kind", kind, ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC"))
    for name, value, needed_by in ("groups", groups, "cluster"), ("lags", lags, "HAC"):
        if (value is None) == (kind == needed_by):
            raise ValueError(
                f"kind={needed_by!r} needs {name}, and no other kind takes it; got kind={kind!r}."
            )
    n_rows = part.n_rows
    df_residual = part.df_residual
    if df_residual < 1:
        raise ValueError("The fit has no rows to spare, so no errors. Fit on more rows than terms.")
    lags = lags if lags is None else check_integer("lags", lags, 0, n_rows - 1)
    rows, is_used, covariance = _sum_rows(model, part, data, kind, run)
    if groups is not None:
        return _clustered(part, rows, read_clusters(groups, is_used), covariance.matrix)
    if lags is not None:
        scores, matrix = rows.whitened * rows.residuals[:, None], covariance.matrix
        for lag in range(1, lags + 1):  # Newey and West's weights fall linearly with the lag.
            lagged = to_numpy(exact_matmul(scores[lag:, :].mT, scores[: n_rows - lag, :]))
            matrix = matrix + (lagged + lagged.T) * (1 - lag / (lags + 1))
        covariance = covariance._replace(matrix=matrix, floor=covariance.floor * (lags + 1))
        return Sandwich(f"HAC, with {lags} lags", covariance, df_residual)
    factor = n_rows / df_residual if kind == "HC1" else 1
    return Sandwich(kind, covariance._replace(matrix=covariance.matrix * factor), df_residual)


def _clustered(
    part: Part, rows: _FittedRows, clusterings: list[Array], by_row: np.ndarray
) -> Sandwich:
    """Estimate the covariance under one or two clusterings, each a (rows,) array of codes from 0.

    For two, add the covariances of both, and subtract that of their pairs, which both count.
    `by_row` is the estimate for independent rows, and only helps to size the rounding errors.
    """
    xp = namespace(rows.residuals)
    counts = [int(xp.max(codes)) + 1 for codes in clusterings]
    if min(counts) < 2:
        raise ValueError("groups has one cluster among the fitted rows. Pass two or more.")

    def clustered_by(codes: Array) -> np.ndarray:
        count = int(xp.max(codes)) + 1
        columns = xp.unstack(rows.whitened, axis=1)
        sums = xp.stack([scatter_sum(codes, one * rows.residuals, count) for one in columns])
        factor = count / (count - 1) * (part.n_rows - 1) / (part.df_residual)
        return wide_on_host(exact_matmul(sums, sums.mT)) * factor

    matrices = list(map(clustered_by, clusterings))
    if len(clusterings) == 2:
        pairs = xp.unique_inverse(clusterings[0] * counts[1] + clusterings[1])[1]
        matrices.append(-clustered_by(pairs))
    size = max(np.abs(term).max() for term in (by_row, *matrices))
    counted = zip(clusterings, counts, strict=True)
    absorbed = np.concatenate([_absorbed_directions(part, rows, *pair) for pair in counted])
    total = np.sum(matrices, axis=0)
    covariance = WhitenedCovariance.robust(part, total, size, absorbed, LONE_CLUSTER)
    name = f"clustered, in {' by '.join(f'{count:,}' for count in counts)} clusters"
    return Sandwich(name, covariance, min(counts) - 1)


def _absorbed_directions(part: Part, rows: _FittedRows, codes: Array, count: int) -> np.ndarray:
    """Return the (any, r) directions that move the fitted values of one cluster alone.

    In such a direction the cluster's whitened rows have a singular value of 1. Its leverages then
    add up to 1 or more, so at most r clusters need to be examined.
    """
    width = rows.whitened.shape[1]
    nearly_one = 1 - leverage_error(part)
    absorbed = [np.zeros((0, width))]
    leverages = to_numpy(scatter_sum(codes, rows.leverage, count))
    for cluster in np.flatnonzero(leverages > nearly_one).tolist():
        cluster_rows = rows.whitened[codes == cluster]
        if cluster_rows.shape[0] > width:  # Their Gram matrix is smaller, with the same directions.
            cluster_rows = exact_matmul(cluster_rows.mT, cluster_rows)
        _, values, directions = np.linalg.svd(wide_on_host(cluster_rows), full_matrices=False)
        absorbed.append(directions[values > nearly_one])
    return np.concatenate(absorbed)


def _sum_rows(
    model: LinearPredictor, part: Part, data: Dataset, kind: str, run: Run
) -> tuple[_FittedRows, Array, WhitenedCovariance]:
    """Return the fitted rows, their flags among all rows, and the covariance if independent."""
    xp = place_of(data.X).xp
    width = 0 if kind.startswith("HC") else part.factor.root.shape[2]
    total = SandwichSum(part, _LEVERAGE_POWERS.get(kind, 0.0))

    def sum_block(block: Array, span: slice) -> _FittedRows:
        rows = row_residuals(model, part, data, block, span)
        total.add(rows)
        leverage = xp.where(rows.is_used, rows.leverage, xp.nan)
        return _FittedRows(rows.whitened[:, :width], rows.weighted, leverage)

    with np.errstate(all="ignore"):
        rows = map_rows(
            sum_block, data.X, evaluation_cost(model, width + 2), run.verbose, "Summing"
        )
    require_training_rows(part, rows.leverage, float(total.squares))
    is_used = ~xp.isnan(rows.leverage)
    if width and part.n_rows < is_used.shape[0]:
        rows = _FittedRows._make(values[is_used] for values in rows)
    return rows, is_used, total.covariance()
