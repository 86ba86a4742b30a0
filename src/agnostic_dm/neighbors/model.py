"""What the neighbour estimators share: they keep the training rows, and search them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import (
    Array,
    float_dtype,
    is_dask,
    memory_limit_at,
    namespace,
    needs_gradient,
    refuse_dask,
    scatter_max,
    to_numpy,
)
from .._arrays.selection import gather
from .._dask.blocks import RowBlocks
from .._dask.lazy import with_dask_form
from .._engines.portable.neighbors.metric import Metric
from .._estimator import Estimator
from .._inputs import as_matrix
from .._parameters import check_choice, check_flag, check_integer
from .._progress import check_verbose, progress
from .._tables.schema import Schema
from .._threads import spans
from .found import Found
from .functions import check_neighbor_count
from .gradients import neighbors_with_gradients
from .measures import check_values, learn_rows, make_metric, metric_name, searchable
from .on_dask import answer_from_blocks, fit_blocks
from .search import engine_for, find_neighbors, require_room_for_neighbors

# Enough queries to keep many threads busy.
_MOST_QUERIES = 2**16
GRAPH_MODES = ("connectivity", "distance")


class NeighborsModel(Estimator):
    n_neighbors: Any
    metric: Any
    p: Any
    categorical_features: Any
    n_jobs: Any
    verbose: Any
    n_samples_fit_: int
    effective_metric_: str
    _metric: Metric
    _rows: Array  # the training rows, not copied
    _searched: Array | None  # those that have weight, if some have none
    _spread: Any = None  # the blocks and their extent, if the rows are a Dask array
    _answered: Found | None = None  # in a Dask task, the search that other tasks have done

    @property
    def _k(self) -> Any:
        return self.n_neighbors

    def _learn_rows(self, X: Any) -> tuple[Array, Schema]:
        check_verbose(self.verbose)
        name = metric_name(self.metric, self.p)
        if name == "precomputed":  # Its columns are rows, and match by position.
            X = as_matrix("X", X)
        rows, schema = learn_rows(name, X, self.categorical_features)
        check_values("X", name, rows, schema)
        if name == "precomputed" and (shape := tuple(rows.shape))[0] != shape[1]:
            raise ValueError(f"Precomputed distances to fit on must be square; got shape {shape}.")
        return rows, schema

    def _keep(self, rows: Array, schema: Schema, searched: Array | None, **fitted: Any) -> Self:
        name = metric_name(self.metric, self.p)
        counted = rows if searched is None or name != "gower" else gather(rows, searched)
        metric = make_metric(name, self.p, counted, schema)
        self.__dict__.pop("_spread", None)
        return self._set_fitted(
            rows,
            engine_for(rows, searchable(metric, rows), self.n_jobs).name,
            n_samples_fit_=rows.shape[0],
            effective_metric_=name,
            _metric=metric,
            _schema=schema,
            _rows=rows,
            _searched=searched,
            **fitted,
        )

    def _keep_blocks(self, blocks: RowBlocks, *, supervised: bool) -> Self:
        state = fit_blocks(self, blocks, supervised=supervised)
        for name in ("_targets", "_row_weights"):
            self.__dict__.pop(name, None)
        return self._set_fitted(blocks.example(), **state)

    def _needs_dask(self, X: Any) -> bool:
        return is_dask(X) or self._spread is not None

    def _answer_on_dask(self, X: Any, method: str, options: dict[str, Any]) -> Any:
        if self._spread is None:
            return super()._answer_on_dask(X, method, options)
        return answer_from_blocks(self, X, method, options)

    @with_dask_form
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows: nearest first, ties to the lower index.

        Parameters
        ----------
        X : array of shape (n, features), or a frame, optional
            The queries. By default they are the training rows, each left out of its own list.
        n_neighbors : int, optional
            Overrides the model's.
        return_distance : bool

        Returns
        -------
        distances : array of shape (n, n_neighbors)
            Only if `return_distance` is true. Gradients flow to `X`.
        indices : int64 array of shape (n, n_neighbors)
        """
        return_distance, queries = check_flag("return_distance", return_distance), self._queries(X)
        xp, dtype = namespace(queries), float_dtype(queries, self._rows)

        def results(found: Found) -> tuple[Array, ...]:
            distances = (xp.astype(found.distances, dtype),) if return_distance else ()
            return *distances, found.indices

        k = self._k if n_neighbors is None else n_neighbors
        k = check_neighbor_count("n_neighbors", k, self.n_samples_fit_, without_self=X is None)
        require_room_for_neighbors(self._place, queries.shape[0], k)
        *distances, indices = self._collect(queries, k, results, without_self=X is None)
        if not return_distance:
            return indices
        if needs_gradient(X):
            X = X if self._schema is None else self._schema.encode_array(X)
            return neighbors_with_gradients(
                self._metric, X, self._rows, distances[0], indices
            ), indices
        return distances[0], indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a SciPy matrix on the host, of ones or of distances."""
        check_choice("mode", mode, GRAPH_MODES)
        self._require_fitted()
        refuse_dask("The training data", self._rows)
        distances, indices = map(to_numpy, self.kneighbors(X, n_neighbors))
        bounds = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), bounds, mode)

    def _graph(self, distances: Any, indices: Any, bounds: Any, mode: str) -> csr_matrix:
        values = distances if mode == "distance" else np.ones(len(indices))
        return csr_matrix((values, indices, bounds), shape=(len(bounds) - 1, self.n_samples_fit_))

    def _queries(self, X: Any) -> Array:
        self._require_fitted()
        refuse_dask("The training data", self._rows)
        queries = self._rows if X is None else self._read_rows(X)
        check_values("X", self.effective_metric_, queries, self._schema)
        return queries

    def _search(
        self, queries: Array, k: Any, own: Array | bool, bytes_per_neighbor: int = 0
    ) -> Iterator[Found]:
        """Block by block. `own` has the training row that each query is; True for all in order."""
        if self._answered is not None:
            yield self._answered
            return
        place, rows, searched = self._place, searchable(self._metric, self._rows), self._searched
        position = None
        if searched is not None:
            rows = gather(rows, searched)
            position = scatter_max(searched, place.arange(rows.shape[0]), self.n_samples_fit_, -1)
        k = check_neighbor_count("n_neighbors", k, rows.shape[0], without_self=own is not False)
        step = memory_limit_at(place) // (2 * k * (64 + bytes_per_neighbor))
        kept: dict[float, Any] = {}
        for span in spans(queries.shape[0], min(step, _MOST_QUERIES)):
            left_out = None
            if own is not False:
                left_out = place.arange(span.start, span.stop) if own is True else own[span]
                left_out = (left_out if position is None else position[left_out]).__getitem__
            block = queries[span, :]
            distances, indices = find_neighbors(
                self._metric, block, rows, k, place.widest_float, left_out, self.n_jobs, kept
            )
            yield Found(
                span, block, distances, indices if searched is None else gather(searched, indices)
            )

    def _collect(
        self,
        queries: Array,
        k: Any,
        results: Callable[[Found], tuple[Array, ...]],
        *,
        without_self: bool,
        bytes_per_neighbor: int = 0,
    ) -> list[Array]:
        """Only the results take memory for all the queries."""
        outputs: list[Array] = []
        with self._progress(queries):
            for found in self._search(queries, k, without_self, bytes_per_neighbor):
                parts = results(found)
                outputs = outputs or [
                    self._place.zeros((queries.shape[0], *p.shape[1:]), p.dtype) for p in parts
                ]
                for output, part in zip(outputs, parts, strict=True):
                    output[found.span, ...] = part
        return outputs

    def _progress(self, queries: Array) -> AbstractContextManager[None]:
        return progress(self.verbose, "Searching", queries.shape[0], "rows")

    def _check_count(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "gower"
        return tags
