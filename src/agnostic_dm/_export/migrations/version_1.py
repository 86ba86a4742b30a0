"""Opening what format version 1 stored. It stored an estimator's attributes, classes and all.

Stand-ins take the place of those classes, and `_upgrade` turns them into a record of version 2.
A *record* is a fitted model as nested dicts of plain values and arrays. Importing this module
registers the old module names, so that old pickles open.
"""

import ast
import sys
from collections import namedtuple
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from ..._arrays import namespace
from ..._engines.contract.linear_problems import Units
from .. import codec
from ..records import LAYOUTS, Record, read
from . import version_3
from .version_2 import upgrade_column, upgrade_schema, upgrade_trees

_PACKAGE = "agnostic_dm"
_METRICS = "_engines.portable.neighbors"
# What `fit` added to an estimator.
_FITTED_ATTRIBUTES = frozenset(
    """n_features_in_ engine_ _anchor _schema classes_ coef_ intercept_ _coding _parts _plane
    n_samples_fit_ effective_metric_ _metric _rows _searched _targets _row_weights _spread
    n_neighbors_ curve_ n_outputs_ max_features_ n_classes_ _trees _seed _n_rows _float32_will_do
    _provenance cv_path_ oob_score_ oob_prediction_ oob_decision_function_ _oob_error""".split()  # noqa: SIM905
)
# By module: the classes that are gone, with the fields of those that were named tuples.
_RETIRED: dict[str, dict[str, str | None]] = {
    "_dask.blocks": {"RowBlocks": None},
    "_engines.portable.linear.problems": {
        "Fit": "coefficients origin rank squares condition factor intercept",
        "KeptFactor": "triangle targets leftover root is_estimable",
        "Origin": "design targets",
    },
    f"{_METRICS}.direct_metrics": dict.fromkeys(
        ["Chebyshev", "Gower", "Hamming", "Manhattan", "Minkowski", "Precomputed"]
    ),
    f"{_METRICS}.product_metrics": dict.fromkeys(["Cosine", "Euclidean", "InnerProduct"]),
    "_tables": {},
    "_tables.schema": {"Column": None, "Schema": None},
    "forest.provenance": {"Provenance": "n_draws weights of_inputs of_targets recipe n_shards"},
    "linear.coding": {"Coding": None},
    "linear.model": {"Plane": "point height slopes"},
    "linear.parts": {"Part": "targets fit n_rows log_weights"},
    "neighbors.on_dask": {"Extent": "ends n_rows heaviest"},
    "tree.nodes": {"Trees": None},
}
# A pickle that is opened before this package is imported also imports its modules' parents.
_RETIRED_FOLDERS = (
    "_dask",
    "forest",
    "linear",
    "neighbors",
    "tree",
    "tree.explaining",
    "tree.pruning",
    "tree.reading",
)
# Modules that are gone, and where their classes are now, relative to the package ("" is its top).
_MOVED = {
    "_torch_export": ["._export.torch_modules"],
    "forest.estimators": [""],
    "linear.classifier": [""],
    "linear.regression": [""],
    "neighbors.choosing_k": ["", ".results"],
    "neighbors.predictors": [""],
    "neighbors.unsupervised": [""],
    "tree.estimators": [""],
    "forest.out_of_bag": [".results"],
    "forest.permutation": [".results"],
    "forest.proximity": [".results"],
    "linear.influence": [".results"],
    "linear.intervals": [".results"],
    "linear.lstsq": [".results"],
    "linear.summary": [".results"],
    "tree.explaining.dependence": ["._trees.explaining.dependence"],
    "tree.explaining.reasons": ["._trees.explaining.shapley"],
    "tree.explaining.description": [".results"],
    "tree.pruning.results": [".results"],
    "tree.reading.rules": [".results"],
    "tree.reading.split_report": [".results"],
    "tree.split_search": [".results"],
}

_CRITERIA = {"ChiSquare": "chi2", "FTest": "f_test", "SquaredError": "squared_error"}
_DEFAULT_SETTINGS = {"min_varying_features": 1, "min_samples_leaf": 1, "min_samples_split": 2}


def upgrade_pickled_state(state: dict[str, Any]) -> dict[str, Any]:
    """Give a fitted estimator's state of version 1 a record. Any other state is left as it is."""
    if "_anchor" not in state:  # In version 1, every fitted estimator stored this attribute.
        return state
    others = {name: value for name, value in state.items() if name not in _FITTED_ATTRIBUTES}
    return others | {"_record": _upgrade(state)}


