"""Histograms that list only their occupied bins, since most nodes have fewer rows than bins."""

from typing import NamedTuple

from ...._arrays import Array, place_of, scatter_add
from ...._arrays.segments import distinct_keys, segment_items
from ...contract.trees.state import Search


class OccupiedBins(NamedTuple):
    """The histograms of some (node, feature) pairs: a cell for each occupied bin, pair by pair."""

    pair: Array  # (cells,)
    bin: Array  # (cells,)
    sums: Array  # (channels, cells), with a last channel that counts rows if a minimum is set
    bounds: Array  # (pairs + 1,)
    node: Array  # (pairs,)
    feature: Array  # (pairs,)


def build_histograms(search: Search, nodes: Array, features: Array, n_rows: int) -> OccupiedBins:
    """`features` is (nodes, columns), and pairs are numbered along its rows.

    `n_rows` counts the rows of all the nodes.
    """
    place = place_of(nodes)
    xp = place.xp
    table, node_sums = search.table, search.node_sums
    n_pairs = features.shape[0] * features.shape[1]
    n_columns = features.shape[1]

    def flat(by_column: Array) -> Array:
        return xp.reshape(by_column, (-1,))

    # (columns, positions): with the long axis last, NumPy's inner loops are long too.
    owner, position = segment_items(search.frontier.bounds, nodes, n_rows)
    row_starts = search.frontier.rows[position] * table.codes.shape[1]
    codes = flat(table.codes)[xp.take(features.T, owner, axis=1) + row_starts]
    keys = xp.astype(codes, xp.int64) + owner * (n_columns * table.width)
    keys += place.arange(n_columns)[:, None] * table.width
    occupied, cell = distinct_keys(flat(keys), n_pairs * table.width)
    n_cells = occupied.shape[0]
    n_channels = node_sums.totals.shape[0]

    by_column = (xp.broadcast_to(a[position], keys.shape) for a in xp.unstack(node_sums.amounts))
    amounts = [flat(amount) for amount in by_column]
    if node_sums.classes.shape[0]:
        by_class = flat(xp.reshape(cell, keys.shape) + node_sums.classes[position] * n_cells)
        sums = [scatter_add(by_class, amounts[0], n_channels * n_cells)]
    else:
        sums = [scatter_add(cell, amount, n_cells) for amount in amounts]
    if search.rules.min_samples_leaf > 1:
        sums.append(scatter_add(cell, xp.ones_like(cell), n_cells))

    pair = occupied // table.width
    return OccupiedBins(
        pair=pair,
        bin=occupied - pair * table.width,
        sums=xp.reshape(xp.concat(sums), (-1, n_cells)),
        bounds=xp.searchsorted(pair, place.arange(n_pairs + 1)),
        node=nodes[place.arange(n_pairs) // n_columns],
        feature=flat(features),
    )
