"""Shapley values beside the `shap` package, given the same trees, and beside XGBoost's own."""

from typing import Any

import numpy as np

import agnostic_dm as adm

from .boosting import contenders, synthetic
from .harness import OURS, Job


def for_shap(forest: Any) -> dict[str, Any]:
    """A regression forest of numbers, as `shap.TreeExplainer` takes one."""

    def describe(tree: Any) -> dict[str, Any]:
        return {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(
                tree.missing_go_to_left, tree.children_left, tree.children_right
            ),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value[:, :, 0] / len(forest),
            "node_sample_weight": tree.weighted_n_node_samples,
        }

    return {"trees": [describe(member.tree_) for member in forest]}


def _size(values: np.ndarray) -> str:
    return f"mean size {np.abs(values).mean():.6g}"


def forest(_n_threads: int) -> Job:
    import shap

    X, y = synthetic(20_000)
    model = adm.RandomForestRegressor(20, max_depth=12, random_state=0).fit(X, y.astype(float))
    explainer = shap.TreeExplainer(for_shap(model))
    return Job(
        "Shapley values of 300 rows, 20 trees of depth 12",
        lambda: model.shap_values(X[:300]).values,
        {"shap": lambda: explainer.shap_values(X[:300], check_additivity=False)},
        _size,
        {"shap": 5},
    )


def boosted(n_threads: int) -> Job:
    import xgboost

    X, y = synthetic(20_000)
    ours, theirs = (contenders(y, n_threads)[name]().fit(X, y) for name in (OURS, "XGBoost"))
    rows = xgboost.DMatrix(X[:5000])
    return Job(
        "Shapley values of 5,000 rows, 100 rounds of 31 leaves",
        lambda: ours.shap_values(X[:5000]).values,
        {"XGBoost": lambda: theirs.get_booster().predict(rows, pred_contribs=True)[:, :-1]},
        _size,
        {"XGBoost": 1},
    )


JOBS = {"shap-forest": forest, "shap-boost": boosted}
