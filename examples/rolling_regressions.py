"""A million regressions on moving windows of a series with gaps, in one call."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import agnostic_dm as adm

rng = np.random.default_rng(0)
n_windows, length = 1_000_000, 30
market = rng.normal(size=n_windows + length - 1)
beta = np.linspace(0.5, 1.5, len(market))  # what the windows should find
asset = beta * market + 0.2 * rng.normal(size=len(market))
asset[rng.random(len(asset)) < 0.05] = np.nan

# The windows are views of the series, and are read a few thousand at a time.
A, b = sliding_window_view(market, length)[:, :, None], sliding_window_view(asset, length)
fit = adm.lstsq(A, b, fit_intercept=True, nan_policy="omit", standard_errors=True)
assert fit.standard_errors is not None  # They are None unless asked for.

for window in range(0, n_windows, 200_000):
    print(
        f"window {window:>7}: beta {fit.solution[window, 0]:.2f} "
        f"+- {fit.standard_errors[window, 0]:.2f} from {fit.n_rows[window]} rows; "
        f"it is {beta[window]:.2f}"
    )
