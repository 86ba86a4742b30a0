"""Every class that a public call returns.

A result is a frozen dataclass, and may gain fields in a later release. One that is a table prints
as one, and has `to_frame()`.
"""

from .forest.out_of_bag import OobCurve
from .forest.permutation import PermutationImportance
from .forest.proximity import ClosestRows
from .linear.anova import Anova
from .linear.hypotheses import WaldTest
from .linear.influence import Diagnostics
from .linear.intervals import Intervals
from .linear.lstsq import LstsqResult
from .linear.summary import Summary
from .neighbors.model import LeaveOneOutCurve
from .tree.explaining.dependence import PartialDependence
from .tree.explaining.description import Description
from .tree.explaining.reasons import ShapValues
from .tree.fitted.nodes import Trees
from .tree.growing.split_search import FeatureSplits
from .tree.pruning.results import CrossValidatedPath, PruningPath, SubtreeSequence
from .tree.reading.rules import LeafRules
from .tree.reading.split_report import SplitReport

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
