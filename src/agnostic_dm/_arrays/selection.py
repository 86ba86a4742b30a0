"""Picking entries: the least of each row, and rows of a batch by position."""

import numpy as np

from .place import Array, place_of


def least_positions(values: Array, count: int) -> Array:
    """Where the `count` least values lie along the last axis, in any order; ties fall anyhow."""
    place = place_of(values)
    if place.library == "torch":
        return values.topk(count, dim=-1, largest=False, sorted=False).indices
    if place.xp is np or place.library == "cupy":
        return place.xp.argpartition(values, count - 1, axis=-1)[..., :count]
    return place.xp.argsort(values, axis=-1)[..., :count]


def gather(values: Array, indices: Array) -> Array:
    """`values[indices]`, for indices of any shape."""
    xp = place_of(values).xp
    if xp is np:  # Its `take` would first copy the whole of a strided table.
        return values[indices]
    taken = xp.take(values, xp.reshape(indices, (-1,)), axis=0)
    return xp.reshape(taken, (*indices.shape, *values.shape[1:]))


def take_rows(rows: Array, positions: Array) -> Array:
    """`result[b, ...]` is `rows[b, positions[b, ...], :]`, for `rows` of shape (batch, m, d)."""
    place = place_of(rows)
    xp = place.xp
    n_members, n_rows, n_features = rows.shape
    flat = xp.reshape(positions, (n_members, -1)) + place.arange(n_members)[:, None] * n_rows
    taken = gather(xp.reshape(rows, (-1, n_features)), flat)
    return xp.reshape(taken, (*positions.shape, n_features))
