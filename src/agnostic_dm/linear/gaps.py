"""Leaving out the rows that hold NaN, for each problem and each target."""

from collections.abc import Iterator

from .._arrays import Array, namespace, to_numpy
from .._engines.contract.linear.problems import Problems
from .._engines.contract.linear.rows import widened
from .._runtime.threads import spans

# Values tested at a time, so that the flags never amount to a copy of a tall design.
_VALUES_PER_TEST = 2**22


def without_gaps(problems: Problems) -> Iterator[tuple[tuple[int, ...], Problems]]:
    """The positions of targets that lack the same rows, and their problems without those rows."""
    place = problems.place
    xp = place.xp
    design, targets, weights, _ = problems
    count, n_rows, n_columns = design.shape
    blocks = spans(n_rows, _VALUES_PER_TEST // (count * n_columns))
    complete = xp.concat(
        [xp.all(_is_present(design[:, rows, :]), axis=2, keepdims=True) for rows in blocks], axis=1
    )
    if weights is not None:
        complete = complete & _is_present(weights)
    usable = complete & _is_present(targets)
    for positions in _alike(usable):
        kept = usable[:, :, positions[0] : positions[0] + 1]
        group = Problems(design, take_targets(targets, positions), weights)
        if not xp.all(kept):
            given = xp.astype(kept, place.widest_float) if weights is None else widened(weights)
            group = group._replace(weights=xp.where(kept, given, 0.0), kept=kept)
        yield positions, group


def take_targets(values: Array, positions: tuple[int, ...]) -> Array:
    """Along the last axis; the positions ascend."""
    if len(positions) == positions[-1] - positions[0] + 1:
        return values[..., positions[0] : positions[-1] + 1]
    return namespace(values).stack([values[..., position] for position in positions], axis=-1)


def _is_present(values: Array) -> Array:
    return values == values  # Unlike `isnan`, this takes every dtype.


def _alike(usable: Array) -> list[tuple[int, ...]]:
    """The targets that can use the most rows share one factor; each of the others has its own."""
    xp = namespace(usable)
    is_whole = xp.all(usable == xp.any(usable, axis=2, keepdims=True), axis=(0, 1))
    flags = list(enumerate(to_numpy(is_whole)))
    whole = tuple(position for position, flag in flags if flag)
    return [whole] * bool(whole) + [(position,) for position, flag in flags if not flag]
