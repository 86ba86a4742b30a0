"""The solver: normal equations where they are safe, QR and the SVD for every other problem."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from ..._arrays import HOST, Array, Place, exact_matmul, float_dtype, namespace, without_autocast
from ..._engines import Engine, choose_engine
from ..._engines.contract.linear_problems import Fit, LinearPrimitives, Problems, Settings
from ..._engines.contract.linear_rows import widened
from ..._runtime.threads import serial_blas
from .rank_revealing import Tolerances, solve_factor
from .refinement import refine
from .stacks import replace, select

# With fewer values in the design, array code is done before a kernel could be loaded.
_SMALL_VALUES = 2**21
_SECONDS_LOST_ON_A_VALUE = 1e-8
# Standard errors from Cholesky's factor err by eps times the inflation: up to here, in digit 11.
MOST_INFLATION = 1e5


def engine_for(home: Place, design_shape: tuple[int, ...], n_jobs: int | None = None) -> Engine:
    small = math.prod(design_shape) < _SMALL_VALUES
    is_stack = len(design_shape) > 2 and design_shape[0] > 1  # Only stacks have kernels.
    lost = is_stack * math.prod(design_shape) * _SECONDS_LOST_ON_A_VALUE
    return choose_engine("linear", home, small=small, lost_seconds=lost, n_jobs=n_jobs)


@contextmanager
def solving(place: Place, settings: Settings) -> Iterator[None]:
    """Overflow and NaN are expected on the way; each route detects them in its results."""
    one_thread = place == HOST and settings.n_threads == 1
    with (
        np.errstate(all="ignore"),
        without_autocast(place),
        serial_blas() if one_thread else nullcontext(),
    ):
        yield


def solve(problems: Problems, settings: Settings, engine: Engine) -> Fit:
    """Fit each problem of a stack. One that holds NaN or infinity gets NaN and rank 0."""
    with solving(problems.place, settings):
        fit = _solve(problems, settings, engine.linear)
        if settings.refine_above < math.inf:
            inflation = fit.condition**2 / fit.coefficients.shape[1]
            if problems.place.xp.any(inflation > settings.refine_above):
                return refine(problems, settings, fit)
        return fit


def _solve(problems: Problems, settings: Settings, primitives: LinearPrimitives) -> Fit:
    place = problems.place
    xp = place.xp
    _, n_rows, n_columns = problems.design.shape
    n_unknowns = n_columns + settings.fit_intercept
    limits = tolerances(place, float_dtype(problems.design), n_rows, n_columns, settings.rcond)

    def solve_by_qr(stack: Problems) -> Fit:
        return solve_factor(primitives.triangular_factor(stack, settings), settings, limits)

    if n_rows < n_unknowns or settings.qr_above == 0:
        return solve_by_qr(problems)
    fit = primitives.solve_normal_equations(problems, settings)
    # Refined once, the normal equations err by (eps * condition**2)**2, and QR by eps * condition.
    as_good_as_qr = float(xp.finfo(fit.condition.dtype).eps) ** (-1 / 3) / 4
    # Scaling by powers of two, under which rank is judged, may double the condition number.
    surely_full_rank = 0.5 / limits.rcond
    as_asked = math.sqrt(settings.qr_above * n_unknowns)
    unsafe = ~(fit.condition < min(as_good_as_qr, surely_full_rank, as_asked))
    unsafe = unsafe | ~_has_room_for_squares(fit)
    # Tiny weights can flush a tiny target to zero, which then passes for an exact fit.
    is_exact = xp.any(fit.squares == 0, axis=1)
    if not xp.any(unsafe if problems.weights is None else unsafe | is_exact):
        return fit
    if problems.weights is not None:
        heaviest = xp.max(widened(problems.weights), axis=(1, 2))
        unsafe = unsafe | (is_exact & (heaviest < xp.finfo(heaviest.dtype).eps))
        if not xp.any(unsafe):
            return fit
    if settings.fit_intercept:  # QR gives one, and NaN stands for none.
        fit = fit._replace(intercept=xp.full_like(fit.squares, math.nan))
    return replace(fit, unsafe, solve_by_qr(select(problems, unsafe)))


def _has_room_for_squares(fit: Fit) -> Array:
    """(m,): whether the sums of squares lie far enough below overflow for any use of them."""
    xp = namespace(fit.squares)
    total = fit.squares
    if fit.factor is not None:
        total = total + xp.sum(fit.factor.targets**2, axis=1)
    limits = xp.finfo(total.dtype)
    return xp.all(total < float(limits.max) * float(limits.eps), axis=1)


def tolerances(
    place: Place, dtype: Any, n_rows: int, n_columns: int, rcond: float | None
) -> Tolerances:
    """The usual `eps * n` would call tall float32 designs singular; errors grow as its root."""
    stored, working = (float(place.xp.finfo(kind).eps) for kind in (dtype, place.widest_float))
    short, long = sorted((n_rows, n_columns))
    noise = stored * math.sqrt(short) + 4 * working * (short + math.sqrt(long))
    return Tolerances(noise=noise, rcond=noise if rcond is None else max(rcond, working))


def rows_used(problems: Problems) -> Array:
    """(m,): the rows that have weight."""
    place = problems.place
    count, n_rows, _ = problems.design.shape
    if problems.weights is None:
        return place.full(count, n_rows, place.xp.int64)
    has_weight = widened(problems.weights[:, :, 0]) > 0
    return place.xp.sum(place.xp.astype(has_weight, place.xp.int64), axis=1)


def residual_squares(fit: Fit) -> Array:
    """(m, k), in the caller's units. They may overflow or underflow there."""
    xp = namespace(fit.squares)
    unit = (fit.units.roots * fit.units.targets)[:, 0, :]
    unit = xp.where((fit.squares == 0) & xp.isinf(unit), 1.0, unit)
    return fit.squares * unit * unit


def solution_and_intercept(fit: Fit) -> tuple[Array, Array]:
    """The fit in the caller's coordinates: (m, p, k) and (m, k)."""
    xp = namespace(fit.coefficients)
    if fit.origin is None:
        return fit.coefficients, xp.zeros_like(fit.coefficients[:, 0, :])
    solution = fit.coefficients[:, 1:, :]
    with np.errstate(all="ignore"):
        at_zero = fit.origin.targets - exact_matmul(fit.origin.design, solution)
        plain = at_zero[:, 0, :] + fit.coefficients[:, 0, :]
    if fit.intercept is None:
        return solution, plain
    return solution, xp.where(xp.isnan(fit.intercept), plain, fit.intercept)