def upgrade_file(description: Any, arrays: dict[str, np.ndarray]) -> tuple[str, Record, Record]:
    """Return the estimator's name, its parameters and its record."""
    parameters, state = (
        {key: _decode(value, arrays) for key, value in description[part].items()}
        for part in ("parameters", "state")
    )
    if unknown := state.keys() - _FITTED_ATTRIBUTES:
        raise ValueError(f"its {min(unknown)!r} does not belong in a {description['class']}")
    # These counts were stored twice.
    for what, count, items in (
        ("columns", state["n_features_in_"], state["_schema"].columns),
        ("classes", state.get("n_classes_"), state.get("classes_", ())),
        ("rows", state.get("n_samples_fit_"), state.get("_rows", ())),
    ):
        if count not in (None, len(items)):
            raise ValueError(f"its {what} do not fit the rest of the model. Save it again")
    return description["class"], parameters, _upgrade(state)


class _StandIn:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class _StillInUse(_StandIn):
    """A stand-in that acts as today's class, for old pickled torch modules and results."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        layouts = LAYOUTS["trees"].layouts
        upgrade, layout = {
            "Column": (
                lambda column: version_3.upgrade_column(upgrade_column(_column(column))),
                layouts["schema"].layouts["columns"][0],
            ),
            "Schema": (
                lambda schema: version_3.upgrade_schema(upgrade_schema(_schema(schema))),
                layouts["schema"],
            ),
            "Trees": (
                lambda trees: upgrade_trees(_trees(trees), 0) | {"shares": None},
                layouts["trees"],
            ),
        }[type(self).__name__]
        return getattr(read(layout, upgrade(self)), name)


def _stand_in(module: str, name: str, fields: str | None) -> Any:
    """Make a class under a retired one's name, which pickle can fill with that one's state."""
    if fields:
        return namedtuple(name, fields, module=f"{_PACKAGE}.{module}")
    base = _StillInUse if name in ("Column", "Schema", "Trees") else _StandIn
    return type(name, (base,), {"__module__": f"{_PACKAGE}.{module}"})


_STAND_INS = {
    name: _stand_in(module, name, fields)
    for module, classes in _RETIRED.items()
    for name, fields in classes.items()
}


def _find_moved_class(modules: list[str], name: str) -> Any:
    for module in modules if name[0].isupper() else ():
        if found := getattr(import_module(_PACKAGE + module), name, None):
            return found
    raise AttributeError(name)


def _register_old_modules() -> None:
    """Put the old modules in `sys.modules`, where pickle looks up a class by its old name."""
    for module in (*_RETIRED_FOLDERS, *_RETIRED, *_MOVED):
        names = vars(sys.modules.setdefault(f"{_PACKAGE}.{module}", ModuleType(module)))
        names.update({name: _STAND_INS[name] for name in _RETIRED.get(module, ())})
        if module in _MOVED:
            names["__getattr__"] = partial(_find_moved_class, _MOVED[module])


_register_old_modules()


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Decode as `codec.decode` does, except that a key may also name a class."""
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if isinstance(value, dict):
        ((kind, content),) = value.items()
        if kind == "tuple":
            return tuple(_decode(content, arrays))
        if kind in _STAND_INS or kind in ("CrossValidatedPath", "LeaveOneOutCurve"):
            fields = {field: _decode(item, arrays) for field, item in content.items()}
            return _STAND_INS.get(kind, _StandIn)(**fields)
    return codec.decode(value, arrays)


def _upgrade(state: dict[str, Any]) -> Record:
    family = (
        _linear_model if "_plane" in state else _reference_set if "_rows" in state else _tree_model
    )
    shared = {"schema": _schema(state["_schema"]), "classes": state.get("classes_")}
    return {"version": 2, "engine": state["engine_"]} | shared | family(state)


def _fields(value: Any) -> Any:
    """Turn named tuples, at any depth, into dicts."""
    if hasattr(value, "_asdict"):
        return {name: _fields(item) for name, item in value._asdict().items()}
    return list(map(_fields, value)) if isinstance(value, tuple) else value


def _column(column: Any) -> Record:
    return vars(column) | {"categories": column.levels}


def _schema(schema: Any) -> Record:
    return vars(schema) | {"columns": list(map(_column, schema.columns))}


