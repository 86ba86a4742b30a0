"""The methods of an estimator's `tree_`. They take plain numbers, as `tree_` has no schema."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import Array, detach, map_arrays, place_of, to_numpy, viewed
from ..._arrays.selection import gather
from ..._data.arrays import as_matrix
from ..._runtime.parameters import check_flag
from .nodes import Trees
from .predicting import leaves_in_forest, paths_to
from .skeleton import Skeleton


def leaves(tree: Trees, X: Any) -> Array:
    """Return the (rows,) leaves that the rows of `X` reach."""
    tree = map_arrays(viewed, tree)
    rows = detach(as_matrix("X", X, allow_no_rows=True))
    place = place_of(tree.feature)
    if rows.shape[1] != tree.n_features or place_of(rows) != place:
        raise ValueError(
            f"X must have {tree.n_features} features and be on {place}; got {rows.shape[1]} on "
            f"{place_of(rows)}. The estimator's own methods also take frames."
        )
    return leaves_in_forest(tree, rows)[:, 0]


def values(tree: Trees, X: Any) -> Array:
    """Return the value of each row's leaf, in scikit-learn's shape."""
    found = gather(viewed(tree.value), leaves(tree, X))
    return found if tree.n_outputs > 1 else found[:, 0, :]


def paths(tree: Trees, X: Any) -> csr_matrix:
    """Return (rows, nodes) flags of the nodes that each row passes."""
    return paths_to(tree, to_numpy(leaves(tree, X))[:, None])


def depths(tree: Trees) -> Array:
    """Return the (nodes,) depths, with the root at 1."""
    return place_of(viewed(tree.feature)).asarray(Skeleton.of(tree).depth + 1)


def importances(tree: Trees, normalize: Any) -> Array:
    """Return the (features,) sums of the gains of each feature's splits."""
    skeleton = Skeleton.of(tree)
    splits = skeleton.splits
    falls = np.bincount(skeleton.trees.feature[splits], skeleton.gain[splits], tree.n_features)
    total = falls.sum() if check_flag("normalize", normalize) else 1.0
    return place_of(viewed(tree.feature)).asarray(falls / (total or 1.0))
