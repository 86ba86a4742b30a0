"""Between nested Python values, and JSON with a table of arrays.

JSON's own scalars and lists stand for themselves. Anything else is an object with one key, which
says what its value means.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from .._arrays import is_array, to_numpy
from .._engines.portable.linear.problems import Fit, KeptFactor, Origin
from .._engines.portable.neighbors import direct_metrics as direct
from .._engines.portable.neighbors.product_metrics import Cosine, Euclidean, InnerProduct
from .._tables.schema import Column, Schema
from .._targets import is_text
from ..forest.provenance import Provenance
from ..linear.coding import Coding
from ..linear.model import Plane
from ..linear.parts import Part
from ..neighbors.choosing_k import LeaveOneOutCurve
from ..tree.nodes import Trees
from ..tree.pruning.results import CrossValidatedPath

# All that a file can build. These keys and their classes' fields are part of the format.
_RECORDS: dict[str, Any] = {
    "Chebyshev": direct.Chebyshev,
    "Coding": Coding,
    "Column": Column,
    "Cosine": Cosine,
    "CrossValidatedPath": CrossValidatedPath,
    "Euclidean": Euclidean,
    "Fit": Fit,
    "Gower": direct.Gower,
    "Hamming": direct.Hamming,
    "InnerProduct": InnerProduct,
    "KeptFactor": KeptFactor,
    "LeaveOneOutCurve": LeaveOneOutCurve,
    "Manhattan": direct.Manhattan,
    "Minkowski": direct.Minkowski,
    "Origin": Origin,
    "Part": Part,
    "Plane": Plane,
    "Precomputed": direct.Precomputed,
    "Provenance": Provenance,
    "Schema": Schema,
    "Trees": Trees,
}
_KEYS = {record: key for key, record in _RECORDS.items()}


def encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Arrays of numbers go into `arrays`, under `name` and the way to them."""
    if is_array(value):
        if is_text(value):
            return _encode_labels(value)
        arrays[name] = np.require(to_numpy(value), requirements=["C", "A"])
        return {"array": name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in _KEYS:
        names = getattr(value, "_fields", ())
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
        fields = {
            field: encode(getattr(value, field), f"{name}.{field}", arrays) for field in names
        }
        return {_KEYS[type(value)]: fields}
    if isinstance(value, dict):
        return {"dict": encode(list(map(list, value.items())), name, arrays)}
    if isinstance(value, list | tuple):
        items = [encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    raise ValueError(
        f"{name} holds a {type(value).__name__}, which cannot be saved. Use numbers or text."
    )


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "array":
            return arrays[content] if arrays[content].ndim else arrays[content][()]
        case "float":
            return float(content)
        case "tuple":
            return tuple(decode(content, arrays))
        case "dict":
            return dict(decode(content, arrays))
        case "objects":
            return np.array(list(map(str, content)), object)
        case "text":
            return np.array(list(map(str, content)))
        case "bytes":
            return np.array(list(map(bytes.fromhex, content)))
        case "times" if np.dtype(content[0]).kind in "mM":
            return np.array(content[1], np.int64).view(content[0])
    if kind not in _RECORDS:
        raise ValueError(f"it holds a {kind!r}, which is no part of a model")
    return _RECORDS[kind](**{field: decode(item, arrays) for field, item in content.items()})


def _encode_labels(labels: np.ndarray) -> dict[str, Any]:
    if labels.dtype.kind in "mM":
        return {"times": [labels.dtype.name, labels.astype(np.int64).tolist()]}
    items = labels.tolist()
    if labels.dtype.kind == "S":
        return {"bytes": [item.hex() for item in items]}
    if not all(isinstance(item, str) for item in items):
        raise ValueError(
            f"Class labels of type {type(items[0]).__name__} cannot be saved. Fit on text, "
            "numbers or NumPy dates."
        )
    return {"text" if labels.dtype.kind == "U" else "objects": items}
