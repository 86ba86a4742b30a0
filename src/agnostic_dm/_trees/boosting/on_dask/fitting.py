"""Fit a boosted model on Dask arrays.

The client prepares the fit as it would in memory, from the targets, the weights, the offsets and
the nominal columns. The other columns never leave the workers, which bin them and count them.
"""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ...._arrays import HOST, Array, as_float, map_arrays, place_of, require_memory, to_numpy
from ...._data.arrays import as_numbers, require_finite
from ...._data.dask_blocks import RowBlocks, as_dask
from ...._data.dask_tasks import (
    Delayed,
    count_workers,
    fetch,
    once,
    require_memory_on_a_worker,
    task,
)
from ...._data.frames import array_names
from ...._data.learning import marked_columns
from ...._data.schema import Schema
from ...._engines import choose_engine
from ...._model.level_ranks import Recoding
from ...._runtime.parameters import check_flag
from ...binning.bins import BYTE_BINS, code_dtype
from ...binning.features import Binning, assign_bins
from ...binning.on_dask import find_binning
from ...growing.parameters import read_max_bins
from ...growing.training import check_row_count
from ..early_stopping import Part
from ..fitting import BYTES_FOR_A_ROW_AND_TREE, level_folds, prepare
from ..model import FittedBoosting
from ..parameters import BoostingParameters
from ..tables import Given, reading_validation_rows
from .booster import BoosterOnDask, Source
from .shards import Piece, Ranges

_BYTES_FOR_A_ROW, _BYTES_FOR_A_NOMINAL_VALUE = 100, 40  # on the client


def fit_boosting_on_blocks(
    kind: str | None, arguments: tuple[Given, Given], parameters: BoostingParameters
) -> FittedBoosting:
    """Fit the model that `fit_boosting` would, on Dask arrays."""
    _refuse_options(parameters)
    training, validation = arguments
    blocks = RowBlocks.read(*training)
    others = None
    if validation.is_present:
        with reading_validation_rows():
            others = RowBlocks.read(as_dask("X_val", validation.X), *validation[1:], name="X_val")
    _check_sizes(blocks, parameters)
    narrow = _narrow(blocks, parameters), _narrow(others, parameters) if others else validation
    fit = prepare(kind, narrow, parameters, None, None)

    in_X = None if others else fit.held_out
    selections = _selections("X", blocks, fit.unranked, fit.recode, fit.training, in_X)
    n_fitted = len(fit.training.positions)
    counted = [(each.fitted.start, task(_fitted_rows, each.rows, each.X)) for each in selections]
    binning, _ = find_binning(n_fitted, counted, fit.model.schema, fit.max_bins)
    if others:
        schema = fit.model.schema
        selections += _selections("X_val", others, schema, Recoding({}), None, fit.held_out)
    shared = once(binning)
    sources = [Source(task(_bin_block, shared, rows, X), *spans) for X, rows, *spans in selections]
    with closing(BoosterOnDask(fit, binning, sources)) as booster:
        model = fit.finish(booster, parameters.verbose)
    return model if blocks.place.is_host else model.to(blocks.place)


def _refuse_options(parameters: BoostingParameters) -> None:
    loss, scoring = parameters.loss, parameters.scoring
    if callable(loss) or loss in ("quantile", "absolute_error"):
        what = "A function as the loss" if callable(loss) else f"loss={loss!r}"
        raise ValueError(f"{what} has no Dask form. Use another loss, or fit a sample in memory.")
    if not (isinstance(scoring, str) and scoring == "loss"):
        raise ValueError('A scorer has no Dask form. Pass scoring="loss".')
    if check_flag("warm_start", parameters.warm_start):
        raise ValueError("warm_start has no Dask form. Pass warm_start=False.")


def _check_sizes(blocks: RowBlocks, parameters: BoostingParameters) -> None:
    n_rows, n_columns = blocks.X.shape
    check_row_count(n_rows, "Pass a sample")
    # The number of exact bins is not known yet, so assume that they outgrow one byte.
    width = 1 + (read_max_bins(parameters.max_bins, n_rows) or BYTE_BINS + 1)
    code_bytes = np.dtype(code_dtype(HOST, width)).itemsize
    n_bytes = n_rows * (n_columns * code_bytes + BYTES_FOR_A_ROW_AND_TREE) / count_workers()
    way_out = "Add workers, or give them more memory"
    require_memory_on_a_worker(blocks.place, n_bytes, "a worker's binned rows", way_out)


