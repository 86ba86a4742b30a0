"""Cutting a search into pieces whose nodes are of like size, so that few cells stay empty."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._runtime.threads import spans
from ...contract.resources import Resources
from ...contract.trees.state import Search

_BYTES_PER_VALUE = 80  # one row of a node in one column
_BYTES_PER_CELL = 64  # and as many again for each channel
# On the host, larger pieces save no more calls than they lose in the cache.
_MOST_BYTES_ON_HOST = 2**27
# So many empty cells take about as long as the calls for one more piece.
_CELLS_WORTH_A_PIECE = {True: 2**14, False: 2**22}  # on the host, and on a device
# Columns that are searched together share the work of listing a node's rows.
_LEAST_COLUMNS = 8


class Piece(NamedTuple):
    nodes: slice
    columns: slice
    n_rows: int
    n_cells: int  # of each histogram


def cut_into_pieces(
    engine: Resources, search: Search, sizes: np.ndarray, n_columns: int
) -> Iterator[Piece]:
    """`sizes` are those of the nodes, ascending."""
    is_host = engine.place.is_host
    width = search.table.width
    n_channels = search.node_sums.totals.shape[0]
    cell_bytes = _BYTES_PER_CELL * (1 + n_channels)
    limit = engine.memory_limit // engine.n_threads
    preferred = min(limit, _MOST_BYTES_ON_HOST) if is_host else limit
    # Finding the occupied bins does not pay where most bins might be.
    cells = np.where(4 * sizes >= 3 * width, width, sizes)

    start = 0
    while start < len(sizes):
        ahead = slice(start, start + 1 + preferred // (n_columns * cells[start] * cell_bytes))
        # What one column takes, if the piece ends with each of the nodes ahead.
        n_rows = np.cumsum(sizes[ahead])
        n_cells = cells[ahead] * np.arange(1, len(n_rows) + 1)
        n_bytes = _BYTES_PER_VALUE * n_rows + cell_bytes * n_cells
        n_spare = n_cells - np.cumsum(cells[ahead])
        fits = n_columns * n_bytes <= preferred
        fits &= n_columns * n_spare * n_channels <= 2 * _CELLS_WORTH_A_PIECE[is_host]
        last = max(0, int(np.count_nonzero(fits)) - 1)
        step = max(preferred // n_bytes[last], min(_LEAST_COLUMNS, limit // n_bytes[last]))
        nodes = slice(start, start + last + 1)
        for columns in spans(n_columns, int(step)):
            yield Piece(nodes, columns, int(n_rows[last]), int(cells[start + last]))
        start = nodes.stop
