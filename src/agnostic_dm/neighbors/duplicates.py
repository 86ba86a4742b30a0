"""Masses of identical rows. No bound can rule out a tie, so each copy would cost a key."""

import numpy as np

from .._arrays import Array, namespace, place_of
from .._engines.contract.neighbors.metric import Scaling, scaled
from .._engines.contract.neighbors.product_metrics import squared_distances
from .._engines.portable.neighbors import bytes_per_row
from .._runtime.threads import spans
from .scaling import sample_of

# A row that makes up a few percent of the set shows this often in a sample of this size.
_SAMPLE_SIZE = 128
_SUSPICIOUS_COPIES = 4


def surplus_rows(rows: Array, scaling: Scaling, k: int, memory: int) -> Array | None:
    """Flags (m,) on rows of one member that have `k` earlier copies, or None if there are few."""
    place = place_of(rows)
    xp = place.xp
    n_rows, n_features = rows.shape[1:]
    step = min(memory, 2**22) // bytes_per_row(n_features)
    sampled = xp.sort(_fingerprints(sample_of(rows, _SAMPLE_SIZE), scaling, step))
    if not xp.any(sampled[_SUSPICIOUS_COPIES - 1 :] == sampled[: 1 - _SUSPICIOUS_COPIES]):
        return None

    # Copies end up side by side in the order of their indices. Different rows that share a
    # fingerprint may break up a run, which only leaves some copies unflagged.
    order = xp.argsort(_fingerprints(rows, scaling, step), stable=True)
    differs = [place.full(1, True, xp.bool)]
    for span in spans(n_rows - 1, step):
        run = xp.take(rows[0, ...], order[span.start : span.stop + 1], axis=0)
        differs.append(xp.any(run[1:, :] != run[:-1, :], axis=1))
    runs = xp.cumulative_sum(xp.astype(xp.concat(differs), xp.int64))
    earlier_copies = place.arange(n_rows) - xp.searchsorted(runs, runs)
    return xp.take(earlier_copies >= k, xp.argsort(order))


def _fingerprints(rows: Array, scaling: Scaling, step: int) -> Array:
    """Each row's squared distance from a point that lies on no grid."""
    offsets = np.sin(np.arange(1, rows.shape[2] + 1))
    landmark = scaling.centre + place_of(rows).asarray(offsets, scaling.zoom.dtype) / scaling.zoom
    xp = namespace(rows)
    blocks = (scaled(rows[:, span, :], scaling.scale) for span in spans(rows.shape[1], step))
    # A copy, since a view of the keys would keep all their terms alive.
    return xp.concat([xp.asarray(squared_distances(b, landmark)[0, :], copy=True) for b in blocks])
