"""Analysis of variance, from the kept factor: it stands in for the rows in every smaller model."""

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
from .hypotheses import shown_p
from .spread import EXACT_FIT, NO_SPARE_ROWS, wide_on_host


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
    _obstacle: str = ""

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("term", "df", "sum_of_squares", "f", "p")}

    def _shown_columns(self) -> dict[str, Any]:
        return self._columns() | {"p": list(map(shown_p, self.p))}

    def _notes(self) -> list[str]:
        squares = f"{self.residual_sum_of_squares:.6g}"
        notes = [f"Residual sum of squares: {squares} on {self.df_residual} degrees of freedom"]
        return notes + [f"No F or p: {self._obstacle}."] * bool(self._obstacle)


class _Reduced(NamedTuple):
    """A few rows with the sums of all, for one target."""

    design: np.ndarray
    target: np.ndarray  # like the squares, in `unit`
    leftover: float
    squares: float  # of the residuals
    unit: float
    freedom: int
    rcond: float

    @classmethod
    def of(cls, model: FittedLinearModel, target: Any, *, centred: bool) -> "_Reduced":
        """Unless `centred`, an intercept is the first column."""
        part = map_arrays(wide_on_host, model.part(target))
        fit, factor = part.fit, part.factor
        root_unit, target_unit = (float(unit[0, 0, 0]) for unit in fit.units)
        design, values = factor.triangle[0], factor.targets[0, :, 0]
        if fit.origin is not None and centred:
            design, values = design[1:, 1:], values[1:]
        elif fit.origin is not None:
            values = values + design[:, 0] * (fit.origin.targets[0, 0, 0] / target_unit)
            design = design + design[:, :1] * np.append(0, fit.origin.design)
        freedom = part.n_rows - int(fit.rank[0]) - (fit.origin is not None)
        dtype = to_numpy(model.coefficients).dtype
        rcond = tolerances(HOST, dtype, part.n_rows, design.shape[1], None).rcond
        sums = float(factor.leftover[0, 0]), float(fit.squares[0, 0])
        return cls(design * root_unit, values, *sums, root_unit * target_unit, freedom, rcond)

    def fit(self, columns: Any) -> tuple[int, np.ndarray]:
        """The rank of some columns, and what they make of the target."""
        design = self.design[:, columns]
        if not design.size:
            return 0, np.zeros_like(self.target)
        sizes = np.abs(design).max(axis=0)
        design = design / np.where(sizes > 0, sizes, 1)
        found = lstsq(design, self.target, rcond=self.rcond)
        return int(found.rank), design @ found.solution

    def table(self, rows: list[tuple[str, int, float]]) -> Anova:
        names, df, squares = zip(*rows, strict=True)
        counts = np.array(df)
        explained = np.where(counts > 0, squares, 0.0)
        with np.errstate(all="ignore"):
            f = explained / counts / ((self.squares or np.nan) / (self.freedom or np.nan))
            explained = explained * self.unit * self.unit
        residual = self.squares * self.unit * self.unit
        return Anova(
            names,
            counts,
            explained,
            f,
            special.fdtrc(counts, self.freedom, f),
            self.freedom,
            residual,
            "" if self.squares else EXACT_FIT if self.freedom else NO_SPARE_ROWS,
        )


def type_two(model: FittedLinearModel, target: Any) -> Anova:
    part = model.part(target)
    reduced = _Reduced.of(model, target, centred=True)
    first = int(part.fit.origin is not None)
    n_terms = reduced.design.shape[1]
    root = wide_on_host(part.factor.root)[0]
    whitened = (wide_on_host(part.factor.triangle)[0] @ root).T @ wide_on_host(part.factor.targets)[
        0, :, 0
    ]
    inputs = model.coding.inputs
    rows = []
    for own in inputs:
        around = [
            t
            for other in inputs
            if own.columns < other.columns
            for t in other.terms
            if not own.is_product
        ]
        if int(part.fit.rank[0]) == n_terms:  # The root's rows span what only those terms explain.
            basis = np.linalg.qr(root[first + np.array([*around, *own.terms])].T).Q
            df, gained = len(own.terms), basis[:, len(around) :].T @ whitened
        else:
            kept = np.setdiff1d(np.arange(n_terms), around)
            (rank, fitted), (fewer, without) = map(
                reduced.fit, (kept, np.setdiff1d(kept, own.terms))
            )
            df, gained = rank - fewer, fitted - without
        rows.append((own.name, df, float(gained @ gained)))
    return reduced.table(rows)


def compare_nested(one: FittedLinearModel, other: FittedLinearModel, target: Any) -> Anova:
    """Columns are matched by their sums, since an array's names are only positions."""
    models = one, other.to(one.place)
    parts = [model.part(target) for model in models]
    centred = all(part.fit.origin is not None for part in parts)
    pairs = [(_Reduced.of(model, target, centred=centred), model) for model in models]
    (large, model), (small, _) = sorted(pairs, key=lambda pair: pair[0].freedom)
    small = small._replace(target=small.target * (ratio := small.unit / large.unit))
    agreement = 1e-7 + 100 * max(large.rcond, small.rcond)
    total = large.target @ large.target + large.leftover
    if parts[0].n_rows != parts[1].n_rows or not math.isclose(
        total, small.target @ small.target + small.leftover * ratio**2, rel_tol=agreement
    ):
        raise ValueError(
            "The two models were fitted on other rows, targets or weights. Use the same."
        )

    def marks(of: _Reduced) -> np.ndarray:
        lengths = np.hypot.reduce(of.design, axis=0)
        lengths[lengths == 0] = 1
        return np.stack(
            [np.log(lengths), of.target @ (of.design / lengths) / math.sqrt(total or 1)], axis=1
        )

    gaps = np.abs(marks(small)[:, None] - marks(large)).max(axis=2)
    shared = np.flatnonzero((gaps <= agreement).any(axis=0))
    (rank, fitted), (whole, best) = large.fit(shared), large.fit(slice(None))
    gained = float((best - fitted) @ (best - fitted))
    if (
        (gaps.min(axis=1) > agreement).any()
        or whole - rank != small.freedom - large.freedom
        or abs(large.squares + gained - small.squares * ratio**2) > agreement * total
    ):
        raise ValueError(
            "The models are not nested: each term of one must be a term of the other, coded "
            "alike and fitted to the same rows in the same order. Compare their summaries' terms."
        )
    if rank == whole:
        raise ValueError("The two models span the same terms, so there is nothing to test.")
    first = large.design.shape[1] - len(model.coding.terms)
    added = [
        own.name
        for own in model.coding.inputs
        if not np.isin(np.add(own.terms, first), shared).all()
    ]
    return large.table([(" + ".join(added) or "(Intercept)", whole - rank, gained)])
