"""The summary that R prints for a linear model, computed from the fit's triangular factor alone.

*Whitened* coordinates are those in which the weighted design has orthonormal columns.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._arrays import Array, Place, map_arrays, place_of, to_numpy
from ..._model.report import Report
from ..._runtime.parameters import bad_parameter, is_real
from ..model.rounding import residual_noise
from ..model.terms import Coding
from ..solver.parts import Part
from ..solver.solving import residual_df, row_lengths, solution_and_intercept, uncentred_root
from .covariance import EXACT_FIT, NO_SPARE_ROWS, KeptCovariance, WhitenedCovariance, wide_on_host
from .hypotheses import WaldTest, shown_p, wald_f, wald_test

INTERCEPT = "(Intercept)"
_MOST_NAMED = 8  # terms in one note
_STARS = {"***": 0.001, "**": 0.01, "*": 0.05, ".": 0.1}


class CoefficientTable(Report):
    """What the summaries of all linear models share."""

    terms: tuple[str, ...]
    coefficients: Array
    standard_errors: Array
    p: Array
    confidence_intervals: Array
    level: float
    n_rows: int
    df_residual: int
    _spread: tuple

    @property
    @abstractmethod
    def _statistic(self) -> tuple[str, Array]:
        """The name and the values of the coefficients divided by their standard errors."""

    @property
    def _df_tests(self) -> float:
        """The degrees of freedom of those tests. They are infinite for z tests."""
        return KeptCovariance(*self._spread).df_residual if self._spread else self.df_residual

    def test(self, hypothesis: Any, *, value: Any = 0.0) -> WaldTest:
        """Test linear restrictions on the coefficients, with this summary's errors.

        Parameters
        ----------
        hypothesis : str, dict, list of those, or array of shape (n_restrictions, n_terms)
            The name of a term, or of an input for all its terms; a dict of terms with their
            factors in one sum; or a matrix with a column for each of the summary's terms.
        value : float or array of shape (n_restrictions,), default=0.0
            What each restriction equals.

        Returns
        -------
        WaldTest
            The F or chi-squared test that all of them hold.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.summary().test([[1, 0], [0, 1]], value=[1, 2]).df
        2
        """
        return wald_test(self, KeptCovariance(*self._spread), hypothesis, value)

    def _columns(self) -> dict[str, Any]:
        name, values = self._statistic
        return {
            "term": self.terms,
            "estimate": self.coefficients,
            "std_error": self.standard_errors,
            "lower": self.confidence_intervals[:, 0],
            "upper": self.confidence_intervals[:, 1],
            name: values,
            "p": self.p,
        }

    def _shown_columns(self) -> dict[str, Any]:
        p = to_numpy(self.p)
        stars = [next((s for s, limit in _STARS.items() if value < limit), "") for value in p]
        rounded = list(map(shown_p, p))
        name, values = self._statistic
        return self._columns() | {name: to_numpy(values).round(3), "p": rounded, "": stars}

    def _legend(self) -> str:
        marks = ", ".join(f"{stars} {limit}" for stars, limit in _STARS.items())
        return f"{self.n_rows} rows. Intervals hold {100 * self.level:g}%. p is below: {marks}"


@dataclass(frozen=True, eq=False, repr=False)
class Summary(CoefficientTable):
    """A linear fit's coefficients and statistics. Without an intercept, R² and F are uncentred.

    A statistic that does not exist is NaN, and the printed summary says why.

    Attributes
    ----------
    terms : tuple of str
        The intercept is first. The five arrays that follow have an entry for each term.
    coefficients, standard_errors : array of shape (n_terms,)
    t, p : array of shape (n_terms,)
        The two-sided test that a coefficient is zero.
    confidence_intervals : array of shape (n_terms, 2)
    level : float
        The confidence level of those intervals.
    not_estimable : tuple of str
        The terms that the data cannot tell from others. Their standard errors are NaN.
    n_rows : int
        The rows that have weight and were not omitted.
    df_model, df_residual : int
        The degrees of freedom. The intercept counts in neither.
    sigma : float
        The residual standard error.
    r_squared, adjusted_r_squared : float
    f, f_p : float
        The F statistic for all the slopes together, and its p-value.
    log_likelihood, aic, bic : float
        Under normal errors, whose variance counts as a parameter.
    covariance : array of shape (n_terms, n_terms)
        The covariance of the coefficients. NaN for one that is not estimable.
    errors : str
        Which standard errors they are: "classical", "HC3" and so on.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> y = np.array([1.0, 3.0, 4.0, 8.0])
    >>> summary = adm.LinearRegression().fit(X, y).summary()
    >>> summary.coefficients.round(2), summary.standard_errors.round(2)
    (array([0.7, 2.2]), array([0.79, 0.42]))
    >>> round(summary.r_squared, 3), summary.df_residual
    (0.931, 2)
    """

    terms: tuple[str, ...]
    coefficients: Array
    standard_errors: Array
    t: Array
    p: Array
    confidence_intervals: Array
    level: float
    not_estimable: tuple[str, ...]
    n_rows: int
    df_model: int
    df_residual: int
    sigma: float
    r_squared: float
    adjusted_r_squared: float
    f: float
    f_p: float
    log_likelihood: float
    aic: float
    bic: float
    _constant_term: int = -1  # the position of a constant column that stands in for the intercept
    # The defaults let a pickled summary that lacks these fields open.
    covariance: Array = None
    errors: str = "classical"
    _spread: tuple = ()  # the fields of a `KeptCovariance`, so that a pickle names no private class
    _gaps: tuple[str, ...] = ()  # sentences that say why statistics are NaN

    @property
    def _statistic(self) -> tuple[str, Array]:
        return "t", self.t

    def _notes(self) -> list[str]:
        notes = [
            self._legend(),
            f"Residual standard error: {self.sigma:.6g} on {self.df_residual} degrees of freedom",
            f"R-squared: {self.r_squared:.4f}, adjusted: {self.adjusted_r_squared:.4f}",
            f"F: {self.f:.6g} on {self.df_model} and {self._df_tests} degrees of freedom, "
            f"p: {shown_p(self.f_p)}",
            f"Log-likelihood: {self.log_likelihood:.6g}, AIC: {self.aic:.6g}, BIC: {self.bic:.6g}",
        ]
        if self.errors != "classical":
            notes.insert(0, f"Robust standard errors: {self.errors}. F is Wald's.")
        if self.df_model + self.df_residual == self.n_rows:
            notes.append(
                "There is no intercept, so R-squared and F are uncentred: they compare the fit "
                "with zero, not with the mean."
            )
        if self._constant_term >= 0:
            notes.append(
                f"A constant column is present, {self.terms[self._constant_term]}, and they credit "
                "it with the mean. Drop it and pass fit_intercept=True for the centred ones."
            )
        if self.not_estimable:
            names = ", ".join(self.not_estimable)
            notes.append(
                f"Collinear, so not estimable (the values of least norm are shown): {names}"
            )
        return [*notes, *self._gaps]


class Sandwich(NamedTuple):
    """A robust estimate of the covariance, to use in place of the classical one."""

    name: str  # as the summary prints it
    covariance: WhitenedCovariance
    df_residual: int  # for t and F tests


def summarize(part: Part, coding: Coding, level: float, robust: Sandwich | None = None) -> Summary:
    """Summarize a one-target `part`, with classical errors unless `robust` is given."""
    place = place_of(part.fit.squares)
    noise = residual_noise(part).of_data
    part = map_arrays(wide_on_host, part)
    fit = part.fit
    n_rows = part.n_rows
    n_intercepts = part.n_intercepts
    df_model = part.rank
    slopes, intercept = solution_and_intercept(fit)
    coefficients = np.append(intercept[0, :n_intercepts], slopes)
    with np.errstate(all="ignore"):
        df_residual = residual_df(fit, np.array([n_rows]))[0]
        residual_squares = fit.squares[0, 0]
        size = part.factor.root.shape[2]
        classical = WhitenedCovariance(np.eye(size) * (residual_squares / df_residual))
        covariance = robust.covariance if robust else classical
        df_tests = robust.df_residual if robust else part.df_residual
        shared, t, notes = coefficient_fields(
            part, coding, coefficients, covariance, df_tests, level, place
        )

        total = np.sum(part.factor.targets[0, n_intercepts:] ** 2) + part.factor.leftover[0, 0]
        explained = np.maximum(total - residual_squares, 0) if df_model else np.float64(0)
        is_constant = not residual_squares and total <= noise
        r_squared = np.nan if is_constant else explained / (explained + residual_squares)
        f, why_no_f = explained / df_model / (residual_squares / df_residual), ""
        if df_model and (robust or not residual_squares):
            f, why_no_f = _wald_f_of_slopes(part, covariance)
        root_unit, target_unit = (unit[0, 0, 0] for unit in fit.units)
        sigma = np.sqrt(residual_squares / df_residual) * root_unit * target_unit
        log_unit = np.log(root_unit) + np.log(target_unit)
        log_variance = np.log((residual_squares or np.nan) / n_rows) + 2 * log_unit
        deviance = n_rows * (np.log(2 * np.pi) + log_variance + 1) - part.log_weights
    notes += [f"No F: {why_no_f}."] * bool(why_no_f)
    if not residual_squares:
        notes = [f"No tests and no likelihood: {EXACT_FIT if df_residual > 0 else NO_SPARE_ROWS}."]
    notes += ["No R-squared: the target is constant."] * bool(is_constant)
    notes += ["No F: no slope can be estimated."] * (not df_model)
    constant_terms = [] if part.constants is None else np.flatnonzero(part.constants).tolist()
    n_parameters = df_model + n_intercepts + 1  # The error variance counts as a parameter.
    return Summary(
        **shared,
        t=t,
        n_rows=n_rows,
        df_model=df_model,
        df_residual=part.df_residual,
        sigma=float(sigma),
        r_squared=float(r_squared),
        adjusted_r_squared=float(1 - (1 - r_squared) * (n_rows - n_intercepts) / df_residual),
        f=float(f),
        f_p=float(special.fdtrc(df_model, df_tests, f)),
        log_likelihood=float(-deviance / 2),
        aic=float(deviance + 2 * n_parameters),
        bic=float(deviance + math.log(n_rows) * n_parameters),
        _constant_term=constant_terms[0] if constant_terms else -1,
        errors=robust.name if robust else "classical",
        _gaps=tuple(notes),
    )


def coefficient_fields(
    part: Part,
    coding: Coding,
    coefficients: np.ndarray,
    covariance: WhitenedCovariance,
    df_tests: float,
    level: float,
    place: Place,
) -> tuple[dict[str, Any], Array, list[str]]:
    """Return the fields of a `CoefficientTable`, its test statistics, and notes on missing errors.

    `part` is on the host, and the arrays go to `place`.
    """
    n_intercepts = part.n_intercepts
    terms = [INTERCEPT] * n_intercepts + coding.terms
    with np.errstate(all="ignore"):
        errors, term_covariance, reasons = term_errors(part, covariance)
        root = uncentred_root(part.fit)[0] * part.fit.units.targets[0, 0, 0]
        df = df_tests if df_tests > 0 else math.nan
        t = coefficients / np.where(errors > 0, errors, np.nan)
        bounds = coefficients[:, None] + np.outer(errors * t_quantile(level, df), [-1, 1])
    p = 2 * (special.ndtr(-np.abs(t)) if df == math.inf else special.stdtr(df, -np.abs(t)))
    inputs = tuple(
        (source.name, tuple(n_intercepts + term for term in source.terms))
        for source in coding.inputs
    )
    fields = {
        "terms": tuple(terms),
        "coefficients": place.asarray(coefficients),
        "standard_errors": place.asarray(errors),
        "p": place.asarray(p),
        "confidence_intervals": place.asarray(bounds),
        "level": level,
        "not_estimable": tuple(np.array(terms, object)[~part.factor.is_estimable[0]]),
        "covariance": place.asarray(term_covariance),
        "_spread": (root, covariance.matrix, _null_space(part), df_tests, inputs, covariance[1:]),
    }
    return fields, place.asarray(t), missing_error_notes(terms, reasons)


def term_errors(
    part: Part, covariance: WhitenedCovariance
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the terms' standard errors, their covariance, and why an estimable term has none.

    `part` is on the host. The reason is "" for a term that has an error. Exact fits give 0.
    """
    root = uncentred_root(part.fit)[0] * part.fit.units.targets[0, 0, 0]
    is_estimable = part.factor.is_estimable[0]
    lengths = row_lengths(root)
    directions = root / lengths
    by_term = zip(covariance.why_no_variances(directions), is_estimable, strict=True)
    reasons = [why if is_known and why != EXACT_FIT else "" for why, is_known in by_term]
    directions[~is_estimable | (np.array(reasons) != "")] = np.nan
    term_covariance = directions @ covariance.matrix @ directions.T
    errors = lengths[:, 0] * np.sqrt(np.diag(term_covariance))
    return errors, term_covariance * lengths * lengths.T, reasons


