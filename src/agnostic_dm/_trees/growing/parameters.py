"""Checking the parameters that trees, forests and boosting share."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import is_array, to_numpy
from ..._data.learning import Reading, column_position
from ..._data.schema import NOMINAL, Schema
from ..._engines.contract.tree_rules import child_bounds
from ..._engines.contract.tree_state import Targets
from ..._runtime.parameters import (
    bad_parameter,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    is_integer,
    is_real,
)
from ..binning.bins import BYTE_BINS
from ..fitted.skeleton import Skeleton
from .criteria import CLASS_CRITERIA, NUMBER_CRITERIA, Poisson
from .growth import Growth

_MOST_ROWS_BINNED_EXACTLY = 10_000  # under max_bins="auto"
_ROWS_OF_A_COMMON_CATEGORY = 5
# What to use in place of the criteria of scikit-learn that are left out.
_ALTERNATIVES = {
    "friedman_mse": 'Use "squared_error", which chooses the same splits.',
    "absolute_error": "For medians, use a forest's predict_quantiles, or "
    'HistGradientBoostingRegressor(loss="absolute_error").',
}


class TreeParameters(NamedTuple):
    """The parameters of a tree as the caller gave them, not yet checked."""

    criterion: Any
    splitter: Any = "best"
    max_depth: Any = None
    min_samples_split: Any = 2
    min_samples_leaf: Any = 1
    min_weight_fraction_leaf: Any = 0.0
    min_impurity: Any = 0.0
    min_impurity_decrease: Any = 0.0
    max_p_value: Any = None
    bonferroni: Any = False
    max_leaf_nodes: Any = None
    ccp_alpha: Any = 0.0
    max_features: Any = None
    skip_constant_features: Any = False
    max_bins: Any = "auto"
    categorical_features: Any = "from_dtype"
    class_weight: Any = None
    monotonic_cst: Any = None
    random_state: Any = None


def read_growth(
    parameters: TreeParameters, targets: Targets, n_rows: int, schema: Schema
) -> Growth:
    """Check the parameters, and turn shares of the rows or features into counts."""
    n_features = len(schema.columns)
    criteria = CLASS_CRITERIA if targets.n_classes else NUMBER_CRITERIA | {"poisson": Poisson()}
    name = parameters.criterion
    if not targets.n_classes and isinstance(name, str) and name in _ALTERNATIVES:
        raise ValueError(f"criterion={name!r} is not offered. {_ALTERNATIVES[name]}")
    criterion = criteria[check_choice("criterion", name, criteria)]
    min_leaf = _read_row_count("min_samples_leaf", parameters.min_samples_leaf, 1, n_rows)
    min_split = _read_row_count("min_samples_split", parameters.min_samples_split, 2, n_rows)
    max_features = _read_max_features(parameters.max_features, n_features)
    skips_constants = check_flag("skip_constant_features", parameters.skip_constant_features)
    depth = parameters.max_depth
    depth = math.inf if depth is None else check_integer("max_depth", depth, 1)
    if (max_leaves := parameters.max_leaf_nodes) is not None:
        max_leaves = min(check_integer("max_leaf_nodes", max_leaves, 2), n_rows + 1)
        depth = min(depth, max_leaves - 1)
    if not ((max_p := parameters.max_p_value) is None or (is_real(max_p) and 0 < max_p <= 1)):
        raise bad_parameter("max_p_value", max_p, "None or a number in (0, 1]")
    bonferroni = check_flag("bonferroni", parameters.bonferroni)
    if targets.numbers.shape[0] > 1 and (criterion.by_logworth or max_p or bonferroni):
        raise ValueError(
            'criterion="logworth", max_p_value and bonferroni test one target, and y has '
            f"{targets.numbers.shape[0]}. Fit one model for each, or leave them at their defaults."
        )

    if isinstance(criterion, Poisson) and (max_p or bonferroni):
        raise ValueError(
            'max_p_value and bonferroni go by the F test, which criterion="poisson" has no use '
            'for. Leave them at their defaults, or use "squared_error".'
        )

    def at_least_0(name: str, most: float = math.inf) -> float:
        return check_real(name, getattr(parameters, name), 0, most)

    return Growth(
        criterion=criterion,
        max_features=max_features,
        min_varying_features=max_features if skips_constants else 1,
        max_depth=depth,
        min_samples_split=max(min_split, 2 * min_leaf),
        min_samples_leaf=min_leaf,
        min_weight_fraction_leaf=at_least_0("min_weight_fraction_leaf", 0.5),
        min_impurity=at_least_0("min_impurity"),
        min_impurity_decrease=at_least_0("min_impurity_decrease"),
        min_logworth=-math.log10(max_p or 1),
        bonferroni=bonferroni,
        max_leaf_nodes=max_leaves,
        ccp_alpha=at_least_0("ccp_alpha"),
        is_random=check_choice("splitter", parameters.splitter, ("best", "random")) == "random",
        monotonic=read_directions(
            parameters.monotonic_cst, schema, targets.n_classes, targets.numbers.shape[0]
        ),
    )


def tree_reading(parameters: TreeParameters) -> Reading:
    """Return how a table is read for trees: which columns are nominal, and which levels stay."""
    max_bins, categorical = parameters.max_bins, parameters.categorical_features

    def keep_categories(counts: np.ndarray, n_rows: int) -> np.ndarray:
        """Flag the most frequent categories, a bin each, and under "auto" all common ones."""
        kept = np.zeros(len(counts), bool)
        kept[np.argsort(-counts, kind="stable")[: read_max_bins(max_bins, n_rows)]] = True
        return kept | (counts >= _ROWS_OF_A_COMMON_CATEGORY) if max_bins == "auto" else kept

    return Reading(categorical, keep_categories, whole_units=True, notes_nulls=True)


def ensemble_reading(categorical_features: Any) -> Reading:
    """Return how a table is read for many trees. They keep all levels, and rank many."""
    return Reading(categorical_features, whole_units=True, notes_nulls=True)


def read_max_bins(max_bins: Any, n_rows: int) -> int | None:
    """Check `max_bins`, and resolve "auto". None means exact splits."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return None if n_rows <= _MOST_ROWS_BINNED_EXACTLY else BYTE_BINS
    if max_bins is None:
        return None
    if not is_integer(max_bins) or max_bins < 2:
        raise bad_parameter("max_bins", max_bins, '"auto", None or an integer of at least 2')
    return int(max_bins)


