"""Trees as the attributes of ONNX's tree operator, which is to give the number of each leaf.

Every test is x <= threshold, because ONNX Runtime 1.21 and 1.22 misroute trees that only test for
equality. A nominal split becomes a binary search among the codes at which its side changes. That
keeps paths short, which matters because ONNX Runtime loads a path by recursion.
"""

from typing import Any

import numpy as np

from .._engines.contract.trees.state import LEAF
from ..tree.fitted.nodes import categories_of
from ..tree.fitted.skeleton import Skeleton
from .onnx_graph import tensor

# The tree operator gives float32, which must hold a leaf's number. A file holds at most 2 GB.
MOST_NODES = 2**24
_MOST_BYTES = 2**31
_BYTES_PER_NODE = 64
MOST_TESTS_ON_A_PATH = 10_000  # With twice as many, ONNX Runtime overflows a stack of 8 MB.

_NODE = np.dtype(
    [
        ("source", np.int64),  # the model's node that it stands for, or is a part of
        ("threshold", np.float64),
        ("if_true", np.int64),  # LEAF for a leaf
        ("if_false", np.int64),
        ("missing_is_true", bool),
    ]
)


def tree_attributes(skeleton: Skeleton) -> dict[str, Any]:
    trees = skeleton.trees
    _check_size(trees.node_count, trees.values.nbytes)
    nodes = _threshold_tests(skeleton)
    _check_size(len(nodes), trees.values.nbytes)
    _check_depth(skeleton, np.bincount(nodes["source"]))

    # The operator wants each tree's nodes together, and numbered from its root.
    tree = skeleton.tree[nodes["source"]].astype(np.int64)
    order = np.argsort(tree, stable=True)
    position = np.argsort(order)
    number = position - position[skeleton.roots][tree]
    leaves = np.flatnonzero(skeleton.left == LEAF)
    listed = nodes[order]
    is_leaf = listed["if_true"] == LEAF
    integers = {
        "nodes_treeids": tree[order],
        "nodes_nodeids": number[order],
        "nodes_featureids": np.maximum(trees.feature[listed["source"]], 0),
        "nodes_truenodeids": np.where(is_leaf, 0, number[listed["if_true"]]),
        "nodes_falsenodeids": np.where(is_leaf, 0, number[listed["if_false"]]),
        "nodes_missing_value_tracks_true": (listed["missing_is_true"] & ~is_leaf).astype(int),
        "target_treeids": tree[leaves],
        "target_nodeids": number[leaves],
        "target_ids": tree[leaves],
    }
    return {name: values.tolist() for name, values in integers.items()} | {
        "nodes_modes": np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        "nodes_values_as_tensor": tensor(np.where(is_leaf, 0.0, listed["threshold"])),
        "target_weights_as_tensor": tensor(np.arange(len(leaves), dtype=np.float64)),
        "n_targets": trees.n_trees,
    }


def _threshold_tests(skeleton: Skeleton) -> np.ndarray:
    """The model's nodes in their order, and then the further nodes of its nominal splits."""
    trees = skeleton.trees
    nodes = np.empty(trees.node_count, _NODE)
    nodes["source"] = np.arange(trees.node_count)
    nodes["threshold"] = trees.threshold
    nodes["if_true"], nodes["if_false"] = skeleton.left, skeleton.left + 1
    nodes["missing_is_true"] = trees.missing_go_to_left
    further: list[tuple] = []

    def add(split: int, threshold: float, if_true: int, if_false: int) -> int:
        further.append((split, threshold, if_true, if_false, True))
        return trees.node_count + len(further) - 1

    def search(split: int, cuts: list[float], sides: tuple[int, int]) -> int:
        """The node that sends codes to `sides[0]` up to the first cut, and then to each in turn."""
        if not cuts:
            return sides[0]
        middle = len(cuts) // 2
        below = search(split, cuts[:middle], sides)
        above = search(split, cuts[middle + 1 :], sides if middle % 2 else sides[::-1])
        if above in sides:
            # ONNX Runtime lets only true branches share a node. So a test that always holds leads
            # there, and its false branch ends in a leaf that no row reaches.
            above = add(split, np.inf, above, add(split, 0.0, LEAF, LEAF))
        return add(split, cuts[middle], below, above)

    for split in np.flatnonzero(np.isnan(trees.threshold) & (skeleton.left != LEAF)).tolist():
        codes = categories_of(trees.category_keys, split)
        first, *cuts = np.setxor1d(codes - 0.5, codes + 0.5).tolist() or [np.inf]
        # Listed levels go the other way than missing values.
        left, missing_left = int(skeleton.left[split]), bool(trees.missing_go_to_left[split])
        listed, others = (left + 1, left) if missing_left else (left, left + 1)
        nodes[split] = (split, first, others, search(split, cuts, (listed, others)), True)
    return np.concatenate([nodes, np.array(further, _NODE)])


def _check_size(n_nodes: int, n_value_bytes: int) -> None:
    if n_nodes > MOST_NODES or n_nodes * _BYTES_PER_NODE + n_value_bytes // 2 > _MOST_BYTES:
        raise ValueError(
            f"This model needs {n_nodes:,} nodes or more, too many for the 2 GB of an ONNX file. "
            "Fit fewer or smaller trees."
        )


def _check_depth(skeleton: Skeleton, n_parts: np.ndarray) -> None:
    """`n_parts` counts the nodes that stand for each of the model's."""
    n_tests = np.ceil(np.log2(n_parts)) + 1
    longest = sum(int(n_tests[splits].max(initial=0)) for splits in skeleton.splits_by_depth)
    if longest > MOST_TESTS_ON_A_PATH:
        raise ValueError(
            f"A path in this model has up to {longest:,} tests, and ONNX Runtime may crash on more "
            f"than {MOST_TESTS_ON_A_PATH:,}. Fit with a smaller max_depth, or use to_sql."
        )
