"""The inputs' best splits of one node, side by side."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..._arrays import is_array, map_arrays, place_of, to_numpy
from ..._tables.schema import NOMINAL, Schema
from ..split_search import FeatureSplits
from .conditions import branch
from .words import in_words


@dataclass(frozen=True, eq=False, repr=False)
class SplitReport(FeatureSplits):
    """The result of `split_search`, best input first.

    Attributes
    ----------
    split : tuple of str
        What goes left, in words. Empty where no split is possible.
    """

    split: tuple[str, ...]

    def _columns(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("feature", "gain", "logworth", "quality", "split")}


def ranked_report(
    splits: FeatureSplits, listed: list[np.ndarray], schema: Schema, *, by_logworth: bool
) -> SplitReport:
    place, host = place_of(splits.gain), map_arrays(to_numpy, splits)
    texts = tuple(
        in_words(column, branch(column, float(threshold), codes, bool(missing_left), left=True))
        if (len(codes) if column.kind == NOMINAL else not np.isnan(threshold))
        else ""
        for column, threshold, codes, missing_left in zip(
            schema.columns, host.threshold, listed, host.missing_go_to_left, strict=True
        )
    )
    merit = host.logworth if by_logworth else host.gain
    order = np.lexsort(([not text for text in texts], -host.gain, -merit))

    def in_order(values: Any) -> Any:
        return place.asarray(values[order]) if is_array(values) else tuple(values[i] for i in order)

    parts = [getattr(host, field.name) for field in fields(host)]
    return SplitReport(*map(in_order, [*parts, texts]))
