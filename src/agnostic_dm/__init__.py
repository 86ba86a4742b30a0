"""Classical data mining that runs where the caller's array lives."""

from ._config import config_context

__all__ = [
    "config_context",
]
