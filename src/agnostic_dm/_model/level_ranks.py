"""Ranking the levels of a nominal column by their mean target, for forests and boosting.

A free choice among the subsets of many levels fits noise, node after node. So such a column's
levels are put in one order, and trees split it as they would an ordinal column.

A level's mean would leak its rows' own targets into training. So the rows are dealt into folds,
and each trains at the position of the level whose mean is nearest to the *cross-fitted* mean of its
own: the mean over the other folds. Means are shrunk towards the overall mean, by empirical Bayes.
A level whose mean is sure trains at its own position, so that trees can tell it from the others and
find how it acts together with other inputs.

Sums over rows are integers, and all else is done on the host, so every library gets the same ranks.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from .._arrays import Array, copy_of, namespace, place_of, scatter_add, to_numpy
from .._arrays.elementwise import unit_of
from .._arrays.hashing import random_bits
from .._arrays.selection import gather
from .._arrays.sparse import SparseTable
from .._data.schema import NOMINAL, Schema

MOST_UNRANKED_LEVELS = 16
N_FOLDS = 5
HELD_OUT = N_FOLDS  # the fold of a row that takes no part in the means
# A level's mean is sure once its rows outnumber those that shrinkage adds, by a margin, or are
# many.
_MARGIN_OF_SURE_ROWS = 4
_ALWAYS_SURE_ROWS = 40
_MOST_SHRINKAGE = 1000.0  # in rows at the overall mean
_LEAST_EVIDENCE = 2.0  # in standard errors, that cross-fitted means predict the target


class Evidence(NamedTuple):
    """The rows by which levels are ranked."""

    columns: dict[int, Array]  # (rows,) each level's position in the schema, by column
    signals: Array  # (signals, rows): the targets, flags of the classes, or a loss's slopes
    weights: Array | None  # (rows,)
    folds: Array  # (rows,) from `folds_of`


class Recoding(NamedTuple):
    """The value with which each level enters the trees, for each of the ranked columns."""

    tables: dict[int, np.ndarray]  # (folds + 1, levels + 1); the last level is the missing one

    def __call__(self, X: Array, folds: Array | int = HELD_OUT) -> Array:
        """Return a copy of `X` with the positions for rows of these `folds`."""
        place = place_of(X)
        columns = {}
        for index, table in self.tables.items():
            cells = folds * table.shape[1] + _codes(X[:, index], table.shape[1] - 1)
            columns[index] = gather(place.asarray(table.ravel(), X.dtype), cells)
        return _with_columns(X, columns) if columns else X


class Ranking:
    """The ranks of the levels of some columns."""

    def __init__(self, schema: Schema, evidence: Evidence) -> None:
        self._n_levels = {i: len(schema.columns[i].categories) for i in evidence.columns}
        sums = _level_sums(evidence, self._n_levels)
        self._scales = {index: _Scale.of(of_column) for index, of_column in sums.items()}
        ranked = list(schema.columns) if evidence.columns else []
        tables = {}
        for index, scale in self._scales.items():
            levels = tuple(ranked[index].categories[code] for code in scale.order.tolist())
            ranked[index] = replace(ranked[index], categories=levels, is_ranked=True)
            tables[index] = scale.positions(sums[index].outside)
            tables[index][HELD_OUT] = scale.own_positions
        self.schema = replace(schema, columns=tuple(ranked)) if ranked else schema
        self.recode = Recoding(tables)  # from the positions in the earlier schema

    def within(self, part: Evidence) -> Recoding:
        """Return positions that follow from the targets of some rows alone, for validation."""
        sums = _level_sums(part, self._n_levels)
        return Recoding({i: scale.positions(sums[i].outside) for i, scale in self._scales.items()})


def columns_to_rank(schema: Schema) -> list[int]:
    """Return the positions of the nominal columns that have many levels."""
    return [
        index
        for index, column in schema.coded.items()
        if column.kind == NOMINAL and len(column.categories) > MOST_UNRANKED_LEVELS
    ]


def ranked_columns(schema: Schema) -> list[int]:
    return [index for index, column in schema.coded.items() if column.is_ranked]


def folds_of(row_numbers: Array) -> Array:
    """Deal rows into folds by a hash, which no order or period of the rows can bias."""
    return random_bits(namespace(row_numbers).ones_like(row_numbers[:1]), row_numbers) % N_FOLDS


class _Sums(NamedTuple):
    """One column's sums by fold and level. The last level is the missing one.

    Weights are scaled to a mean of 1, and signals to a mean of 0 and a variance of 1.
    """

    rows: np.ndarray  # (folds, levels + 1)
    weights: np.ndarray  # (folds, levels + 1)
    signals: np.ndarray  # (signals, folds, levels + 1)

    def means(self, shrinkage: float) -> np.ndarray:
        """Shrink by a share of all the rows, so that means of fewer rows reach as far."""
        added = shrinkage * self.rows.sum(axis=1, keepdims=True)
        return self.signals / np.maximum(self.weights + added, np.finfo(float).eps)


class _Tally(NamedTuple):
    inside: _Sums  # of each fold
    outside: _Sums  # of the other folds and then, for held-out rows, of all


class _Scale(NamedTuple):
    """One column's levels in their order, and how a mean finds its place among them."""

    order: np.ndarray  # (levels,) the earlier position of each
    keys: np.ndarray | None  # (levels,) ascending; None if the means say nothing
    shrinkage: float  # the rows at the overall mean that each level gets, as a share of all

    @classmethod
    def of(cls, tally: _Tally) -> "_Scale":
        """Order the levels by their means or, if those do not predict, leave them as they are.

        Trees can then still find how the levels act together with other inputs.
        """
        sums, outside = tally
        shrinkage = _shrinkage(outside.weights[HELD_OUT], outside.signals[:, HELD_OUT], sums.rows)
        shrinkage /= int(sums.rows.sum())
        means = outside.means(shrinkage)[:, :, :-1]
        cross_fitted = means[:, :N_FOLDS]
        covariance = _total(cross_fitted * sums.signals[:, :, :-1])
        # Each pair of rows counts twice, once from either side.
        variance = 2 * _total(cross_fitted * cross_fitted * sums.weights[:, :-1])
        if not covariance > _LEAST_EVIDENCE * math.sqrt(variance):
            return cls(np.arange(means.shape[-1]), None, shrinkage)
        keys = _keys(means[:, HELD_OUT])
        order = np.argsort(keys, stable=True)
        return cls(order, keys[order], shrinkage)

    @property
    def own_positions(self) -> np.ndarray:
        return np.append(np.argsort(self.order), np.nan)

    def positions(self, outside: _Sums) -> np.ndarray:
        """Return a table of `Recoding`. A level that no other fold has counts as unseen."""
        positions = np.tile(self.own_positions, (N_FOLDS + 1, 1))
        if self.keys is not None:
            keys = _keys(outside.means(self.shrinkage))
            keys = self.keys[np.searchsorted((self.keys[1:] + self.keys[:-1]) / 2, keys)]
            # Folds take either end of a run of equal means, so that a split falls beside the run.
            first, stop = (np.searchsorted(self.keys, keys, side) for side in ("left", "right"))
            nearest = np.where(np.arange(N_FOLDS + 1)[:, None] % 2, first, stop - 1)
            n_rows = outside.rows[HELD_OUT]
            enough = _MARGIN_OF_SURE_ROWS + self.shrinkage * n_rows.sum()
            is_unsure = n_rows < min(enough, _ALWAYS_SURE_ROWS)
            positions[:, :-1] = np.where(is_unsure, nearest, positions)[:, :-1]
        return np.where(outside.rows > 0, positions, np.nan)


