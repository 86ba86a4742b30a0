"""Checks of scalar parameters. Each returns the value as a plain Python object."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def bad_parameter(name: str, value: object, expected: str) -> ValueError:
    return ValueError(f"{name} must be {expected}; got {value!r}.")


def check_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    if not is_integer(value) or value < low or (high is not None and value > high):
        limits = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise bad_parameter(name, value, f"an integer {limits}")
    return int(value)


def check_real(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if getattr(value, "shape", None) == () and "float" in str(value.dtype):  # from a tensor
        value = float(value)
    if not (is_real(value) and math.isfinite(value) and low <= value <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise bad_parameter(name, value, f"a finite number {limits}")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise bad_parameter(name, value, "True or False")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise bad_parameter(name, value, "one of " + ", ".join(map(repr, choices)))
    return value
