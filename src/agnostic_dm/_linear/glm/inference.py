"""The summary that R prints for a generalised linear model, and the analysis of deviance."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._arrays import Array, map_arrays, refuse_dask, to_numpy
from ..._data.class_weights import weigh_classes
from ..._data.dataset import Dataset
from ..._model.report import Report
from ..._model.rows import Run
from ..inference.covariance import EXACT_FIT, NO_SPARE_ROWS, WhitenedCovariance, wide_on_host
from ..inference.hypotheses import shown_p
from ..inference.robust import sandwich
from ..inference.summary import CoefficientTable, Sandwich, coefficient_fields
from ..model.fitting import LinearParameters
from ..model.reading import read_further_rows
from ..model.rounding import without_noise
from .descent import SEPARATED, UNFINISHED, Stopping, find_start
from .fitted import N_ROW_CHECKSUMS, FittedGlm, Statistics, one_target
from .fitting import row_sums, solve_equation, warn_of, working_block
from .tables import Block, InMemory, Predictor, Source

_SAME_SUM = 1e-9  # Two checksums within this relative distance are of the same numbers.


@dataclass(frozen=True, eq=False, repr=False)
class GlmSummary(CoefficientTable):
    """The coefficients and statistics of a generalised linear model, as R's `glm` reports them.

    A statistic that does not exist is NaN, and the printed summary says why.

    Attributes
    ----------
    terms : tuple of str
        The intercept is first. The five arrays that follow have an entry for each term.
    coefficients, standard_errors : array of shape (n_terms,)
        On the scale of the link: log-odds, or logarithms of rates.
    z, p : array of shape (n_terms,)
        The two-sided test that a coefficient is zero. It is a t test, and printed as one, if the
        dispersion is estimated or the errors are clustered.
    confidence_intervals : array of shape (n_terms, 2)
        Wald's intervals.
    level : float
        Their confidence level.
    not_estimable : tuple of str
        The terms that are collinear, or that separate the data. Their standard errors are NaN.
    covariance : array of shape (n_terms, n_terms)
        The covariance of the coefficients. NaN for one that is not estimable.
    errors : str
        Which standard errors they are: "classical", "HC3" and so on.
    family, link : str
    n_rows : int
        The rows that have weight.
    df_model, df_residual : int
        The degrees of freedom. The intercept counts in neither.
    deviance, null_deviance : float
        The second is that of the intercept alone, beside the offsets.
    dispersion : float
        1 for the binomial and Poisson families, and else `pearson_chi_squared / df_residual`.
    pearson_chi_squared : float
        Far above `df_residual`, it shows that counts are overdispersed.
    log_likelihood, aic, bic : float
        An estimated dispersion counts as a parameter. NaN for Tweedie powers but 0, 1 and 2.
    n_separated : int
        The rows that the terms predict perfectly.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> summary = adm.PoissonRegressor(alpha=0).fit(X, y).summary()
    >>> summary.coefficients.round(2), summary.standard_errors.round(2)
    (array([0.26, 0.61]), array([0.62, 0.26]))
    """

    terms: tuple[str, ...]
    coefficients: Array
    standard_errors: Array
    z: Array
    p: Array
    confidence_intervals: Array
    level: float
    not_estimable: tuple[str, ...]
    covariance: Array
    errors: str
    family: str
    link: str
    n_rows: int
    df_model: int
    df_residual: int
    deviance: float
    null_deviance: float
    dispersion: float
    pearson_chi_squared: float
    log_likelihood: float
    aic: float
    bic: float
    n_separated: int
    _spread: tuple  # the fields of a `KeptCovariance`, so that a pickle names no private class
    _gaps: tuple[str, ...]  # sentences that say why statistics are NaN

    @property
    def _statistic(self) -> tuple[str, Array]:
        return "z" if self._df_tests == math.inf else "t", self.z

    def _notes(self) -> list[str]:
        df_null = self.df_residual + self.df_model
        notes = [
            *[f"Robust standard errors: {self.errors}."] * (self.errors != "classical"),
            self._legend(),
            f"Family: {self.family}, with the {self.link} link. Dispersion: {self.dispersion:.6g}",
            f"Null deviance: {self.null_deviance:.6g} on {df_null} degrees of freedom",
            f"Residual deviance: {self.deviance:.6g} on {self.df_residual} degrees of freedom",
            f"Pearson's chi-squared: {self.pearson_chi_squared:.6g}",
            f"Log-likelihood: {self.log_likelihood:.6g}, AIC: {self.aic:.6g}, BIC: {self.bic:.6g}",
        ]
        return [*notes, *self._gaps]


@dataclass(frozen=True, eq=False, repr=False)
class DevianceTable(Report):
    """Likelihood-ratio tests of a model's inputs, or of one model against a smaller one.

    Attributes
    ----------
    term : tuple of str
        An input or an interaction; between two models, what the larger one adds.
    df : NumPy array of shape (n_rows,)
        What it adds to the rank. At 0, `p` is NaN.
    deviance : NumPy array of shape (n_rows,)
        Type II: how far it lowers the deviance of all the terms that do not contain it.
    p : NumPy array of shape (n_rows,)
        Of the chi-squared test or, if the dispersion is estimated, of the F test.
    df_residual : int
    residual_deviance, dispersion : float

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> table = adm.PoissonRegressor(alpha=0).fit(X, y).anova(X, y)
    >>> table.term, table.deviance.round(2)
    (('x0',), array([6.34]))
    """

    term: tuple[str, ...]
    df: np.ndarray
    deviance: np.ndarray
    p: np.ndarray
    df_residual: int
    residual_deviance: float
    dispersion: float
    _test: str

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("term", "df", "deviance", "p")}

    def _shown_columns(self) -> dict[str, Any]:
        return self._columns() | {"p": list(map(shown_p, self.p))}

    def _notes(self) -> list[str]:
        return [
            f"Residual deviance: {self.residual_deviance:.6g} on {self.df_residual} degrees of "
            "freedom",
            f"p is of the {self._test} test, with dispersion {self.dispersion:.6g}",
        ]


def statistics_of(model: FittedGlm) -> Statistics:
    """Return what the fit kept for inference, or raise the reason why it allows none."""
    if model.family.n_outputs > 1:
        raise ValueError(
            f"Statistics are for one equation, and this model has {model.n_classes} classes. Fit "
            "two of them, or one against the rest."
        )
    if model.statistics is None:
        without = "C=numpy.inf" if model.n_classes else "alpha=0"
        raise ValueError(
            "A penalty biases the coefficients, so they have no usual standard errors or tests. "
            f"Fit with {without}."
        )
    if model.status == UNFINISHED:
        raise ValueError("The fit did not converge, so it has no statistics. Raise max_iter.")
    return model.statistics


def _dispersion(model: FittedGlm) -> tuple[float, float]:
    """Return the dispersion, and Pearson's chi-squared."""
    statistics = statistics_of(model)
    fit = without_noise(statistics.part).fit if statistics.part.n_rows else statistics.part.fit
    unit = float(fit.units.roots[0, 0, 0] * fit.units.targets[0, 0, 0])
    pearson = float(fit.squares[0, 0]) * unit * unit
    if not model.family.estimates_dispersion:
        return 1.0, pearson
    df_residual = statistics.part.df_residual  # Separated rows show nothing of the dispersion.
    return pearson / (df_residual or math.nan), pearson


