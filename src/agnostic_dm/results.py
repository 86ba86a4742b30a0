"""Every class that a public call returns.

A result is a frozen dataclass, and may gain fields in a later release. One that is a table prints
as one, and has `to_frame()`.
"""

from ._linear.inference.anova import Anova
from ._linear.inference.hypotheses import WaldTest
from ._linear.inference.influence import Diagnostics
from ._linear.inference.intervals import Intervals
from ._linear.inference.summary import Summary
from ._linear.lstsq import LstsqResult
from ._neighbors.model.reference_set import LeaveOneOutCurve
from ._trees.explaining.dependence import PartialDependence
from ._trees.explaining.description import Description
from ._trees.explaining.shapley import ShapValues
from ._trees.fitted.nodes import Trees
from ._trees.forest.out_of_bag import OobCurve
from ._trees.forest.permutation import PermutationImportance
from ._trees.forest.proximity import ClosestRows
from ._trees.growing.split_search import FeatureSplits
from ._trees.pruning.results import CrossValidatedPath, PruningPath, SubtreeSequence
from ._trees.reading.rules import LeafRules
from ._trees.reading.split_report import SplitReport

__all__ = [
    "Anova",
    "ClosestRows",
    "CrossValidatedPath",
    "Description",
    "Diagnostics",
    "FeatureSplits",
    "Intervals",
    "LeafRules",
    "LeaveOneOutCurve",
    "LstsqResult",
    "OobCurve",
    "PartialDependence",
    "PermutationImportance",
    "PruningPath",
    "ShapValues",
    "SplitReport",
    "SubtreeSequence",
    "Summary",
    "Trees",
    "WaldTest",
]

# Pickles then name this module, and stay valid wherever the classes move.
for _name in __all__:
    globals()[_name].__module__ = __name__
