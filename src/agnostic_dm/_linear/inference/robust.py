"""Standard errors that hold under unequal variances, within clusters, and along time."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from ..._arrays.segments import scatter_sum
from ..._data.dataset import Dataset
from ..._model.rows import Run, map_rows
from ..._runtime.parameters import check_choice, check_integer
from ..model.fitted import FittedLinearModel
from ..model.rounding import leverage_error
from ..solver.grouping import read_clusters
from ..solver.merging import Part
from .influence import RowScatter, n_estimated, require_training_rows, weigh_rows
from .intervals import evaluation_cost
from .spread import LONE_CLUSTER, Scatter, wide_on_host
from .summary import Sandwich

_POWERS_OF_SLACK = {"HC2": 0.5, "HC3": 1.0}


class _FittedRows(NamedTuple):
    """The rows that have weight and were not omitted."""

    whitened: Array  # (rows, r); it has no columns unless the rows depend on each other
    residuals: Array  # (rows,), weighted
    leverage: Array  # (rows,)


def sandwich(
    model: FittedLinearModel, part: Part, data: Dataset, kind: str, groups: Any, lags: Any, run: Run
) -> Sandwich:
    """`part` has one target."""
    check_choice("kind", kind, ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC"))
    for name, given, owner in ("groups", groups, "cluster"), ("lags", lags, "HAC"):
        if (given is None) == (kind == owner):
            raise ValueError(
                f"kind={owner!r} needs {name}, and no other kind takes it; got kind={kind!r}."
            )
    n_rows = part.n_rows
    freedom = n_rows - n_estimated(part)
    if freedom < 1:
        raise ValueError("The fit has no rows to spare, so no errors. Fit on more rows than terms.")
    lags = lags if lags is None else check_integer("lags", lags, 0, n_rows - 1)
    rows, is_used, scatter = _sum_rows(model, part, data, kind, run)
    if groups is not None:
        return _clustered(part, rows, read_clusters(groups, is_used), scatter.matrix)
    if lags is not None:
        pulls, matrix = rows.whitened * rows.residuals[:, None], scatter.matrix
        for lag in range(1, lags + 1):  # Newey and West's weights fall in a line.
            across = to_numpy(exact_matmul(pulls[lag:, :].mT, pulls[: n_rows - lag, :]))
            matrix = matrix + (across + across.T) * (1 - lag / (lags + 1))
        scatter = scatter._replace(matrix=matrix, floor=scatter.floor * (lags + 1))
        return Sandwich(f"HAC, with {lags} lags", scatter, freedom)
    factor = n_rows / freedom if kind == "HC1" else 1
    return Sandwich(kind, scatter._replace(matrix=scatter.matrix * factor), freedom)


def _clustered(part: Part, rows: _FittedRows, ways: list[Array], by_row: np.ndarray) -> Sandwich:
    """Each way numbers the clusters from 0.

    For two ways, add the covariances of both, and subtract that of the pairs, which both count.
    """
    xp = namespace(rows.residuals)
    counts = [int(xp.max(codes)) + 1 for codes in ways]
    if min(counts) < 2:
        raise ValueError("groups has one cluster among the fitted rows. Pass two or more.")

    def covariance(codes: Array) -> np.ndarray:
        count = int(xp.max(codes)) + 1
        columns = xp.unstack(rows.whitened, axis=1)
        sums = xp.stack([scatter_sum(codes, one * rows.residuals, count) for one in columns])
        factor = count / (count - 1) * (part.n_rows - 1) / (part.n_rows - n_estimated(part))
        return wide_on_host(exact_matmul(sums, sums.mT)) * factor

    terms = list(map(covariance, ways))
    if len(ways) == 2:
        terms.append(-covariance(xp.unique_inverse(ways[0] * counts[1] + ways[1])[1]))
    size = max(np.abs(term).max() for term in (by_row, *terms))
    blind = np.concatenate([_absorbed(part, rows, *way) for way in zip(ways, counts, strict=True)])
    scatter = Scatter.robust(part, np.sum(terms, axis=0), size, blind, LONE_CLUSTER)
    name = f"clustered, in {' by '.join(f'{count:,}' for count in counts)} clusters"
    return Sandwich(name, scatter, min(counts) - 1)


def _absorbed(part: Part, rows: _FittedRows, codes: Array, count: int) -> np.ndarray:
    """(any, r): the directions that move the fitted values of one cluster alone.

    In such a direction the cluster's whitened rows have a singular value of 1. So its leverages
    add up to 1 or more, which at most r clusters' do.
    """
    width = rows.whitened.shape[1]
    nearly_one = 1 - leverage_error(part)
    found = [np.zeros((0, width))]
    leverages = to_numpy(scatter_sum(codes, rows.leverage, count))
    for cluster in np.flatnonzero(leverages > nearly_one).tolist():
        own = rows.whitened[codes == cluster]
        own = exact_matmul(own.mT, own) if own.shape[0] > width else own
        _, values, directions = np.linalg.svd(wide_on_host(own), full_matrices=False)
        found.append(directions[values > nearly_one])
    return np.concatenate(found)


def _sum_rows(
    model: FittedLinearModel, part: Part, data: Dataset, kind: str, run: Run
) -> tuple[_FittedRows, Array, Scatter]:
    """The fitted rows, flags that say which they are, and their scatter if they are independent."""
    xp = place_of(data.X).xp
    width = 0 if kind.startswith("HC") else part.factor.root.shape[2]
    total = RowScatter(part, _POWERS_OF_SLACK.get(kind, 0.0))

    def answer(block: Array, span: slice) -> _FittedRows:
        rows = weigh_rows(model, part, data, block, span)
        total.add(rows)
        leverage = xp.where(rows.is_used, rows.leverage, xp.nan)
        return _FittedRows(rows.whitened[:, :width], rows.weighted, leverage)

    with np.errstate(all="ignore"):
        rows = map_rows(answer, data.X, evaluation_cost(model, width + 2), run.verbose, "Summing")
    require_training_rows(part, rows.leverage, float(total.squares))
    is_used = ~xp.isnan(rows.leverage)
    if width and part.n_rows < is_used.shape[0]:
        rows = _FittedRows._make(values[is_used] for values in rows)
    return rows, is_used, total.scatter()
