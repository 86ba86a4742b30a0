"""Analysis of variance: the type II table of one model, and the F test of two nested models.

Neither needs the rows. The triangular factor that a fit kept stands in for them in every submodel.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._arrays import HOST, map_arrays, to_numpy
from ..._model.report import Report
from ..lstsq import lstsq
from ..model.fitted import FittedLinearModel
from ..solver.solving import tolerances
from .covariance import EXACT_FIT, NO_SPARE_ROWS, wide_on_host
from .hypotheses import shown_p


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Report):
    """F tests of a linear model's inputs, or of one model against a smaller one.

    Attributes
    ----------
    term : tuple of str
        An input or an interaction; between two models, what the larger one adds.
    df : NumPy array of shape (n_rows,)
        What it adds to the rank. At 0, `f` and `p` are NaN.
    sum_of_squares : NumPy array of shape (n_rows,)
        Type II: what it explains after every term that does not contain it.
    f, p : NumPy array of shape (n_rows,)
        NaN if the fit is exact, or has no residual degrees of freedom.
    df_residual : int
    residual_sum_of_squares : float

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> table = adm.LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]).anova()
    >>> table.term, table.sum_of_squares.round(2)
    (('x0',), array([24.2]))
    """

    term: tuple[str, ...]
    df: np.ndarray
    sum_of_squares: np.ndarray
    f: np.ndarray
    p: np.ndarray
    df_residual: int
    residual_sum_of_squares: float
    _obstacle: str = ""  # why F is NaN

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("term", "df", "sum_of_squares", "f", "p")}

    def _shown_columns(self) -> dict[str, Any]:
        return self._columns() | {"p": list(map(shown_p, self.p))}

    def _notes(self) -> list[str]:
        squares = f"{self.residual_sum_of_squares:.6g}"
        notes = [f"Residual sum of squares: {squares} on {self.df_residual} degrees of freedom"]
        return notes + [f"No F or p: {self._obstacle}."] * bool(self._obstacle)


def type_two_anova(model: FittedLinearModel, target: Any) -> Anova:
    """Test each input against the model of all the terms that do not contain it."""
    part = model.part(target)
    reduced = _ReducedProblem.of(model, target, centred=True)
    n_intercepts = part.n_intercepts
    n_terms = reduced.design.shape[1]
    root = wide_on_host(part.factor.root)[0]
    triangle, targets = wide_on_host(part.factor.triangle), wide_on_host(part.factor.targets)
    whitened = (triangle[0] @ root).T @ targets[0, :, 0]
    inputs = model.coding.inputs
    rows = []
    for source in inputs:
        # Type II leaves the interactions that contain this input out of both models.
        containing = [] if source.is_product else [i for i in inputs if source.columns < i.columns]
        left_out = [term for interaction in containing for term in interaction.terms]
        if part.rank == n_terms:
            # At full rank, the root's rows for some terms span what only those terms explain.
            basis = np.linalg.qr(root[n_intercepts + np.array([*left_out, *source.terms])].T).Q
            df, gain = len(source.terms), basis[:, len(left_out) :].T @ whitened
        else:
            kept = np.setdiff1d(np.arange(n_terms), left_out)
            rank, fitted = reduced.fit(kept)
            rank_without, fitted_without = reduced.fit(np.setdiff1d(kept, source.terms))
            df, gain = rank - rank_without, fitted - fitted_without
        rows.append((source.name, df, float(gain @ gain)))
    return reduced.table(rows)


def compare_nested(one: FittedLinearModel, other: FittedLinearModel, target: Any) -> Anova:
    """Test the larger of two models of the same rows against the smaller.

    Their columns are matched by their sums of products, since an array's columns have no names.
    """
    models = one, other.to(one.place)
    parts = [model.part(target) for model in models]
    centred = all(part.fit.origin is not None for part in parts)
    pairs = [(_ReducedProblem.of(model, target, centred=centred), model) for model in models]
    (large, model), (small, _) = sorted(pairs, key=lambda pair: pair[0].df_residual)
    ratio = small.unit / large.unit
    small = small._replace(target=small.target * ratio)
    tolerance = 1e-7 + 100 * max(large.rcond, small.rcond)
    total = large.target @ large.target + large.leftover
    if parts[0].n_rows != parts[1].n_rows or not math.isclose(
        total, small.target @ small.target + small.leftover * ratio**2, rel_tol=tolerance
    ):
        raise ValueError(
            "The two models were fitted on other rows, targets or weights. Use the same."
        )

    def fingerprints(problem: _ReducedProblem) -> np.ndarray:
        """Identify each column by its length, and by its cosine with the target: (columns, 2)."""
        lengths = np.hypot.reduce(problem.design, axis=0)
        lengths[lengths == 0] = 1
        cosines = problem.target @ (problem.design / lengths) / math.sqrt(total or 1)
        return np.stack([np.log(lengths), cosines], axis=1)

    distances = np.abs(fingerprints(small)[:, None] - fingerprints(large)).max(axis=2)
    shared = np.flatnonzero((distances <= tolerance).any(axis=0))
    rank, fitted = large.fit(shared)
    full_rank, full_fitted = large.fit(slice(None))
    gain = float((full_fitted - fitted) @ (full_fitted - fitted))
    if (
        (distances.min(axis=1) > tolerance).any()
        or full_rank - rank != small.df_residual - large.df_residual
        or abs(large.squares + gain - small.squares * ratio**2) > tolerance * total
    ):
        raise ValueError(
            "The models are not nested: each term of one must be a term of the other, coded "
            "alike and fitted to the same rows in the same order. Compare their summaries' terms."
        )
    if rank == full_rank:
        raise ValueError("The two models span the same terms, so there is nothing to test.")
    n_intercepts = large.design.shape[1] - len(model.coding.terms)
    added = [
        source.name
        for source in model.coding.inputs
        if not np.isin(np.add(source.terms, n_intercepts), shared).all()
    ]
    return large.table([(" + ".join(added) or "(Intercept)", full_rank - rank, gain)])


class _ReducedProblem(NamedTuple):
    """A small least-squares problem with the same sums of products as one target's rows."""

    design: np.ndarray  # (rows, columns)
    target: np.ndarray  # (rows,)
    leftover: float  # the part of the target's sum of squares that these rows do not hold
    squares: float  # the residual sum of squares of the full model
    unit: float  # The target was divided by this, and the sums of squares by its square.
    df_residual: int
    rcond: float

    @classmethod
    def of(cls, model: FittedLinearModel, target: Any, *, centred: bool) -> "_ReducedProblem":
        """Take it from the model's factor. Unless `centred`, an intercept is the first column."""
        part = map_arrays(wide_on_host, model.part(target))
        fit, factor = part.fit, part.factor
        root_unit, target_unit = (float(unit[0, 0, 0]) for unit in fit.units)
        design, values = factor.triangle[0], factor.targets[0, :, 0]
        if fit.origin is not None and centred:
            design, values = design[1:, 1:], values[1:]
        elif fit.origin is not None:
            values = values + design[:, 0] * (fit.origin.targets[0, 0, 0] / target_unit)
            design = design + design[:, :1] * np.append(0, fit.origin.design)
        dtype = to_numpy(model.coefficients).dtype
        rcond = tolerances(HOST, dtype, part.n_rows, design.shape[1], None).rcond
        sums = float(factor.leftover[0, 0]), float(fit.squares[0, 0])
        unit = root_unit * target_unit
        return cls(design * root_unit, values, *sums, unit, part.df_residual, rcond)

    def fit(self, columns: Any) -> tuple[int, np.ndarray]:
        """Fit the target on some of the columns, and return their rank and the fitted values."""
        design = self.design[:, columns]
        if not design.size:
            return 0, np.zeros_like(self.target)
        sizes = np.abs(design).max(axis=0)
        design = design / np.where(sizes > 0, sizes, 1)
        result = lstsq(design, self.target, rcond=self.rcond)
        return int(result.rank), design @ result.solution

    def table(self, rows: list[tuple[str, int, float]]) -> Anova:
        """Build the table from each row's name, degrees of freedom and sum of squares."""
        names, df, squares = zip(*rows, strict=True)
        counts = np.array(df)
        explained = np.where(counts > 0, squares, 0.0)
        with np.errstate(all="ignore"):
            f = explained / counts / ((self.squares or np.nan) / (self.df_residual or np.nan))
            explained = explained * self.unit * self.unit
        residual = self.squares * self.unit * self.unit
        p = special.fdtrc(counts, self.df_residual, f)
        reason = "" if self.squares else EXACT_FIT if self.df_residual else NO_SPARE_ROWS
        return Anova(names, counts, explained, f, p, self.df_residual, residual, reason)
