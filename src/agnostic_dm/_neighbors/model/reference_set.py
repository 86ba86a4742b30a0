"""The fitted neighbour model, `ReferenceSet`, and `fit_reference_set`, which fits it.

`Question` and `Neighborhoods` are what a search of the model takes and gives, whether the training
rows are in memory or in the blocks of a Dask array.
"""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from ..._arrays import (
    HOST,
    Array,
    Place,
    copy_of,
    is_array,
    map_arrays,
    memory_limit_at,
    namespace,
    place_of,
    refuse_dask,
    require_memory,
    scatter_max,
    to_numpy,
)
from ..._arrays.elementwise import clip
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._data.arrays import as_matrix, require_rows
from ..._data.dataset import CLASSES, Dataset, Task, read_dataset
from ..._data.frames import is_frame
from ..._data.learning import Reading
from ..._data.schema import Schema
from ..._data.targets import as_label_array, decode_labels, encode_labels
from ..._engines.contract.neighbor_metrics import Gower, Metric
from ..._model.fitted import FittedModel, copy_to
from ..._model.report import Report
from ..._runtime.config import get_config
from ..._runtime.forks import cached_property
from ..._runtime.parameters import check_flag
from ..._runtime.progress import check_verbose
from ..search import kd_tree, measures
from ..search.blocks import engine_for
from ..search.embeddings import Embedding, read_embedding, split_power
from ..search.kd_tree import KdTree
from ..search.parameters import Indexing, NeighborParameters, checked_indexing
from ..search.scaling import as_member, largest_scales


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOutCurve(Report):
    """Each candidate's score when every training row is predicted from the others.

    Attributes
    ----------
    n_neighbors : int64 array of shape (n_candidates,)
        The candidates, ascending.
    score : array of shape (n_candidates,)
        The mean over the rows, with their weights.
    assessment : {"accuracy", "squared_error"}
        What `score` is.
    best_n_neighbors : int
        The candidate with the best score; of several, the largest.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X = [[0.0], [1.0], [2.0], [4.0]]
    >>> y = [0.0, 2.0, 4.0, 8.0]
    >>> curve = adm.KNeighborsRegressorCV(n_neighbors=[1, 2]).fit(X, y).curve_
    >>> curve.assessment, curve.score.round(2)
    ('squared_error', array([ 7.  , 10.75]))
    >>> curve.best_n_neighbors
    1
    """

    n_neighbors: Array
    score: Array
    assessment: str
    best_n_neighbors: int

    def _columns(self) -> dict[str, Any]:
        return {"n_neighbors": self.n_neighbors, self.assessment: self.score}

    def _notes(self) -> list[str]:
        return [f"Chosen number of neighbours: {self.best_n_neighbors}."]


class RowSummary(NamedTuple):
    """A summary of the rows that have weight, over all the blocks of a Dask array."""

    ends: Array  # (2, d), each column's least and greatest value
    n_rows: int
    heaviest: float  # the largest weight


