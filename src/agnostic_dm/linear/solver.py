"""The solver: normal equations where they are safe, QR and the SVD for every other problem."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from .._arrays import HOST, Array, Place, exact_matmul, float_dtype, namespace, without_autocast
from .._engines import Engine, choose_engine
from .._engines.portable.linear import Fit, Problems, Settings
from .._threads import serial_blas
from .rank_revealing import Tolerances, solve_factor
from .stacks import replace, select

# With fewer values in the design, array code is done before a kernel could be loaded.
_SMALL_VALUES = 2**21


def engine_for(home: Place, design_shape: tuple[int, ...], n_jobs: int | None = None) -> Engine:
    small = math.prod(design_shape) < _SMALL_VALUES
    return choose_engine("linear", home, small=small, n_jobs=n_jobs)


def solve(problems: Problems, settings: Settings, rcond: float | None, engine: Engine) -> Fit:
    """Fit each problem of a stack. One that holds NaN or infinity gets NaN and rank 0."""
    place = problems.place
    one_thread = place == HOST and settings.n_threads == 1
    # Overflow and NaN are expected on the way; each route detects them in its results.
    with (
        np.errstate(all="ignore"),
        without_autocast(place),
        serial_blas() if one_thread else nullcontext(),
    ):
        return _solve(problems, settings, _tolerances(problems, rcond), engine.primitives)


def _solve(problems: Problems, settings: Settings, tolerances: Tolerances, primitives: Any) -> Fit:
    xp = problems.place.xp

    def solve_by_qr(stack: Problems) -> Fit:
        return solve_factor(primitives.triangular_factor(stack, settings), settings, tolerances)

    _, n_rows, n_columns = problems.design.shape
    if n_rows < n_columns + settings.fit_intercept:
        return solve_by_qr(problems)
    fit, condition = primitives.solve_normal_equations(problems, settings)
    # Refined once, the normal equations err by (eps * condition**2)**2, and QR by eps * condition.
    as_good_as_qr = float(xp.finfo(condition.dtype).eps) ** (-1 / 3) / 4
    # Scaling by powers of two, under which rank is judged, may double the condition number.
    surely_full_rank = 0.5 / tolerances.rcond
    unsafe = ~(condition < min(as_good_as_qr, surely_full_rank))
    if not xp.any(unsafe):
        return fit
    return replace(fit, unsafe, solve_by_qr(select(problems, unsafe)))


def _tolerances(problems: Problems, rcond: float | None) -> Tolerances:
    """The usual `eps * n` would call tall float32 designs singular; errors grow as its root."""
    place = problems.place
    stored = float(place.xp.finfo(float_dtype(problems.design)).eps)
    working = float(place.xp.finfo(place.widest_float).eps)
    short, long = sorted(problems.design.shape[1:])
    noise = stored * math.sqrt(short) + 4 * working * (short + math.sqrt(long))
    return Tolerances(noise=noise, rcond=noise if rcond is None else max(rcond, working))


def solution_and_intercept(fit: Fit) -> tuple[Array, Array]:
    """The fit in the caller's coordinates: (m, p, k) and (m, k)."""
    if fit.origin is None:
        return fit.coefficients, namespace(fit.coefficients).zeros_like(fit.coefficients[:, 0, :])
    solution = fit.coefficients[:, 1:, :]
    with np.errstate(all="ignore"):
        at_zero = fit.origin.targets - exact_matmul(fit.origin.design, solution)
        return solution, at_zero[:, 0, :] + fit.coefficients[:, 0, :]
