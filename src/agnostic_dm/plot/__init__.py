"""Pictures of models. They need matplotlib, which the `plot` extra installs.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from ._charts import importances, loss_curve, neighbors_curve, oob_curve, subtree_sequence
from ._dependence import partial_dependence
from ._diagnostics import diagnostics
from ._shapley import beeswarm, waterfall
from ._surface import decision_surface
from ._tree import tree

__all__ = [
    "beeswarm",
    "decision_surface",
    "diagnostics",
    "importances",
    "loss_curve",
    "neighbors_curve",
    "oob_curve",
    "partial_dependence",
    "subtree_sequence",
    "tree",
    "waterfall",
]
