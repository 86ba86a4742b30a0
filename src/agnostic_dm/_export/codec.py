"""Converting nested Python values to JSON with a table of arrays, and back.

JSON's own scalars and lists stand for themselves. Anything else is an object with one key, which
says what its value means.
"""

import datetime as dt
import math
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._arrays import is_array, refuse_dask, to_numpy
from .._data.targets import is_text
from .._data.values import is_interval, is_time, needs_an_object


def encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` in JSON's types. Numeric arrays go into `arrays`, named by their paths."""
    if is_array(value):
        refuse_dask("The training data", value)
        if is_text(value):
            return _encode_labels(value)
        arrays[name] = np.require(to_numpy(value), requirements=["C", "A"])
        return {"array": name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict) and all(type(key) is str for key in value):
        prefix = name and f"{name}."
        return {"fields": {key: encode(item, prefix + key, arrays) for key, item in value.items()}}
    if isinstance(value, dict):
        return {"dict": encode(list(map(list, value.items())), name, arrays)}
    if isinstance(value, list | tuple):
        items = [encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    raise ValueError(
        f"{name} holds a {type(value).__name__}, which cannot be saved. Use numbers or text."
    )


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `encode`."""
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
        case "labels":
            return np.fromiter(map(_decode_object, content), object)
        case "fields":
            return {key: decode(item, arrays) for key, item in content.items()}
    raise ValueError(f"it holds a {kind!r}, which is no part of a model")


def _encode_labels(labels: np.ndarray) -> dict[str, Any]:
    """Encode class labels that safetensors cannot hold: text, bytes, times and pandas' objects."""
    if labels.dtype.kind in "mM":
        return {"times": [labels.dtype.name, labels.astype(np.int64).tolist()]}
    items = labels.tolist()
    if labels.dtype.kind == "S":
        return {"bytes": [item.hex() for item in items]}
    if all(map(needs_an_object, items)):
        return {"labels": list(map(_encode_object, items))}
    if not all(isinstance(item, str) for item in items):
        raise ValueError(
            f"Class labels of type {type(items[0]).__name__} cannot be saved. Fit on text, "
            "numbers or NumPy dates."
        )
    return {"text" if labels.dtype.kind == "U" else "objects": items}


def _encode_object(label: Any) -> list[Any]:
    """Encode an interval, a period, a time, or a number that is the end of an interval."""
    if is_interval(label):
        return ["interval", _encode_object(label.left), _encode_object(label.right), label.closed]
    if isinstance(label, dt.datetime):
        zone = getattr(label.tzinfo, "key", None) or getattr(label.tzinfo, "zone", None)
        return ["datetime" if type(label) is dt.datetime else "timestamp", label.isoformat(), zone]
    if isinstance(label, dt.timedelta):
        return ["duration", str(label)]
    if is_time(label):
        return ["period", label.ordinal, label.freqstr]
    return ["number", encode(np.asarray(label).item(), "", {})]


def _decode_object(stored: list[Any]) -> Any:
    if stored[0] == "datetime":  # as Polars gives it, whose users may lack pandas
        moment = dt.datetime.fromisoformat(stored[1])
        return moment.astimezone(ZoneInfo(stored[2])) if stored[2] else moment
    import pandas as pd

    match stored:
        case ["interval", left, right, closed]:
            return pd.Interval(_decode_object(left), _decode_object(right), closed)
        case ["timestamp", text, zone]:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case ["duration", text]:
            return pd.Timedelta(text)
        case ["period", ordinal, frequency]:
            return pd.Period(ordinal=ordinal, freq=frequency)
    return decode(stored[1], {})