def _keys(means: np.ndarray) -> np.ndarray:
    """Turn (signals, ...) means into one number: by the highest signal, and then by its mean."""
    highest = means.max(axis=0)
    # Rounding makes means equal that differ only in their last bits.
    return 4 * means.argmax(axis=0) + np.round(highest / (1 + abs(highest)) * 2**32) / 2**32


def _shrinkage(weights: np.ndarray, signals: np.ndarray, rows: np.ndarray) -> float:
    """Return the variance within levels over that of their true means, by analysis of variance."""
    n_rows, n_levels = int(rows.sum()), int(np.count_nonzero(weights))
    between = _total(signals * signals / np.where(weights > 0, weights, 1.0)) / len(signals)
    within = max(n_rows - between, 0.0) / max(n_rows - n_levels, 1)
    excess = between - (n_levels - 1) * within
    scaled_within = within * (n_rows - _total(weights * weights) / n_rows)
    return min(max(scaled_within, 0.0) / excess, _MOST_SHRINKAGE) if excess > 0 else _MOST_SHRINKAGE


def _total(values: np.ndarray) -> float:
    """Sum with one rounding, so that the order of the levels cannot matter."""
    return math.fsum(values.ravel().tolist())


def _level_sums(evidence: Evidence, n_levels: dict[int, int]) -> dict[int, _Tally]:
    """Sum the rows that have weight, for each of some columns."""
    if not n_levels:
        return {}
    columns, signals, weights, folds = evidence
    place = place_of(folds)
    xp = place.xp
    weights = place.full(folds.shape, 1.0, place.widest_float) if weights is None else weights
    (rows,) = xp.nonzero(weights > 0)
    n_rows = rows.shape[0]
    # Each amount is an integer of so many bits that all the rows' amounts add up within int64.
    weights = gather(weights, rows)
    weights = xp.ceil(weights / unit_of(weights) * 2.0 ** (60 - n_rows.bit_length()))
    cells = {i: gather(folds * (n + 1) + _codes(columns[i], n), rows) for i, n in n_levels.items()}

    def by_cell(amounts: Array) -> dict[int, np.ndarray]:
        integers = xp.astype(xp.round(amounts), xp.int64)
        sums = {i: scatter_add(cells[i], integers, N_FOLDS * (n + 1)) for i, n in n_levels.items()}
        return {
            i: _with_outsides(to_numpy(of_column).reshape(N_FOLDS, -1))
            for i, of_column in sums.items()
        }

    def total(amounts: Array) -> int:
        return int(xp.sum(xp.astype(xp.round(amounts), xp.int64)))

    all_weight = total(weights)
    unit = all_weight / n_rows
    n_in_cells, weight_in_cells = by_cell(xp.ones_like(weights)), by_cell(weights)
    standardized: dict[int, list[np.ndarray]] = {index: [] for index in n_levels}
    for signal in xp.unstack(signals):
        values = xp.astype(gather(signal, rows), weights.dtype) / 2
        values = values - xp.min(values)
        values = values / unit_of(values) / 2
        mean = total(weights * values) / all_weight
        deviation = math.sqrt(total(weights * (values - mean) * (values - mean)) / all_weight)
        for index, sums in by_cell(weights * values).items():
            centred = sums - mean * weight_in_cells[index]
            standardized[index].append(centred / (unit * deviation) if deviation else 0 * centred)
    tallies = {}
    for i in n_levels:
        parts = n_in_cells[i], weight_in_cells[i] / unit, np.stack(standardized[i])
        halves = slice(0, N_FOLDS), slice(N_FOLDS, None)
        tallies[i] = _Tally(*(_Sums(*(part[..., half, :] for part in parts)) for half in halves))
    return tallies


def _with_outsides(by_fold: np.ndarray) -> np.ndarray:
    """Append the sums outside each fold, and the total.

    This must be done in integers. Rounding would leave a trace of a fold's own targets, and among
    levels with equal means, trees find even that.
    """
    total = by_fold.sum(axis=0, keepdims=True)
    return np.concatenate([by_fold, total - by_fold, total])


def _codes(values: Array, n_levels: int) -> Array:
    """Turn a column's positions into integers, with `n_levels` for a missing value."""
    xp = namespace(values)
    return xp.astype(xp.where(values == values, values, n_levels), xp.int64)


def _with_columns(X: Array, columns: dict[int, Array]) -> Array:
    if isinstance(X, SparseTable):
        others = np.setdiff1d(np.arange(X.shape[1]), list(columns))
        parts = [X.matrix[:, others], csr_array(np.column_stack(list(columns.values())))]
        return SparseTable(hstack(parts, "csr")[:, np.argsort(np.append(others, list(columns)))])
    X = copy_of(X)
    for index, values in columns.items():
        X[:, index] = values
    return X