def summarize(model: FittedGlm, level: float, robust: Sandwich | None = None) -> GlmSummary:
    """Summarize the fit, with classical errors unless `robust` is given."""
    statistics, family = statistics_of(model), model.family
    if not statistics.part.n_rows:
        raise ValueError(
            "The data are completely separated: the terms predict every row perfectly, so no "
            "coefficient has a finite estimate or a standard error. Use a penalty, or drop terms."
        )
    part = map_arrays(wide_on_host, statistics.part)
    point, height, slopes = map(wide_on_host, model.plane)
    coefficients = np.append((height - point @ slopes)[: part.n_intercepts], slopes)
    dispersion, pearson = _dispersion(model)
    df_residual = statistics.n_rows - statistics.n_estimated
    df_tests = part.df_residual if family.estimates_dispersion else math.inf
    unit = part.fit.units.roots[0, 0, 0] * part.fit.units.targets[0, 0, 0]
    covariance = WhitenedCovariance(np.eye(part.factor.root.shape[2]) * (dispersion / unit / unit))
    if robust:
        covariance = robust.covariance
        df_tests = robust.df_residual if robust.name.startswith("clustered") else df_tests
    shared, z, notes = coefficient_fields(
        part, model.coding, coefficients, covariance, df_tests, level, model.place
    )
    n_separated = statistics.n_rows - part.n_rows
    if names := ", ".join(shared["not_estimable"]):
        why = "Collinear, so not estimable (the values of least norm are shown)"
        if model.status == SEPARATED:
            why = (
                f"The data are separated: {n_separated} rows are predicted perfectly. These terms "
                "have no finite estimate, or are collinear, so their values mean nothing"
            )
        notes.append(f"{why}: {names}")
    likelihood = statistics.log_likelihood
    if not dispersion > 0:
        likelihood = math.nan
        notes = [f"No tests and no likelihood: {EXACT_FIT if df_residual else NO_SPARE_ROWS}."]
    elif math.isnan(likelihood):
        notes.append("No likelihood: it is computed only for the Tweedie powers 0, 1 and 2.")
    n_parameters = statistics.n_estimated + family.estimates_dispersion
    return GlmSummary(
        **shared,
        z=z,
        errors=robust.name if robust else "classical",
        family=family.title,
        link=family.link,
        n_rows=statistics.n_rows,
        df_model=statistics.n_estimated - part.n_intercepts,
        df_residual=df_residual,
        deviance=statistics.deviance,
        null_deviance=statistics.null_deviance,
        dispersion=dispersion,
        pearson_chi_squared=pearson,
        log_likelihood=likelihood,
        aic=2 * n_parameters - 2 * likelihood,
        bic=math.log(statistics.n_rows) * n_parameters - 2 * likelihood,
        n_separated=n_separated,
        _gaps=tuple(notes),
    )


