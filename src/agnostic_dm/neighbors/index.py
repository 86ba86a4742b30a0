"""What a reference set prepares for its searches. It is never stored, only made again."""

from typing import NamedTuple

from .._arrays import HOST, Array, memory_limit_at, place_of, to_numpy
from .._arrays.sparse import SparseTable
from .._engines.contract.neighbors.metric import Metric
from .._runtime.config import get_config
from . import kd_tree
from .embeddings import Embedding
from .kd_tree import KdTree
from .parameters import Indexing


class Index(NamedTuple):
    """The search sees only the rows that have weight, and counts among them."""

    metric: Metric
    embedding: Embedding | None  # which `rows` have been through, and queries must go through
    rows: Array
    positions: Array | None  # of each training row among `rows`, or -1; None if all are there
    scale: Array  # that suits `rows`
    tree: KdTree | None = None


def tree_to_keep(rows: Array, metric: Metric, indexing: Indexing) -> KdTree | None:
    """Build a tree if one can serve, and if the caller names it or it beats reading every row."""
    place = place_of(rows)
    # On tensors, the portable engine stays in torch.
    is_on_host = place == HOST or (place.is_host and get_config().engine in ("auto", "numba"))
    if indexing.algorithm == "brute" or isinstance(rows, SparseTable) or not is_on_host:
        return None
    is_due = indexing.names_a_tree or kd_tree.is_worth_keeping(rows.shape, memory_limit_at(place))
    if not (is_due and kd_tree.can_be_built(metric, rows.shape[1])):
        return None
    return KdTree.build(to_numpy(rows), metric, indexing.leaf_size, indexing.names_a_tree)
