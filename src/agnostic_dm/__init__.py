"""Classical data mining that runs where the caller's array lives."""

from ._config import config_context
from .linear import LinearRegression, lstsq

__all__ = [
    "LinearRegression",
    "config_context",
    "lstsq",
]
