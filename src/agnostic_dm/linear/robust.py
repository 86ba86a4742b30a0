"""Standard errors that hold under unequal variances, within clusters, and along time."""

from typing import Any

import numpy as np

from .._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from .._arrays.scatter import scatter_sum
from .._data.dataset import Dataset
from .._model.rows import Run, map_rows
from .._runtime.parameters import check_choice, check_integer
from .grouping import read_groups
from .influence import n_estimated, require_training_rows, weigh_rows
from .intervals import evaluation_cost
from .merging import Part
from .plane import FittedPlane
from .summary import Sandwich

_POWERS_OF_SLACK = {"HC2": 0.5, "HC3": 1.0}


def sandwich(
    model: FittedPlane, part: Part, data: Dataset, kind: str, groups: Any, lags: Any, run: Run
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
    codes = None if groups is None else read_groups(groups, data.X)[1]
    pulls, is_used, scatter = _pulls(model, part, data, kind, run)
    if codes is not None:
        distinct, codes = namespace(codes).unique_inverse(codes[is_used])
        if (count := distinct.shape[0]) < 2:
            raise ValueError("groups has one cluster among the fitted rows. Pass two or more.")
        xp = namespace(pulls)
        sums = xp.stack(
            [scatter_sum(codes, one[is_used], count) for one in xp.unstack(pulls, axis=1)]
        )
        scatter = to_numpy(exact_matmul(sums, sums.mT)) * (
            count / (count - 1) * (n_rows - 1) / freedom
        )
        return Sandwich(f"clustered, in {count:,} clusters", scatter, count - 1)
    if lags is not None:
        pulls = pulls[is_used]
        for lag in range(1, lags + 1):  # Newey and West's weights fall in a line.
            across = to_numpy(exact_matmul(pulls[lag:, :].mT, pulls[: n_rows - lag, :]))
            scatter = scatter + (across + across.T) * (1 - lag / (lags + 1))
        return Sandwich(f"HAC, with {lags} lags", scatter, freedom)
    if np.isnan(scatter).any():
        raise ValueError(
            f"{kind} divides by 1 - leverage, and a row has leverage 1, as the only row of a level "
            'has. Drop that row, or pass kind="HC1".'
        )
    return Sandwich(kind, scatter * (n_rows / freedom if kind == "HC1" else 1), freedom)


def _pulls(
    model: FittedPlane, part: Part, data: Dataset, kind: str, run: Run
) -> tuple[Array, Array, np.ndarray]:
    """Each row times its residual, whitened; which rows were fitted; and the pulls' Gram matrix.

    The pulls are kept only where rows depend on each other.
    """
    xp = place_of(data.X).xp
    width = 0 if kind.startswith("HC") else part.factor.root.shape[2]
    scatter: Array = 0.0
    squares: Array = 0.0

    def answer(block: Array, span: slice) -> tuple[Array, Array]:
        nonlocal scatter, squares
        rows = weigh_rows(model, part, data, block, span)
        squares = squares + rows.squares
        pulls = rows.pulls(_POWERS_OF_SLACK.get(kind, 0.0))
        scatter = scatter + exact_matmul(pulls.mT, pulls)
        return pulls[:, :width], xp.where(rows.is_used, rows.leverage, xp.nan)

    with np.errstate(all="ignore"):
        pulls, leverage = map_rows(
            answer, data.X, evaluation_cost(model, width + 1), run.verbose, "Summing"
        )
    require_training_rows(part, leverage, float(squares))
    return pulls, ~xp.isnan(leverage), to_numpy(scatter).astype(np.float64)
