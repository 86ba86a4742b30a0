"""The packages that a stock GPU image lacks. A test that calls into a missing one is skipped."""

from importlib import import_module
from importlib.util import find_spec

import pytest


class _Missing:
    def __init__(self, name):
        self.__name__ = name

    def __getattr__(self, attribute):
        """Give a class, so that a test may list it as a parameter or pass it to `isinstance`."""
        if attribute.startswith("_"):
            raise AttributeError(attribute)

        def skip(*_, **__):
            pytest.skip(f"needs {self.__name__}", allow_module_level=True)

        return type(attribute, (), {"__new__": skip})


def _optional(name):
    return import_module(name) if find_spec(name.partition(".")[0]) else _Missing(name)


da = _optional("dask.array")
duckdb = _optional("duckdb")
pl = _optional("polars")