class TrainingRows(NamedTuple):
    """A model's training rows, read again."""

    model: FittedGlm
    data: Dataset  # all the rows, with and without weight
    table: InMemory

    @classmethod
    def read(
        cls, model: FittedGlm, arguments: Block, class_weight: Any, run: Run
    ) -> "TrainingRows":
        statistics = statistics_of(model)
        refuse_dask("X", arguments.design)
        data = read_further_rows(model, *arguments[:3], False)
        data = weigh_classes(data, class_weight, by_weight=True, ignore_weightless=True)
        data = data._replace(y=one_target(data.y))
        parameters = LinearParameters(bool(statistics.part.n_intercepts), None, run.n_jobs)
        source = Source(model.family, model.coding, parameters)
        table = InMemory(source.read(data, arguments.offset), source)
        with np.errstate(all="ignore"):
            checksums = table.sum(row_sums, Predictor(model.family, parameters.fit_intercept))[2]
        if not _are_same(to_numpy(checksums), to_numpy(statistics.checksums)).all():
            raise ValueError(
                "X, y, sample_weight and offset are not what the model was fitted on. Pass all "
                "the training rows, with the weights and the offset of the fit."
            )
        return cls(model, data, table)

    def sandwich(self, kind: str, groups: Any, lags: Any, run: Run) -> Sandwich:
        """Estimate the robust covariance: that of the last least-squares step."""
        model, data, table = self
        if model.status == SEPARATED:
            raise ValueError(
                "The data are separated, so there are no robust errors. Merge or drop the terms "
                "that summary() names."
            )
        place, part = model.place, statistics_of(model).part
        point, height, slopes = table.engine.enter(model.plane)
        coefficients = table.place.xp.concat([height[:, None], slopes.T], axis=1)
        # A sparse table is never centred, so the point moves into the intercept.
        if hasattr(table.rows.design, "matrix"):
            coefficients[:, 0] -= point @ slopes
        predictor = Predictor(model.family, bool(part.n_intercepts), point)
        found = table.engine.leave(table.join(working_block, predictor, coefficients, True))
        targets, weights = found
        if data.weights is not None:  # `groups` has a label for the rows without weight too.
            targets, weights = (place.zeros(data.y.shape[0], v.dtype) for v in found)
            targets[data.weights > 0], weights[data.weights > 0] = found
        working = data._replace(y=targets, weights=weights)
        return sandwich(model, part, working, kind, groups, lags, run)

    def type_two_table(self, stopping: Stopping) -> DevianceTable:
        """Test each input against the model of all the terms that do not contain it."""
        model, _, table = self
        statistics = statistics_of(model)
        n_intercepts = statistics.part.n_intercepts
        every = frozenset(range(table.n_terms))
        fits = {every: (statistics.n_estimated, statistics.deviance)}

        def fit(terms: frozenset[int]) -> tuple[int, float]:
            """Return the rank and the deviance of the model of these terms."""
            if not terms:
                return n_intercepts, statistics.null_deviance
            if terms not in fits:
                some = table.select(sorted(terms))
                with np.errstate(all="ignore"):
                    start = find_start(some, model.family, bool(n_intercepts))
                    solution, _, rank = solve_equation(some, start, stopping)
                if solution.status == UNFINISHED:
                    warn_of(UNFINISHED, stopping, "The fit of a smaller model")
                fits[terms] = rank, 2 * solution.objective
            return fits[terms]

        inputs, rows = model.coding.inputs, []
        for source in inputs:
            containing = (
                [] if source.is_product else [i for i in inputs if source.columns < i.columns]
            )
            kept = every.difference(*(interaction.terms for interaction in containing))
            (rank, deviance), (smaller, larger) = fit(kept), fit(kept.difference(source.terms))
            rows.append((source.name, rank - smaller, larger - deviance))
        return _deviance_table(model, rows)


