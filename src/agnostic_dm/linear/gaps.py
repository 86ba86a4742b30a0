"""Leaving out the rows that hold NaN, for each problem and each target."""

from collections.abc import Iterator

from .._arrays import Array, namespace, to_numpy
from .._engines.contract.linear.problems import Problems
from .._engines.contract.linear.rows import widened
from .._runtime.threads import spans

# Values tested at a time, so that the flags never amount to a copy of a tall design.
_VALUES_PER_TEST = 2**22


def target_groups(problems: Problems, omit: bool) -> Iterator[tuple[tuple[int, ...], Problems]]:
    """The positions of targets that use the same rows, and their problems with only those rows.

    Unless gaps are omitted, all the targets are one group.
    """
    if not omit:
        yield tuple(range(problems.targets.shape[2])), problems
        return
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
    flags = to_numpy(is_whole)
    whole = tuple(i for i, flag in enumerate(flags) if flag)
    others: list[tuple[int, ...]] = [(i,) for i, flag in enumerate(flags) if not flag]
    return [whole, *others] if whole else others