def read_seed(random_state: Any) -> int:
    """Turn `random_state` into a seed. None draws one from NumPy's global generator."""
    if is_integer(random_state) and 0 <= random_state < 2**32:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**32, dtype=np.int64))
    expected = "None, an integer from 0 to 2**32 - 1, or a NumPy RandomState or Generator"
    raise bad_parameter("random_state", random_state, expected)


def read_directions(
    monotonic_cst: Any, schema: Schema, n_classes: int, n_targets: int
) -> tuple[int, ...]:
    """Check `monotonic_cst`. Return 1, 0 or -1 for each feature, or nothing if all are 0."""
    if monotonic_cst is None:
        return ()
    directions = _directions_by_position(monotonic_cst, schema)
    if not all(is_real(direction) and direction in (-1, 0, 1) for direction in directions):
        raise bad_parameter("monotonic_cst", monotonic_cst, "made of -1, 0 and 1")
    if not any(directions):
        return ()
    if n_classes > 2 or n_targets > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with "
            f"{'multiclass classification' if n_classes > 2 else 'multiple outputs'}. Leave "
            "monotonic_cst at None, or fit one model for each class or target."
        )
    for column, direction in zip(schema.columns, directions, strict=True):
        if direction and column.kind == NOMINAL:
            raise ValueError(
                f"Categorical features cannot have monotonic constraints, and the levels of "
                f"{column.name!r} have no order. Make it a number or an ordered category."
            )
    return tuple(map(int, directions))


def _directions_by_position(value: Any, schema: Schema) -> list[Any]:
    """Turn a list, an array or a dict by column into one direction for each feature."""
    names = schema.names
    # A pandas series has names.
    if hasattr(value, "to_dict") and not hasattr(value, "columns"):
        value = value.to_dict()
    if isinstance(value, Mapping):
        directions = [0] * len(names)
        for key, direction in value.items():
            directions[column_position("monotonic_cst", key, names, named=schema.named)] = direction
        return directions
    if isinstance(value, str) or not (is_array(value) or np.iterable(value)):
        raise bad_parameter("monotonic_cst", value, "None, a list, or a dict by column")
    directions = to_numpy(value).tolist() if is_array(value) else list(value)
    if np.shape(directions) != (len(names),):
        raise ValueError(
            f"monotonic_cst has shape {np.shape(directions)} but the input data X has "
            f"{len(names)} features. Give one entry for each, or a dict by column."
        )
    return directions


def bounds_by_node(
    skeleton: Skeleton, values: np.ndarray, directions: tuple[int, ...] | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (nodes,) lower and upper bounds that `directions` put on fitted trees.

    Each split on a monotone feature bounds its two subtrees at the midpoint of its children's
    `values`. Values that are clipped to these bounds are monotone.
    """
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for nodes in skeleton.splits_by_depth:
        children = skeleton.left[nodes, None] + [0, 1]
        ends = lower[nodes, None], upper[nodes, None]
        middle = np.clip(values[children], *ends).sum(axis=1, keepdims=True) / 2
        side = np.array(directions)[skeleton.trees.feature[nodes], None] * [-1, 1]
        lower[children], upper[children] = child_bounds(*ends, middle, side)
    return lower, upper


def _read_row_count(name: str, value: Any, least: int, n_rows: int) -> int:
    """Check a parameter that is a number of rows or a share of them, and return the number."""
    if is_integer(value) and value >= least:
        return min(int(value), n_rows + 1)
    if _is_share(value):
        return max(least, math.ceil(value * n_rows))
    expected = f"an integer of at least {least}, or a share of the rows in (0, 1]"
    raise bad_parameter(name, value, expected)


def _read_max_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str) and max_features in ("sqrt", "log2"):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if is_integer(max_features) and max_features >= 1:
        return min(int(max_features), n_features)
    if _is_share(max_features):
        return max(1, int(max_features * n_features))
    expected = 'None, "sqrt", "log2", an integer of at least 1, or a share in (0, 1]'
    raise bad_parameter("max_features", max_features, expected)


def _is_share(value: Any) -> bool:
    return is_real(value) and not is_integer(value) and 0 < value <= 1
