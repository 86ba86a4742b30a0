"""Every class that a public call returns.

A result is a frozen dataclass, and may gain fields in a later release; only `NearestRows` is a
named pair. One that is a table prints as one, and has `to_frame()`.
"""

import copyreg
from typing import Any

from ._data.schema import Column
from ._linear.glm.batch import GlmResult
from ._linear.glm.inference import DevianceTable, GlmSummary
from ._linear.inference.anova import Anova
from ._linear.inference.hypotheses import WaldTest
from ._linear.inference.influence import Diagnostics
from ._linear.inference.intervals import Intervals
from ._linear.inference.summary import Summary
from ._linear.lstsq import LstsqResult
from ._neighbors.model.reference_set import LeaveOneOutCurve
from ._neighbors.search.functions import NearestRows
from ._trees.boosting.tuned import BoostingCurve
from ._trees.explaining.dependence import Axes, PartialDependence
from ._trees.explaining.description import Description
from ._trees.explaining.shapley import Inputs, ShapValues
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
    "BoostingCurve",
    "ClosestRows",
    "CrossValidatedPath",
    "Description",
    "DevianceTable",
    "Diagnostics",
    "FeatureSplits",
    "GlmResult",
    "GlmSummary",
    "Intervals",
    "LeafRules",
    "LeaveOneOutCurve",
    "LstsqResult",
    "NearestRows",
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

# Pickles refer to these classes by their keys here, and so open wherever the classes move. The last
# three are private parts of `PartialDependence` and `ShapValues`.
_CLASSES: dict[str, Any] = {name: globals()[name] for name in __all__}
_CLASSES |= {"Axes": Axes, "Column": Column, "Inputs": Inputs}
_KEYS = {result_class: key for key, result_class in _CLASSES.items()}


def _new_result(key: str, *items: Any) -> Any:
    """Return a named tuple or an empty dataclass. Pickles call this, so it must keep its name."""
    return _CLASSES[key](*items) if items else object.__new__(_CLASSES[key])


def _reduce(result: Any) -> tuple[Any, ...]:
    if isinstance(result, tuple):
        return _new_result, (_KEYS[type(result)], *result)
    return _new_result, (_KEYS[type(result)],), result.__getstate__()


# `copyreg` gives `__reduce__` to exactly these classes. A user's subclass is pickled as usual.
for _class in _KEYS:
    copyreg.pickle(_class, _reduce)