def _are_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    tolerance = max(_SAME_SUM, 1000 * float(np.finfo(first.dtype).eps))
    return np.isclose(first, second, rtol=tolerance, atol=0)


def compare_nested(one: FittedGlm, other: FittedGlm) -> DevianceTable:
    """Test the larger of two models of the same rows against the smaller.

    Their terms are matched by checksums, since an array's columns have no names.
    """
    small, large = sorted((one, other), key=lambda model: statistics_of(model).n_estimated)
    of_small, of_large = statistics_of(small), statistics_of(large)
    few, many = (np.split(to_numpy(s.checksums), [N_ROW_CHECKSUMS]) for s in (of_small, of_large))
    if small.family != large.family or not _are_same(few[0], many[0]).all():
        raise ValueError(
            "The two models have other families, rows, targets, weights or offsets. Use the same."
        )
    matches = _are_same(few[1][:, None], many[1])
    is_shared = np.count_nonzero(matches, axis=0) > 0
    if small.schema.named and large.schema.named:
        is_shared &= np.isin(large.coding.terms, small.coding.terms)
    gain = of_small.deviance - of_large.deviance
    if (
        not (matches & is_shared).any(axis=1).all()
        or of_small.part.n_intercepts > of_large.part.n_intercepts
        or gain < -1e-6 * (1 + of_small.deviance)
    ):
        raise ValueError(
            "The models are not nested: each term of one must be a term of the other, coded "
            "alike. Compare their summaries' terms."
        )
    if not (df := of_large.n_estimated - of_small.n_estimated):
        raise ValueError("The two models span the same terms, so there is nothing to test.")
    added = [
        source.name for source in large.coding.inputs if not is_shared[list(source.terms)].all()
    ]
    return _deviance_table(large, [(" + ".join(added) or "(Intercept)", df, gain)])


def _deviance_table(model: FittedGlm, rows: list[tuple[str, int, float]]) -> DevianceTable:
    """Build the table from each row's name, degrees of freedom and fall of the deviance."""
    statistics = statistics_of(model)
    names, counts, falls = zip(*rows, strict=True)
    df, df_residual = np.array(counts), statistics.n_rows - statistics.n_estimated
    deviance = np.where(df > 0, np.maximum(falls, 0.0), 0.0)
    dispersion = _dispersion(model)[0]
    scaled = np.where(df > 0, deviance, np.nan) / (dispersion or np.nan)
    test, p = "chi-squared", special.chdtrc(df, scaled)
    if model.family.estimates_dispersion:
        test, p = "F", special.fdtrc(df, df_residual, scaled / df)
    return DevianceTable(names, df, deviance, p, df_residual, statistics.deviance, dispersion, test)
