"""Our functions as Dask tasks. Dask schedules, moves and repeats them, so each must be pure."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias
from uuid import uuid4

from .._runtime.config import Config, config_context, get_config
from .._runtime.threads import serial_blas, spans

Delayed: TypeAlias = Any

_MERGED_AT_ONCE = 4


def on_one_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    """With the caller's other settings. A worker's own threads keep its cores busy."""
    return partial(_run, get_config(), function)


def _run(config: Config, function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(**config._replace(n_threads=1)._asdict()), serial_blas():
        return function(*arguments)


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    import dask

    key = f"{function.__name__.strip('_')}-{uuid4().hex}"
    return dask.delayed(on_one_thread(function), traverse=False)(*arguments, dask_key_name=key)


def once(value: Any, name: str = "") -> Delayed:
    """One node of the graph, which a worker fetches once for all the tasks that use it."""
    import dask

    return dask.delayed(value, name=f"{name or type(value).__name__}-{uuid4().hex}", traverse=False)


def merge_in_a_tree(merge: Callable[..., Any], parts: Sequence[Delayed], *shared: Any) -> Delayed:
    """`merge(*shared, *neighbouring parts)`, until one is left. The parts keep their order."""
    while len(parts) > 1:
        parts = [task(merge, *shared, *parts[span]) for span in spans(len(parts), _MERGED_AT_ONCE)]
    return parts[0]


def compute(delayed: Any) -> Any:
    import dask

    return dask.compute(delayed)[0]


def current_client() -> Any:
    """None if one of Dask's local schedulers does the work."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None