class Index(NamedTuple):
    """What a model prepares for its searches. It is never stored, only made again.

    It holds only the rows that have weight, and a search numbers those.
    """

    metric: Metric
    embedding: Embedding | None  # `rows` have been through it, and queries must go through it.
    rows: Array  # (searched, d)
    positions: Array | None  # (m,) each training row's position in `rows`, or -1; None if all stay
    scale: float  # the largest power of two at which the keys of `rows` stay finite
    tree: KdTree | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReferenceSet(FittedModel):
    """The training rows, and how they are compared.

    If there is a `summary`, the rows, targets and weights are Dask arrays.
    """

    metric_name: str
    p: float
    gower: Gower | None  # its ranges are those of the rows that had weight in `fit`
    embedding: Embedding | None = None
    indexing: Indexing
    rows: Array  # (m, d)
    # Whether the caller can change `rows`. It is not stored: a model that is read back has its own.
    shares_rows: bool = False
    targets: Any = None  # (m,) or (m, targets): numbers, or each row's position in `classes`
    weights: Array | None = None  # (m,), with 1 for the heaviest
    searched: Array | None = None  # the positions of the rows that have weight, if some have none
    curve: LeaveOneOutCurve | None = None
    summary: RowSummary | None = None

    @property
    def anchor(self) -> Array:
        return self.rows if self.summary is None else self.summary.ends

    @property
    def n_targets(self) -> int:
        return 1 if self.targets is None else math.prod(self.targets.shape[1:])

    @property
    def is_on_dask(self) -> bool:
        return self.summary is not None

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def n_searched(self) -> int:
        """The number of rows that have weight, for a model in memory."""
        return self.n_rows if self.searched is None else self.searched.shape[0]

    @property
    def metric(self) -> Metric:
        if self.gower and not (self.indexing.owns_rows or self.is_on_dask):
            # The rows may have changed since `fit`, and their ranges with them.
            return measures.gower_of(_with_weight(self.rows, self.searched), self.schema)
        return self.gower or measures.make_metric(self.metric_name, self.p, self.rows, self.schema)

    def index(self) -> Index:
        """Return the index for one call. It is kept, unless the caller can change the rows."""
        return self._make_index() if self.shares_rows else self._kept_index

    @cached_property
    def _kept_index(self) -> Index:
        index = self._make_index()
        return index._replace(tree=_tree_to_keep(index.rows, index.metric, self.indexing))

    def _make_index(self) -> Index:
        rows = _with_weight(measures.rows_to_search(self.metric_name, self.rows), self.searched)
        metric, embedding, positions = self.metric, self.embedding, None
        if embedding is not None:
            if not self.indexing.owns_rows:  # The row that was the origin may be gone.
                embedding = embedding.with_origin_in(rows)
            rows = embedding(rows)
        if self.searched is not None:
            counted = self.place.arange(self.n_searched)
            positions = scatter_max(self.searched, counted, self.n_rows, -1)
        scale = largest_scales(metric.degree, as_member(rows)).item()
        return Index(metric, embedding, rows, positions, scale)

    @cached_property
    def classes_by_column(self) -> list[Array] | None:
        """The positions in `classes` of each label column's classes; None for one column."""
        if not (self.n_classes and self.n_targets > 1):
            return None
        xp = self.place.xp
        return [xp.sort(xp.unique_values(column)) for column in xp.unstack(self.targets, axis=1)]

    def to(self, place: Place) -> Self:
        rows = self.rows
        if isinstance(rows, SparseTable):
            if place != HOST:
                raise ValueError(
                    "This model keeps sparse rows, which only NumPy has. Fit it on dense ones."
                )
            rows = SparseTable(rows.matrix.copy())  # `copy_to` copies only dense arrays.
        return copy_to(place, replace(self, rows=rows, shares_rows=False))

    def with_home(self, home: Place | None) -> Self:
        return self._passing_index_to(super().with_home(home))

    def with_curve(self, curve: LeaveOneOutCurve) -> Self:
        return self._passing_index_to(replace(self, curve=curve))

    def _passing_index_to(self, model: Self) -> Self:
        """Return `model`, which has the same rows, with any index that this one has built."""
        if "_kept_index" in vars(self):
            vars(model)["_kept_index"] = self._kept_index
        return model

    def require_in_memory(self) -> None:
        refuse_dask("The training data", self.rows)

    def read_queries(self, X: Any) -> Array:
        """Return `X` as a checked matrix. None stands for the training rows."""
        self.require_in_memory()
        queries = self.rows if X is None else self.read_rows(X)
        measures.check_values("X", self.metric_name, queries, self.schema)
        return queries


class NeighborData(NamedTuple):
    """What a prediction reads of each neighbour. A part that is not needed is None."""

    targets: Any  # (queries, k) or (queries, k, targets)
    weights: Any  # (queries, k)
    rows: Any  # (queries, k, d)


class Question(NamedTuple):
    """How many neighbours a call wants, and what it needs to know of them."""

    k: int
    needs_targets: bool = False
    needs_rows: bool = False
    allows_fewer: bool = False  # Sparse precomputed distances may store fewer than k.

    def gather(self, indices: Array, targets: Any, weights: Any, rows: Array) -> NeighborData:
        """Return what the answer needs of the training rows at `indices` (queries, k)."""
        if not self.needs_targets:
            return NeighborData(None, None, None)
        parts = targets, weights, rows if self.needs_rows else None
        return NeighborData._make(None if part is None else gather(part, indices) for part in parts)


