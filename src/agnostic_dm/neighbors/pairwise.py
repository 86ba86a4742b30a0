"""All distances: matrix products in the widest float, and direct differences where they cancel."""

import math
from typing import Any

from .._arrays import Array, Place, exact_matmul, float_dtype, namespace, place_of
from .._engines import choose_engine
from .._engines.portable.neighbors import bytes_per_row, keys_between, scaled
from .._threads import spans, thread_map
from .batch import for_each_group, make_batch
from .frame import choose_frame, distances_from

_BYTES_PER_PAIR = 64
# A tile's side: on the host its passes stay in cache; a device needs large tiles to be kept busy.
_HOST_SIDE = 384
_DEVICE_SIDE = 4096


def all_distances(X: Array, Y: Array | None) -> Array:
    """`pairwise_distances` on checked arguments."""
    # No kernel is needed, so none is loaded.
    engine = choose_engine("neighbors", place_of(X), small=True)
    place = engine.place
    xp = place.xp
    X = engine.enter(X)
    batch = make_batch(X, X if Y is None else engine.enter(Y))
    (_, n_queries, n_features), n_rows = batch.queries.shape, batch.rows.shape[1]
    dtype = float_dtype(batch.queries, batch.rows)
    result = _allocate(place, (len(batch), n_queries, n_rows), dtype)

    memory = engine.memory_limit // engine.n_threads
    point_bytes = bytes_per_row(n_features)
    side = _HOST_SIDE if place.is_host else _DEVICE_SIDE
    side = max(
        1, min(side, math.isqrt(memory // (2 * _BYTES_PER_PAIR)), memory // point_bytes // 4)
    )
    member_bytes = n_queries * n_rows * _BYTES_PER_PAIR + (n_queries + n_rows) * point_bytes
    # The share of the squared norms below which a product has cancelled too many digits.
    least_share = 2.0**-6 if dtype == place.widest_float else 2.0**-20

    def fill_group(members: slice, n_threads: int) -> None:
        queries, rows = batch.take(members)
        scale, centre, _ = choose_frame(queries, rows)

        def fill_tile(tile: tuple[slice, slice]) -> None:
            down, across = tile
            a, b = scaled(queries[:, down, :], scale), scaled(rows[:, across, :], scale)
            keys = _squared_distances(a, b, centre, least_share)
            if Y is None and down == across:
                keys = xp.minimum(keys, keys.mT)
            distances = distances_from(keys, scale, dtype)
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
    try:
        return place.xp.empty(shape, dtype=dtype, device=place.device)
    except (MemoryError, RuntimeError) as error:
        raise MemoryError(
            f"There is not enough memory for {math.prod(shape):,} distances. "
            "Pass X in blocks of rows, or use knn if only the nearest rows matter."
        ) from error


def _squared_distances(a: Array, b: Array, centre: Array, least_share: float) -> Array:
    """Between points (members, n, d) and (members, m, d)."""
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
    (n_members, n, n_features), m = a.shape, b.shape[1]
    a, b = xp.reshape(a, (-1, n_features)), xp.reshape(b, (-1, n_features))
    keys = xp.empty_like(pairs, dtype=a.dtype)
    # As many pairs at a time as take about the room of the tile and its points.
    for span in spans(pairs.shape[0], n_members * (n * m // n_features + n + m) // 2):
        in_a = pairs[span] // m
        in_b = in_a // n * m + pairs[span] % m
        keys[span] = keys_between(xp.take(a, in_a, axis=0), xp.take(b, in_b, axis=0))
    return keys
