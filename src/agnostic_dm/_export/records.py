"""A fitted model's record: plain values and named arrays, with a version.

The layouts below are the format, and docs/saving.md describes it. They say what is stored, whatever
the classes are called and whatever else those hold. To change one, raise `VERSION` and add a module
to `migrations` that upgrades the earlier record.

A layout is a `_Group`, an `_Optional`, `_ARRAY`, `_ROWS`, a Python type, or a list of one layout,
which means any number of such items.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .._arrays import is_array
from .._arrays.sparse import SparseTable
from .._data.schema import ArrayColumns, Column, Schema
from .._engines.contract.linear_problems import Fit, KeptFactor, Origin, Units
from .._engines.contract.neighbor_metrics import Gower
from .._engines.contract.tree_state import SparseShares
from .._linear.glm.families import Family
from .._linear.glm.fitted import FittedGlm, Search, Statistics
from .._linear.model.fitted import FittedLinearModel, Penalty, Plane
from .._linear.solver.parts import Part
from .._model.fitted import FittedModel
from .._neighbors.model.reference_set import LeaveOneOutCurve, ReferenceSet, RowSummary
from .._neighbors.search.embeddings import Embedding
from .._neighbors.search.parameters import Indexing
from .._trees.boosting.model import FittedBoosting, History
from .._trees.boosting.tuned import Trial, TunedBoosting
from .._trees.fitted.model import Combination, FittedTrees
from .._trees.fitted.nodes import Trees
from .._trees.forest.model import Checksums, FittedForest, OutOfBag, Sampling
from .._trees.pruning.results import CrossValidatedPath, CrossValidatedTree

VERSION = 4
Record: TypeAlias = dict[str, Any]
_ARRAY = "array"
_ROWS = "an array, or the parts of a sparse table"
_NUMBER = int | float


class _Group:
    """An object that is stored as a dict with these keys, and rebuilt by `build(**values)`."""

    def __init__(self, build: Callable[..., Any], /, **layouts: Any) -> None:
        self.build = build
        self.layouts = layouts


class _Optional(NamedTuple):
    layout: Any


def _arrays(keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), _ARRAY)


_COLUMN = _Group(
    Column,
    name=str,
    kind=str,
    categories=[str | _NUMBER],
    time=str | None,
    unit=str,
    is_float32=bool,
    may_be_null=bool,
    is_ranked=bool,
)
_COLUMNS = [_COLUMN]


def _array_columns(
    may_be_null: str, is_float32: bool, positions: tuple[int, ...], coded: tuple[Column, ...]
) -> ArrayColumns:
    size = len(may_be_null)
    if not all(0 <= position < size for position in positions) or len(positions) != len(coded):
        raise ValueError("its columns do not fit the rest of the model")
    flags = bytes(flag != "0" for flag in may_be_null)
    return ArrayColumns(size, dict(zip(positions, coded, strict=True)), is_float32, flags)


# An array may have millions of columns, so only those with levels or times are listed.
_ARRAY_COLUMNS = _Group(
    _array_columns, may_be_null=str, is_float32=bool, positions=[int], coded=[_COLUMN]
)
_SCHEMA = _Group(Schema, columns=_COLUMNS, named=bool, whole_units=bool, unseen=str)
_MODEL: Record = {"schema": _SCHEMA, "engine": str, "classes": _Optional(_ARRAY)}
_TREES = _MODEL | {
    "trees": _Group(
        Trees,
        **_arrays("feature threshold children_left missing_go_to_left category_keys starts"),
        **_arrays("value impurity n_node_samples weighted_n_node_samples bonferroni_adjustments"),
        variances=_ARRAY,
        depths=[int],
        n_features=int,
        shares=_Optional(_Group(SparseShares, **_arrays("starts classes values"), n_classes=int)),
    ),
    "combination": _Group(Combination, scale=_NUMBER, offset=[_NUMBER], link=str, cycle=int),
    "seed": int,
    "n_rows": int,
    "max_features": int,
    "float32_will_do": bool,
    "weighted": bool,
}
_CV_PATH = _Group(
    CrossValidatedPath,
    **_arrays("ccp_alphas n_leaves validation standard_error"),
    assessment=str,
    best_n_leaves=int,
)
_FIT = _Group(
    Fit,
    **_arrays("coefficients rank squares condition"),
    origin=_Optional(_Group(Origin, **_arrays("design targets"))),
    factor=_Group(KeptFactor, **_arrays("triangle targets leftover root is_estimable")),
    units=_Group(Units, **_arrays("roots targets")),
    intercept=_Optional(_ARRAY),
)
_PART = _Group(
    Part, targets=[int], fit=_FIT, n_rows=int, log_weights=float, constants=_Optional(_ARRAY)
)
_LINEAR = _MODEL | {
    **_arrays("coefficients intercept"),
    "plane": _Group(Plane, **_arrays("point height slopes")),
    "interactions": [[int]],
    "coded_categories": [[int]],
    "indicated_categories": [[int]],
}
_STATISTICS = _Group(
    Statistics,
    part=_PART,
    n_rows=int,
    n_estimated=int,
    deviance=float,
    null_deviance=float,
    log_likelihood=float,
    checksums=_ARRAY,
)
_CURVE = _Group(
    LeaveOneOutCurve, **_arrays("n_neighbors score"), assessment=str, best_n_neighbors=int
)
LAYOUTS = {
    "trees": _Group(FittedTrees, **_TREES),
    "cross-validated tree": _Group(CrossValidatedTree, **_TREES, cv_path=_CV_PATH),
    "forest": _Group(
        FittedForest,
        **_TREES,
        sampling=_Group(Sampling, n_draws=int | None, weights=_Optional(_ARRAY), n_shards=int),
        checksums=_Group(Checksums, **_arrays("X y")),
        settings=dict,
        out_of_bag=_Optional(_Group(OutOfBag, predictions=_ARRAY, score=float, error=float)),
    ),
    "boosting": _Group(
        FittedBoosting,
        **_TREES,
        stops_early=bool,
        history=_Group(History, scoring=str, training=[float], validation=[float], perfect=[float]),
    ),
    "tuned boosting": _Group(
        TunedBoosting,
        **_TREES,
        trials=[_Group(Trial, max_leaves=int, rounds=[int], losses=[float])],
        n_rounds=int,
        assessment=str,
    ),
    "plane": _Group(
        FittedLinearModel,
        **_LINEAR,
        parts=[_PART],
        is_positive=bool,
        penalty=_Optional(
            _Group(Penalty, alphas=[float], scores=[float], results=_Optional(_ARRAY))
        ),
    ),
    "generalised linear model": _Group(
        FittedGlm,
        **_LINEAR,
        family=_Group(Family, name=str, link=str, power=float, n_outputs=int),
        n_iter=int,
        status=str,
        statistics=_Optional(_STATISTICS),
        search=_Optional(_Group(Search, candidates=[float], fold_scores=[[float]])),
    ),
    "reference set": _Group(
        ReferenceSet,
        **_MODEL | dict.fromkeys(["targets", "weights", "searched"], _Optional(_ARRAY)),
        rows=_ROWS,
        embedding=_Optional(_Group(Embedding, kind=str, origin=_ARRAY, factors=_ARRAY)),
        metric_name=str,
        p=float,
        indexing=_Group(Indexing, algorithm=str, leaf_size=int, owns_rows=bool),
        gower=_Optional(_Group(Gower, **_arrays("ranges caps factors"))),
        curve=_Optional(_CURVE),
        summary=_Optional(_Group(RowSummary, ends=_ARRAY, n_rows=int, heaviest=float)),
    ),
}


def to_record(model: FittedModel) -> Record:
    """Return the model's record, which shares its arrays."""
    kind = next(kind for kind, layout in LAYOUTS.items() if type(model) is layout.build)
    return {"version": VERSION, "kind": kind, **_write(LAYOUTS[kind], model)}