class Neighborhoods(NamedTuple):
    """The neighbours of a block of queries, nearest first."""

    queries: Array  # (queries, d)
    dtype: Any  # the float type of results
    metric: Metric
    scale: Array  # (1, 1), the power of two by which the points were multiplied
    keys: Array  # (queries, k), in the widest float; they rank as the distances do
    indices: Array  # (queries, k), among all the training rows
    data: NeighborData
    is_made_up: bool = False  # If so, only the answer's shapes and dtypes are read.

    def distances(self, dtype: Any) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            wide = self.metric.distances(self.keys, self.scale)
            return namespace(wide).astype(wide, dtype, copy=False)

    def first(self, k: int) -> "Neighborhoods":
        """Return the neighbourhoods cut to their nearest `k`."""
        lists = {"keys": self.keys, "indices": self.indices, "data": self.data}
        return self._replace(**map_arrays(lambda values: values[:, :k, ...], lists))


# A function that answers for a block of queries: an array (queries, ...), or a tuple of them.
Answer = Callable[[Neighborhoods], Any]


def fit_reference_set(
    X: Any, y: Any, sample_weight: Any, kind: str | None, parameters: NeighborParameters
) -> ReferenceSet:
    """Read the training data into a model, and build its index if the rows are its own."""
    check_verbose(parameters.verbose)
    copy_X = check_flag("copy_X", parameters.copy_X)
    indexing = checked_indexing(parameters.algorithm, parameters.leaf_size)
    metric_params, p = split_power(parameters.metric_params, parameters.p)
    name = measures.metric_name(parameters.metric, p)
    # The columns of precomputed distances are rows, and match by position.
    table = as_matrix("X", X) if name == "precomputed" and not issparse(X) else X
    reading = measures.metric_reading(name, parameters.categorical_features)
    rows, schema, targets, classes, weights = _read_training_data(
        table, y, sample_weight, kind, reading
    )
    measures.check_columns(name, schema)
    measures.check_values("X", name, rows, schema)
    shape = tuple(rows.shape)
    if name == "precomputed" and shape[0] != shape[1]:
        raise ValueError(f"Precomputed distances to fit on must be square; got shape {shape}.")
    xp = namespace(rows)
    searched = gower = None
    if weights is not None:
        weights = relative_weights(weights, float(xp.max(weights)))
        searched = None if xp.all(weights > 0) else xp.nonzero(weights > 0)[0]
    if searched is not None and classes is not None:
        classes, targets = _classes_with_weight(classes, targets, weights, searched)
    # The origin must be a row that has weight: a far one would round away the others' differences.
    first = rows if searched is None else gather(rows, searched[:1])
    embedding = read_embedding(name, p, metric_params, first, schema.names if schema.named else ())
    rows, shares_rows = _rows_to_keep(X, rows, schema, copy_X)
    if name == "gower":
        gower = measures.gower_of(_with_weight(rows, searched), schema)
    model = ReferenceSet(
        schema=schema,
        engine=engine_for(rows, measures.rows_to_search(name, rows), parameters.n_jobs).name,
        classes=classes,
        metric_name=name,
        p=float(p),
        embedding=embedding,
        gower=gower,
        indexing=indexing._replace(owns_rows=not shares_rows),
        rows=rows,
        shares_rows=shares_rows,
        targets=copy_to(place_of(rows), targets),
        weights=weights,
        searched=searched,
    )
    if not shares_rows:
        model.index()  # A loaded or moved model builds it in its first search.
    return model


def relative_weights(weights: Array, heaviest: float) -> Array:
    """Divide the weights by the heaviest, without letting a positive one underflow to 0."""
    xp = namespace(weights)
    least = float(xp.finfo(weights.dtype).smallest_normal)
    # torch would multiply by a plain number's inverse, which can overflow.
    shares = weights / place_of(weights).full(1, heaviest, weights.dtype)
    return xp.where(weights > 0, clip(shares, least), 0.0)


def schema_has_codes(schema: Schema) -> bool:
    """Return whether reading replaces levels or times by numbers, which it does in a new array."""
    return any(column.categories or column.time for column in schema.coded.values())


def _read_training_data(
    X: Any, y: Any, sample_weight: Any, kind: str | None, reading: Reading
) -> Dataset:
    """Read the data as any fit does, but let several label columns share one list of classes."""
    labels = as_label_array(y) if kind == CLASSES else None
    if labels is None or labels.ndim != 2 or labels.shape[1] < 2:
        return read_dataset(X, y, sample_weight, Task(kind), reading)
    data = read_dataset(X, None, sample_weight, Task(None), reading)
    require_rows("y", labels, data.X.shape[0])
    place = place_of(data.X)
    flat = namespace(labels).reshape(labels, (-1,))
    classes, codes = encode_labels(flat, place.zeros((flat.shape[0], 0), place.xp.bool))
    return data._replace(y=place.xp.reshape(codes, tuple(labels.shape)), classes=classes)


