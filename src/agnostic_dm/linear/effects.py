"""A fitted plane column by column, for exports that have no table of terms."""

from typing import NamedTuple

import numpy as np

from .._arrays import to_numpy
from .._data.schema import QUANTITATIVE
from .plane import FittedPlane
from .terms import Source


class Effect(NamedTuple):
    """What one column adds to the plane's height."""

    centre: float | None  # None for a column of levels
    values: np.ndarray  # (outputs,) slopes, or (levels, outputs) with NaN for one that has no fit


def product_effects(model: FittedPlane) -> list[tuple[tuple[Source, Source], Effect]]:
    point, _, slopes = (to_numpy(part).astype(np.float64) for part in model.plane)
    terms = enumerate(model.coding.products, len(model.coding.sources))
    return [(pair, Effect(float(point[term]), slopes[term])) for term, pair in terms]


def column_effects(model: FittedPlane) -> tuple[np.ndarray, list[Effect]]:
    point, height, slopes = (to_numpy(part).astype(np.float64) for part in model.plane)
    owners, codes = np.array(model.coding.sources).T
    effects = []
    for index, column in enumerate(model.schema.columns):
        terms = slice(*np.searchsorted(owners, [index, index + 1]))
        if column.kind == QUANTITATIVE:
            effects.append(Effect(float(point[terms][0]), slopes[terms][0]))
            continue
        # The last row takes a term that stands for no level.
        by_level = np.full((len(column.categories) + 1, len(height)), np.nan)
        by_level[list(model.coded_categories[index])] = -point[terms] @ slopes[terms]
        by_level[codes[terms]] += slopes[terms]
        effects.append(Effect(None, by_level[:-1]))
    return height, effects
