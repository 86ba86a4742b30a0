"""Warnings and errors that point at what the caller wrote."""

import inspect
import traceback


def level_of_caller() -> int:
    """The `stacklevel` of the first line outside this package, which lies at varying depths."""
    package, level = __name__.partition(".")[0], 0
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] != package:
            break
        level += 1
    return level


def outermost_call(model: object) -> str:
    """The method through which the caller entered `model`, as ``Class.method()``."""
    methods = [
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(inspect.currentframe())
        if frame.f_locals.get("self") is model
    ]
    return f"{type(model).__name__}.{methods[-1]}()"