def from_record(record: Record) -> Any:
    """Rebuild the model from a record of the present version."""
    if record["version"] > VERSION:
        raise ValueError("This model comes from a later release. Upgrade agnostic-dm")
    return read(LAYOUTS[record["kind"]], record)


def _write(layout: Any, value: Any) -> Any:
    if isinstance(value, SparseTable):
        parts = {key: getattr(value.matrix, key) for key in ("data", "indices", "indptr")}
        return parts | {"shape": value.shape}
    if isinstance(value, ArrayColumns):
        flags = value.may_be_null or [True] * len(value)
        return {
            "may_be_null": "".join("01"[flag] for flag in flags),
            "is_float32": value.is_float32,
            "positions": list(value.coded),
            "coded": _write(_COLUMNS, value.coded.values()),
        }
    if isinstance(layout, _Optional):
        return None if value is None else _write(layout.layout, value)
    if isinstance(layout, _Group):
        return {key: _write(part, getattr(value, key)) for key, part in layout.layouts.items()}
    return [_write(layout[0], item) for item in value] if isinstance(layout, list) else value


def read(layout: Any, stored: Any, key: str = "model") -> Any:
    """Rebuild a stored value, and check its types against `layout`. `key` names it in errors."""
    if layout == _ROWS and isinstance(stored, dict):
        return _sparse_table(stored)
    if layout is _COLUMNS and isinstance(stored, dict):
        return read(_ARRAY_COLUMNS, stored, key)
    if isinstance(layout, _Optional):
        return None if stored is None else read(layout.layout, stored, key)
    if isinstance(layout, _Group):
        return layout.build(**{k: read(part, stored[k], k) for k, part in layout.layouts.items()})
    if isinstance(layout, list):
        return tuple(read(layout[0], item, key) for item in stored)
    if not (is_array(stored) if layout in (_ARRAY, _ROWS) else isinstance(stored, layout)):
        raise ValueError(f"its {key!r} does not belong in a model")
    return stored


def _sparse_table(stored: Record) -> SparseTable:
    """Rebuild a CSR table. SciPy's own check passes some that its compiled code then overruns."""
    data, indices, starts = (np.asarray(stored[key]) for key in ("data", "indices", "indptr"))
    n_rows, n_columns = stored["shape"]
    if not (
        indices.dtype.kind == starts.dtype.kind == "i"
        and starts.shape == (n_rows + 1,)
        and data.shape == indices.shape == (starts[-1],)
        and starts[0] == 0
        and np.all(starts[:-1] <= starts[1:])
        and np.all((indices >= 0) & (indices < n_columns))
    ):
        raise ValueError("the indices of its sparse rows do not fit the rest of the model")
    return SparseTable(csr_array((data, indices, starts), (n_rows, n_columns)))
