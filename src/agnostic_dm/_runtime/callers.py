"""Warnings and errors that point at what the caller wrote."""

import inspect
import traceback


def caller_stacklevel() -> int:
    """Return the `stacklevel` that points a warning at the first line outside this package."""
    package = __name__.partition(".")[0]
    level = 0
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] != package:
            break
        level += 1
    return level


def estimator_in_use() -> tuple[str, str]:
    """Return the outermost estimator's class name, and its running method as ``Class.method()``."""
    names = "the model", "this call"
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if "._estimators." in frame.f_globals.get("__name__", "") and "self" in frame.f_locals:
            name = type(frame.f_locals["self"]).__name__
            names = name, f"{name}.{frame.f_code.co_name}()"
    return names
