"""All distances: matrix products where the metric has them, and direct terms elsewhere."""

import math
from typing import Any

from .._arrays import Array, Place, exact_matmul, float_dtype, namespace, place_of, require_memory
from .._engines import Engine, choose_engine
from .._engines.contract.neighbors import product_metrics as products
from .._engines.contract.neighbors.direct_metrics import DirectMetric
from .._engines.contract.neighbors.metric import Metric, Scaling, scaled
from .._engines.portable.neighbors import bytes_per_row
from .._runtime.threads import spans, thread_map
from .batch import for_each_group, make_batch
from .scaling import choose_scaling
from .search import engine_for

_BYTES_PER_PAIR = 64
# A tile's side: on the host its passes stay in cache; a device needs large tiles to be kept busy.
_HOST_SIDE = 384
_DEVICE_SIDE = 4096


def all_distances(metric: Metric, X: Array, Y: Array | None) -> Array:
    """`pairwise_distances` on checked arguments."""
    if isinstance(metric, products.ProductMetric):  # No kernel is needed, so none is loaded.
        engine = choose_engine("neighbors", place_of(X), small=True)
    else:
        engine = engine_for(X, X if Y is None else Y, metric=metric)
    place = engine.place
    xp = place.xp
    batch = make_batch(X, X if Y is None else Y)
    _, n_queries, n_features = batch.queries.shape
    n_rows = batch.rows.shape[1]
    is_narrow = float_dtype(batch.queries, batch.rows) == engine.home.xp.float32
    dtype = xp.float32 if is_narrow else xp.float64
    result = _allocate(place, (len(batch), n_queries, n_rows), dtype)

    memory = engine.memory_limit // engine.n_threads
    point_bytes = bytes_per_row(n_features)
    side_that_fits = min(math.isqrt(memory // (2 * _BYTES_PER_PAIR)), memory // point_bytes // 4)
    side = max(1, min(side_that_fits, _HOST_SIDE if place.is_host else _DEVICE_SIDE))
    member_bytes = n_queries * n_rows * _BYTES_PER_PAIR + (n_queries + n_rows) * point_bytes
    # The share of the squared norms below which a product has cancelled too many digits.
    least_share = 2.0**-6 if dtype == place.widest_float else 2.0**-20

    def fill_group(members: slice, n_threads: int) -> None:
        queries, rows = batch.take(members)
        scaling = engine.enter(choose_scaling(metric, queries, rows))
        entered = engine.enter(metric)

        def fill_tile(tile: tuple[slice, slice]) -> None:
            down, across = tile
            a, b = engine.enter((queries[:, down, :], rows[:, across, :]))
            keys = _keys(engine, entered, a, b, scaling, least_share)
            distances = xp.astype(metric.distances(keys, scaling.scale), dtype, copy=False)
            if Y is None and down == across:
                distances = xp.minimum(distances, distances.mT)
                own = place.arange(a.shape[1])
                if not isinstance(metric, products.InnerProduct):
                    distances = xp.where(own[:, None] == own, 0.0, distances)
            result[members, down, across] = distances
            if Y is None:
                result[members, across, down] = distances.mT

        tiles = [
            (down, across)
            for down in spans(n_queries, side)
            for across in spans(n_rows, side)
            if Y is not None or down.start <= across.start
        ]
        thread_map(fill_tile, tiles, n_threads)

    group_size = min(memory, side * side * _BYTES_PER_PAIR) // member_bytes
    for_each_group(fill_group, batch, max(1, group_size), engine)
    return engine.leave(batch.unflatten(result))


def _allocate(place: Place, shape: tuple[int, int, int], dtype: Any) -> Array:
    count = math.prod(shape)
    way_out = "Pass X in blocks of rows, or use knn (or proximity's k) for the nearest rows only"
    require_memory(place, count * place.xp.finfo(dtype).bits // 8, f"{count:,} distances", way_out)
    return place.xp.empty(shape, dtype=dtype, device=place.device)


def _keys(
    engine: Engine, metric: Metric, a: Array, b: Array, scaling: Scaling, least_share: float
) -> Array:
    if isinstance(metric, DirectMetric):
        return engine.neighbors.direct_tile(metric, a, b, scaling.scale)
    xp = namespace(a)
    a, b = scaled(a, scaling.scale), scaled(b, scaling.scale)
    if isinstance(metric, products.InnerProduct):
        return -exact_matmul(a, b.mT)
    if isinstance(metric, products.Cosine):
        norms = xp.sum(a * a, axis=-1)[:, :, None] * xp.sum(b * b, axis=-1)[:, None, :]
        return metric.from_products(exact_matmul(a, b.mT), norms)
    return _by_products(a, b, scaling.centre, least_share)


def _by_products(a: Array, b: Array, centre: Array, least_share: float) -> Array:
    """Squared distances between points (members, n, d) and (members, m, d)."""
    xp = namespace(a)
    centred_a, centred_b = a - centre, b - centre
    norms_a, norms_b = (xp.sum(points * points, axis=-1) for points in (centred_a, centred_b))
    norms = norms_a[:, :, None] + norms_b[:, None, :]
    keys = exact_matmul(-2 * centred_a, centred_b.mT)
    keys += norms
    norms *= least_share
    cancelled = keys < norms
    (pairs,) = xp.nonzero(xp.reshape(cancelled, (-1,)))
    if pairs.shape[0]:
        keys[cancelled] = _direct_keys(a, b, pairs)
    return keys


def _direct_keys(a: Array, b: Array, pairs: Array) -> Array:
    """The keys at the flat positions `pairs` of a (members, n, m) tile."""
    xp = namespace(a)
    n_members, n, n_features = a.shape
    m = b.shape[1]
    a, b = xp.reshape(a, (-1, n_features)), xp.reshape(b, (-1, n_features))
    keys = xp.empty_like(pairs, dtype=a.dtype)
    # As many pairs at a time as take about the memory of the tile and its points.
    for span in spans(pairs.shape[0], n_members * (n * m // n_features + n + m) // 2):
        in_a = pairs[span] // m
        in_b = in_a // n * m + pairs[span] % m
        keys[span] = products.squared_distances(xp.take(a, in_a, axis=0), xp.take(b, in_b, axis=0))
    return keys
