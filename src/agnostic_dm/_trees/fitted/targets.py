"""A dataset's targets and weights, in the form that the engines take."""

from typing import NamedTuple

from ..._arrays import Array, Place, place_of
from ..._data.dataset import Dataset
from ..._engines.contract.tree_state import Targets


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array  # (size,) without repeats
    weights: Array  # (size,) above 0
    seed: int


def tree_targets(data: Dataset, *, with_unseen: bool = False) -> Targets:
    """Return the targets of `data`. `with_unseen` adds a class for labels that `fit` never met."""
    place = place_of(data.X)
    if data.classes is not None:
        n_classes = data.classes.shape[0] + with_unseen
        return Targets(data.y, place.zeros((0, 0), place.widest_float), n_classes)
    xp = place.xp
    by_target = xp.stack(xp.unstack(xp.reshape(data.y, (data.y.shape[0], -1)), axis=1))
    return Targets(place.zeros(0, xp.int64), place.asarray(by_target, place.widest_float), 0)


def require_no_overflow(name: str, values: Array, counted: Array | None = None) -> None:
    """Refuse values so large that their squares or sums could overflow.

    If `counted` flags some entries of the last axis, only those are checked.
    """
    place = place_of(values)
    if counted is not None:
        values = place.xp.where(counted, values, 0.0)
    limit = 1e150 if place.widest_float == place.xp.float64 else 1e18
    if float(place.xp.max(place.xp.abs(values))) > limit:
        raise ValueError(f"{name} has values beyond ±{limit:g}, the limit for trees. Rescale it.")


def is_weighted(weights: Array | None) -> bool:
    """Return whether any weight is other than 0 and 1."""
    return weights is not None and bool(place_of(weights).xp.any((weights > 0) & (weights != 1)))


def sample_of_all_rows(place: Place, n_rows: int, weights: Array | None, seed: int) -> Sample:
    """Return the sample of all the rows whose weight is above 0."""
    if weights is None:
        return Sample(place.arange(n_rows), place.full(n_rows, 1.0, place.widest_float), seed)
    (rows,) = place.xp.nonzero(weights > 0)
    return Sample(rows, weights[rows], seed)