def _with_weight(values: Array, searched: Array | None) -> Array:
    return values if searched is None else gather(values, searched)


def _classes_with_weight(
    classes: Array, codes: Array, weights: Array, searched: Array
) -> tuple[Array, Array]:
    """Drop the classes that only rows of weight 0 have, and number the rest anew."""
    xp = namespace(codes)
    has_weight = xp.reshape(weights > 0, (-1,) + (1,) * (codes.ndim - 1))
    # A row of weight 0 never votes, so it may take the labels of any row that does.
    codes = xp.where(has_weight, codes, gather(codes, searched[:1]))
    kept = xp.sort(xp.unique_values(codes))
    renumbered = xp.searchsorted(kept, xp.reshape(codes, (-1,)))
    return decode_labels(classes, kept), xp.reshape(renumbered, tuple(codes.shape))


def _tree_to_keep(rows: Array, metric: Metric, indexing: Indexing) -> KdTree | None:
    """Build a tree if one can serve, and if the caller names it or it beats reading every row."""
    place = place_of(rows)
    # On tensors, the portable engine stays in torch.
    is_on_host = place == HOST or (place.is_host and get_config().engine in ("auto", "numba"))
    if indexing.algorithm == "brute" or isinstance(rows, SparseTable) or not is_on_host:
        return None
    is_wanted = indexing.names_a_tree or kd_tree.is_worth_keeping(
        rows.shape, memory_limit_at(place)
    )
    if not (is_wanted and kd_tree.can_be_built(metric, rows.shape[1])):
        return None
    return KdTree.build(to_numpy(rows), metric, indexing.leaf_size, indexing.names_a_tree)


def _rows_to_keep(X: Any, rows: Array, schema: Schema, copy_X: bool) -> tuple[Array, bool]:
    """Return the rows for the model, and whether they still share memory with the caller's `X`.

    `rows` and `schema` are what reading `X` gave. A copy leaves the caller free to change `X`.
    """
    if schema_has_codes(schema) or not _may_share_memory(X, rows):
        return rows, False
    if not copy_X or _is_memory_map(_parts(rows)[0]):
        return rows, True
    way_out = "Pass copy_X=False, and leave X unchanged while the model is in use"
    require_memory(place_of(rows), sum(map(_n_bytes, _parts(rows))), "a copy of X", way_out)
    try:
        return SparseTable(rows.matrix.copy()) if issparse(X) else copy_of(rows), False
    except MemoryError as error:  # A limit on the process does not show in the free memory.
        raise MemoryError(f"There is not enough memory for a copy of X. {way_out}.") from error


def _may_share_memory(X: Any, rows: Array) -> bool:
    if is_frame(X) or isinstance(X, list | tuple):  # These are always read into a new array.
        return False
    if issparse(X):  # A change of format or of dtype may leave some of the parts shared.
        theirs = [part for part in vars(X).values() if isinstance(part, np.ndarray)]
        return any(np.may_share_memory(own, part) for own in _parts(rows) for part in theirs)
    if isinstance(X, np.ndarray):
        return np.may_share_memory(X, rows)
    if is_array(X) and place_of(X) != HOST:  # Reading copies only to widen the dtype.
        return _n_bytes(rows) == _n_bytes(X)
    return True  # Any other object may have handed NumPy its own buffer.


def _is_memory_map(array: Array) -> bool:
    """Return whether the array is a view of a `numpy.memmap`, or of any map that is read-only.

    Other maps do not count, since they include the memory that processes share as a buffer.
    """
    owner, is_of_a_file = array, False
    while isinstance(owner, np.ndarray | memoryview):
        is_of_a_file |= isinstance(owner, np.memmap)
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap) and (is_of_a_file or memoryview(owner).readonly)


def _parts(rows: Array) -> list[Array]:
    """Return the arrays that hold the memory of dense or sparse rows."""
    if isinstance(rows, SparseTable):
        return [rows.matrix.data, rows.matrix.indices, rows.matrix.indptr]
    return [rows]


def _n_bytes(array: Array) -> int:
    xp = namespace(array)
    if array.dtype == xp.bool:
        return math.prod(array.shape)
    limits = xp.finfo if xp.isdtype(array.dtype, "real floating") else xp.iinfo
    return math.prod(array.shape) * int(limits(array.dtype).bits) // 8