def missing_error_notes(terms: list[str], reasons: list[str]) -> list[str]:
    """Return a sentence for each reason why some terms have no standard error."""
    notes = []
    for reason in filter(None, dict.fromkeys(reasons)):
        names = [term for term, why in zip(terms, reasons, strict=True) if why == reason]
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        notes.append(f"No standard error for {', '.join(names[:_MOST_NAMED])}{more}: {reason}.")
    return notes


def _wald_f_of_slopes(part: Part, covariance: WhitenedCovariance) -> tuple[float, str]:
    """Return Wald's F for the hypothesis that all slopes are 0, and the reason if it is NaN.

    Under that hypothesis, the whitened coefficients lie along the column of ones.
    """
    n_intercepts, df_model = part.n_intercepts, part.rank
    triangle = part.factor.triangle[0]
    basis = triangle @ part.factor.root[0]
    directions = np.linalg.svd(basis[n_intercepts:], full_matrices=False).Vh[:df_model]
    f, _, why = wald_f(directions, covariance, directions @ basis.T @ part.factor.targets[0, :, 0])
    return f, why


def _null_space(part: Part) -> np.ndarray:
    """Return a (terms, any) basis of the changes to the coefficients that move no fitted value."""
    triangle, is_estimable = part.factor.triangle[0], part.factor.is_estimable[0]
    if is_estimable.all():
        return np.zeros((len(is_estimable), 0))
    sizes = np.abs(triangle).max(axis=0)
    sizes[sizes == 0] = 1
    changes = np.linalg.svd(triangle / sizes).Vh[part.n_estimated :].T / sizes[:, None]
    if part.fit.origin is not None:
        changes[0] -= part.fit.origin.design[0, 0] @ changes[1:]
    return np.where(is_estimable[:, None], 0.0, changes)


def t_quantile(level: float, df_residual: float) -> float:
    """Return the half-width of a two-sided t interval, in standard errors."""
    tail = (1 - level) / 2
    return -float(
        special.ndtri(tail) if df_residual == math.inf else special.stdtrit(df_residual, tail)
    )


def check_level(level: Any) -> float:
    """Check a confidence level, and return it as a float."""
    if not (is_real(level) and 0 < level < 1):
        raise bad_parameter("level", level, "a number between 0 and 1, such as 0.95")
    return float(level)