def _trees(trees: Any) -> Record:
    renamed = {"_adjustment": "bonferroni_adjustments", "_levels": "category_keys"}
    return {renamed.get(name, name.lstrip("_")): value for name, value in vars(trees).items()}


def _tree_model(state: dict[str, Any]) -> Record:
    trees = _trees(state["_trees"])
    record = {
        "kind": "trees",
        "trees": trees,
        "combination": {"scale": len(trees["depths"]), "offset": [], "link": "identity"},
        "seed": state["_seed"],
        "n_rows": state["_n_rows"],
        "max_features": state["max_features_"],
        "float32_will_do": state["_float32_will_do"],
        "weighted": False,  # Version 1 did not store this.
    }
    if "cv_path_" in state:
        return record | {"kind": "cross-validated tree", "cv_path": vars(state["cv_path_"])}
    if "_provenance" not in state:
        return record
    provenance = state["_provenance"]
    out_of_bag = None
    if "oob_score_" in state:
        predictions = state.get("oob_prediction_", state.get("oob_decision_function_"))
        figures = {"score": state["oob_score_"], "error": state["_oob_error"]}
        out_of_bag = figures | {"predictions": predictions}
    return record | {
        "kind": "forest",
        "sampling": _fields(provenance),
        "checksums": {"X": provenance.of_inputs, "y": provenance.of_targets},
        "settings": _settings(provenance.recipe),
        "out_of_bag": out_of_bag,
    }


def _settings(recipe: str) -> Record:
    """Parse a forest's settings from the `repr` of (settings, max_bins, draws, balanced)."""

    def value_of(node: Any) -> Any:
        if isinstance(node, ast.Call):  # Rules(...)
            return {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node, ast.Dict):
            return dict(zip(map(value_of, node.keys), map(value_of, node.values), strict=True))
        return None if isinstance(node, ast.Name) else ast.literal_eval(node)  # inf: no limit

    try:
        tree: Any = ast.parse(recipe, mode="eval").body
    except (SyntaxError, MemoryError) as error:
        raise ValueError("its settings cannot be read") from error
    settings, max_bins, _, balanced = map(value_of, tree.elts)
    rules = settings.pop("rules")
    settings |= {
        "criterion": _CRITERIA.get(settings["criterion"], settings["criterion"].lower()),
        "max_features": rules["n_drawn"],
        "min_varying_features": rules["n_varying"],
        "min_samples_leaf": rules["min_rows"],
        "max_bins": max_bins,
        "balanced_subsample": balanced,
    }
    return {name: v for name, v in settings.items() if v and v != _DEFAULT_SETTINGS.get(name)}


def _part(part: Any) -> Record:
    """Upgrade the least-squares fit of one set of targets that have the same rows."""
    fit = _fields(part.fit) | {"units": _fields(Units.of_one(part.fit.squares))}
    return _fields(part) | {"fit": fit, "constants": None}


def _linear_model(state: dict[str, Any]) -> Record:
    coding = state["_coding"]
    return {
        "kind": "plane",
        "coefficients": state["coef_"],
        "intercept": state["intercept_"],
        "plane": _fields(state["_plane"]),
        "parts": list(map(_part, state["_parts"])),
        "coded_categories": coding.levels,
        "indicated_categories": [
            levels if index == coding.without_reference else levels[1:]
            for index, levels in enumerate(coding.levels)
        ],
    }


def _gower(metric: Any) -> Record:
    return vars(metric) | {"factors": namespace(metric.ranges).ones_like(metric.ranges)}


def _reference_set(state: dict[str, Any]) -> Record:
    """Upgrade a nearest-neighbour model. `_spread` is set if its rows were Dask arrays."""
    name = state["effective_metric_"]
    record = {
        "kind": "reference set",
        "metric_name": name,
        "p": state["_metric"].p if name == "minkowski" else 2.0,
        "gower": _gower(state["_metric"]) if name == "gower" else None,
        "indexing": {"algorithm": "auto", "leaf_size": 30, "owns_rows": False},
        "rows": state["_rows"],
        "targets": state.get("_targets"),
        "weights": state.get("_row_weights"),
        "searched": state["_searched"],
        "curve": vars(state["curve_"]) if "curve_" in state else None,
        "summary": None,
    }
    if state.get("_spread") is None:
        return record
    blocks, extent = state["_spread"]
    return record | {"targets": blocks.y, "weights": blocks.weights, "summary": _fields(extent)}
