"""Warnings that point at the caller's line."""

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
