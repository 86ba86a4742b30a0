"""Adjacent features with few bins share a column, so that a row makes one addition for them all.

A bundle's code has a digit for each feature. Its joint histogram is then dealt out to theirs.
"""

from typing import NamedTuple

import numpy as np

from ...contract.trees.state import Binned

_MOST_JOINT_BINS = 256
# A further copy of the table must save this share of the additions.
_LEAST_SAVING = 0.2


class Bundles(NamedTuple):
    codes: np.ndarray  # (rows, columns)
    first_features: np.ndarray  # (columns + 1,)
    cells_of: np.ndarray  # (features, 256) the feature's own cell for each code of its bundle


def bundle(table: Binned, by_feature: np.ndarray, first_cells: np.ndarray) -> Bundles:
    """`first_cells` are the features', and `by_feature` is the table's transpose."""
    n_features = len(by_feature)
    lowest = by_feature.min(axis=1)  # Without missing values, a digit needs no 0.
    radices = table.n_bins - lowest
    starts = _bundle_starts(radices.tolist())
    if table.width > _MOST_JOINT_BINS or len(starts) - 1 > (1 - _LEAST_SAVING) * n_features:
        return Bundles(table.codes, np.arange(n_features + 1), np.zeros((0, 0), np.int64))

    codes = np.empty((len(table.codes), len(starts) - 1), table.codes.dtype)
    cells_of = np.zeros((n_features, _MOST_JOINT_BINS), np.int64)
    for column, features in enumerate(map(range, starts, starts[1:])):
        if len(features) == 1:
            codes[:, column] = by_feature[features[0]]
            continue
        joint, worth = np.zeros(len(codes), codes.dtype), 1
        for feature in features:
            if radices[feature] > 1:
                joint += (by_feature[feature] - lowest[feature]) * codes.dtype.type(worth)
            digits = np.arange(_MOST_JOINT_BINS) // worth % radices[feature]
            cells_of[feature] = first_cells[feature] + lowest[feature] + digits
            worth *= int(radices[feature])
        codes[:, column] = joint
    return Bundles(codes, np.array(starts), cells_of)


def _bundle_starts(radices: list[int]) -> list[int]:
    starts, n_joint_bins = [0], radices[0]
    for feature, radix in enumerate(radices[1:], 1):
        n_joint_bins *= radix
        if n_joint_bins > _MOST_JOINT_BINS:
            starts.append(feature)
            n_joint_bins = radix
    return [*starts, len(radices)]
