"""Wald's F test of linear restrictions on the coefficients, computed on the host."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..._arrays import HOST, Array, detach, is_array
from ..._data.arrays import as_numbers, require_finite
from ..._data.matching import near_match
from ..._model.report import Report
from ..._runtime.parameters import bad_parameter
from .covariance import KeptCovariance, WhitenedCovariance

_ROUNDING = 1e-10  # Singular values up to this fraction of the largest count as zero.
_IN_ROW_SPACE = 1e-6  # the relative error up to which a vector counts as lying in a subspace


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Report):
    """The F test that some linear restrictions on the coefficients all hold.

    Attributes
    ----------
    f, p : float
        NaN if the errors give a restriction no variance. The printed test says why.
    df : int
        The number of independent restrictions.
    df_residual : int or infinity
        The denominator's degrees of freedom. Under clustered errors, the clusters less one. If
        the dispersion is known they are infinite, and the test is that of `chi_squared`.
    chi_squared : float
        `f` times `df`.
    errors : str
        The kind of standard errors that the test used.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> model = adm.LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0])
    >>> round(model.test("x0").p, 4)
    0.0352
    """

    f: float
    p: float
    df: int
    df_residual: float
    errors: str
    _obstacle: str = ""  # why F is NaN

    @property
    def chi_squared(self) -> float:
        return self.f * self.df

    def _columns(self) -> dict[str, Any]:
        names = ["f", "p", "df", "df_residual", "errors"]
        if self.df_residual == math.inf:
            names = ["chi_squared", "p", "df", "errors"]
        return {name: [getattr(self, name)] for name in names}

    def _shown_columns(self) -> dict[str, Any]:
        return self._columns() | {"p": [shown_p(self.p)]}

    def _notes(self) -> list[str]:
        return [f"No F or p: {self._obstacle}."] if self._obstacle else []


def wald_test(summary: Any, kept: KeptCovariance, hypothesis: Any, value: Any) -> WaldTest:
    """Test a hypothesis, as `Summary.test` takes it, with the covariance that the summary kept."""
    matrix = _restrictions(hypothesis, summary.terms, dict(kept.inputs))
    values = HOST.asarray(detach(as_numbers("value", value)), np.float64)
    if values.shape not in ((), (len(matrix),)) or not np.isfinite(values).all():
        raise bad_parameter("value", value, f"a number, or one for each of {len(matrix)} rows")
    null_space = np.array(kept.null_space)
    if (np.abs(matrix @ null_space) > _IN_ROW_SPACE * (np.abs(matrix) @ np.abs(null_space))).any():
        raise ValueError(
            f"The data cannot test this hypothesis: {', '.join(summary.not_estimable)} are "
            "collinear, or separate the data. Drop the redundant columns, or test a combination "
            "that is estimable."
        )
    deviations = matrix @ HOST.asarray(summary.coefficients, np.float64) - values
    f, df, reason = wald_f(matrix @ kept.root, kept.covariance, deviations)
    is_known = kept.df_residual == math.inf
    p = special.chdtrc(df, f * df) if is_known else special.fdtrc(df, kept.df_residual, f)
    return WaldTest(f, float(p), df, kept.df_residual, summary.errors, reason)


def wald_f(
    rows: np.ndarray, covariance: WhitenedCovariance, deviations: np.ndarray
) -> tuple[float, int, str]:
    """Return F, the number of independent restrictions, and the reason if F is NaN.

    `deviations` (restrictions,) are the estimates less their hypothesised values. Their covariance
    is `rows @ covariance.matrix @ rows.T`. F is NaN if some combination of them has no variance.
    """
    sizes = np.abs(rows).max(axis=1)
    sizes[sizes == 0] = 1
    left, values, right = np.linalg.svd(rows / sizes[:, None], full_matrices=False)
    rank = int(np.count_nonzero(values > _ROUNDING * values[0]))
    left, right, deviations = left[:, :rank], right[:rank], deviations / sizes
    allowed = _IN_ROW_SPACE * np.abs(deviations).max()
    if rank and (reason := covariance.why_no_variance(right)):
        return np.nan, rank, reason
    if not (rank and np.allclose(left @ (left.T @ deviations), deviations, 0, allowed)):
        raise ValueError("The restrictions are empty or contradict each other. Test fewer.")
    whitened = left.T @ deviations / values[:rank]
    f = whitened @ np.linalg.solve(right @ covariance.matrix @ right.T, whitened) / rank
    return float(f), rank, ""


def _restrictions(hypothesis: Any, terms: tuple[str, ...], inputs: dict[str, Any]) -> np.ndarray:
    """Read a hypothesis as a (restrictions, terms) matrix.

    `inputs` maps the name of each column or interaction to the positions of its terms.
    """

    def positions(name: str) -> tuple[int, ...]:
        matches = tuple(index for index, term in enumerate(terms) if term == name)
        if len(matches) > 1:
            raise ValueError(f"Several terms are called {name!r}. Pass a matrix.")
        if not (matches := inputs.get(name, matches)):
            near = near_match(str(name), [*terms, *inputs])
            hint = f"; did you mean {near!r}?" if near else ". See summary().terms."
            raise ValueError(f"hypothesis has {name!r}, which is no term or input{hint}")
        return matches

    def rows_of(item: Any) -> np.ndarray:
        if isinstance(item, str):
            return np.equal.outer(positions(item), np.arange(len(terms))) * 1.0
        if any(len(positions(name)) > 1 for name in item):
            raise ValueError("A dict in hypothesis takes single terms. See summary().terms.")
        zeros = np.zeros((1, len(terms)))
        return sum((factor * rows_of(name) for name, factor in item.items()), zeros)

    items = [hypothesis] if isinstance(hypothesis, str | Mapping) else hypothesis
    matrix: Array
    if (
        not is_array(items)
        and np.iterable(items)
        and all(isinstance(item, str | Mapping) for item in items)
    ):
        matrix = np.concatenate([np.zeros((0, len(terms))), *map(rows_of, items)])
    else:
        matrix = np.atleast_2d(HOST.asarray(detach(as_numbers("hypothesis", items)), np.float64))
    if matrix.ndim != 2 or matrix.shape[1] != len(terms) or not len(matrix):
        raise ValueError(
            f"hypothesis must name terms, or be a matrix with a column for each of the "
            f"{len(terms)} terms of the summary, the intercept too; got shape {matrix.shape}."
        )
    require_finite("hypothesis", matrix)
    return matrix


def shown_p(p: float) -> Any:
    """Round a p-value for a printed table."""
    return _UnderflowedP() if p < sys.float_info.min else float(f"{p:.3g}")


class _UnderflowedP:
    """A p-value too small for a float. It is not text, so that a table aligns it with numbers."""

    def __str__(self) -> str:
        return "<1e-307"