def _narrow(blocks: RowBlocks, parameters: BoostingParameters) -> Given:
    """Fetch all but `X`, for which stands a sparse table that stores only its nominal columns."""
    n_rows, n_columns = blocks.X.shape
    marks = parameters.categorical_features
    nominal = sorted(marked_columns(marks, array_names(n_columns), named=False))
    n_bytes = n_rows * (_BYTES_FOR_A_ROW + _BYTES_FOR_A_NOMINAL_VALUE * len(nominal))
    require_memory(HOST, n_bytes, f"the targets of {n_rows:,} rows", "Use a larger client")
    X = blocks.X[:, nominal] if nominal else None
    # Each is fetched block by block, so that no worker has to hold all of it.
    columns = list(zip(*blocks.pieces(X, blocks.y, blocks.weights, blocks.offset), strict=True))
    found = iter(fetch(*(part for parts in columns[1:] for part in parts if part is not None)))
    X, *others = (
        None if parts[0] is None else np.concatenate([next(found) for _ in parts])
        for parts in columns[1:]
    )
    X = np.zeros((n_rows, 0)) if X is None else as_numbers("X", X)
    # SciPy takes no float16. Integers stay as they are, since floats would merge large levels.
    stored = csc_array(as_float(X) if X.dtype.kind == "f" else X)
    starts = stored.indptr[np.searchsorted(nominal, np.arange(n_columns + 1))]
    return Given(csc_array((stored.data, stored.indices, starts), blocks.X.shape), *others)


class _Rows(NamedTuple):
    """How to read one block, and which of its rows to keep."""

    name: str  # "X" or "X_val"
    schema: Schema
    recode: Recoding
    n_fitted_before: int
    is_fitted: np.ndarray  # packed bits
    is_held_out: np.ndarray

    def read(self, X: Array) -> tuple[Array, Array]:
        """Return the fitted and the held-out rows, as the trees are to see them."""
        X = as_numbers(self.name, X)
        require_finite(self.name, X, allow_nan=True)
        place = place_of(X)
        flags = (np.unpackbits(bits) for bits in (self.is_fitted, self.is_held_out))
        fitted, held_out = (place.asarray(np.flatnonzero(each)) for each in flags)
        folds = level_folds(X.shape[0], fitted, self.n_fitted_before)
        X = self.recode(self.schema.encode_array(X, in_fit=True), folds)
        return X if fitted.shape[0] == X.shape[0] else X[fitted], X[held_out]


class _Selection(NamedTuple):
    X: Delayed  # one block
    rows: Delayed  # its `_Rows`
    fitted: slice  # its rows among all the fitted ones
    held_out: slice


def _selections(
    name: str, blocks: RowBlocks, schema: Schema, recode: Recoding, *parts: Part | None
) -> list[_Selection]:
    """Tell each block which of its rows are in the fitted part, and in the held-out part."""
    selections, shared = [], once([name, schema, recode])
    positions = [part.positions if part else np.zeros(0, int) for part in parts]
    for (start, X), size in zip(blocks.pieces(blocks.X), blocks.X.chunks[0], strict=True):
        spans = [slice(*each.searchsorted([start, start + size]).tolist()) for each in positions]
        flags = np.zeros((2, size), bool)
        for own, each, span in zip(flags, positions, spans, strict=True):
            own[each[span] - start] = True
        rows = task(_rows_of_block, shared, spans[0].start, np.packbits(flags, axis=1))
        selections.append(_Selection(X, rows, *spans))
    return selections


def _rows_of_block(shared: list[Any], n_fitted_before: int, bits: np.ndarray) -> _Rows:
    return _Rows._make([*shared, n_fitted_before, *bits])


def _fitted_rows(rows: _Rows, X: Array) -> Array:
    return rows.read(X)[0]


def _bin_block(binning: Binning, rows: _Rows, X: Array) -> tuple[Piece, Ranges | None]:
    fitted, held_out = rows.read(X)
    place = place_of(fitted)
    if not fitted.shape[0]:
        return Piece(fitted[:0].copy(), held_out), None
    engine = choose_engine("trees", place, small=fitted.size < 2**19)
    codes, low, high = assign_bins(engine, fitted, map_arrays(place.asarray, binning), None)
    ranges = Ranges(low, high, place.xp.min(codes, axis=0))
    return Piece(codes, held_out), map_arrays(to_numpy, ranges)
