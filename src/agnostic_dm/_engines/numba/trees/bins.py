"""From values to bins."""

from typing import Any

import numpy as np

from ...._arrays import as_float
from ...._threads import checkpoint, spans, thread_map
from ... import Engine
from ...trees.state import MISSING_BIN
from ..compiler import kernel, read_only
from .loops import VALUES_WORTH_A_THREAD

_ROWS_IN_STEP = 64
_VALUES_PER_BLOCK = 2**18


def assign_bins(
    engine: Engine,
    X: np.ndarray,
    edges: np.ndarray,
    is_nominal: np.ndarray,
    dtype: Any,
    n_measured: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows, n_features = X.shape
    codes = np.empty(X.shape, dtype)

    def assign_share(share: slice) -> tuple[np.ndarray, np.ndarray]:
        low = np.full((n_features, n_measured), np.inf)
        high = -low
        values, below = np.empty(_ROWS_IN_STEP), np.empty(_ROWS_IN_STEP, np.uint64)
        # Block by block, so that another dtype or layout never costs a copy of the table.
        for block in spans(
            share.stop - share.start, max(_ROWS_IN_STEP, _VALUES_PER_BLOCK // n_features)
        ):
            checkpoint()
            rows = read_only(as_float(X[share][block]))
            _assign(rows, edges, is_nominal, values, below, codes[share][block], low, high)
        return low, high

    shares = spans(n_rows, max(-(-n_rows // engine.n_threads), VALUES_WORTH_A_THREAD // n_features))
    lows, highs = zip(*thread_map(assign_share, shares, engine.n_threads), strict=True)
    return codes, np.min(lows, axis=0), np.max(highs, axis=0)


@kernel
def _assign(
    X: np.ndarray,
    edges: np.ndarray,
    is_nominal: np.ndarray,
    values: np.ndarray,
    below: np.ndarray,
    codes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    for start in range(0, X.shape[0], _ROWS_IN_STEP):
        rows, row_codes = X[start : start + _ROWS_IN_STEP], codes[start : start + _ROWS_IN_STEP]
        for feature in range(X.shape[1]):
            if is_nominal[feature]:
                for i in range(len(rows)):
                    level = rows[i, feature]
                    row_codes[i, feature] = MISSING_BIN if np.isnan(level) else int(level) + 1
                continue
            for i in range(len(rows)):
                values[i], below[i] = rows[i, feature], 0
            # Many binary searches advance in step: each alone would wait for its own loads.
            cuts, remaining = edges[feature], np.uint64(edges.shape[1])
            while remaining > 1:
                half = remaining >> np.uint64(1)
                for i in range(len(rows)):
                    below[i] += half * np.uint64(cuts[below[i] + half - np.uint64(1)] < values[i])
                remaining -= half
            for i in range(len(rows)):
                value, code = values[i], below[i] + np.uint64(1)
                row_codes[i, feature] = MISSING_BIN if np.isnan(value) else code
                if low.shape[1] and value < low[feature, code]:
                    low[feature, code] = value
                if low.shape[1] and value > high[feature, code]:
                    high[feature, code] = value
