"""Decide when to compile a family's kernels, by counting the time that array code has lost.

Compiling once the lost time equals the compile time costs at most twice the better choice in
hindsight. The count is a file beside the cached kernels, so that many short programs add up too.
"""

import math
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba.core.caching import FunctionCache

from .compiler import source_digest

# These are for a recent CPU. A slower one is slower at array code too, so only ratios count.
_SECONDS_TO_COMPILE = {"trees": 16, "neighbors": 5, "linear": 5}
# The file grows by a byte for each tick, because processes can append without a lock.
_TICK_SECONDS = 0.01

_ticks_in_process: Counter[str] = Counter()


def pays_to_compile(family: str, lost_seconds: float) -> bool:
    """Add the time that one more call would lose, and return whether compiling is now due."""
    due = round(_SECONDS_TO_COMPILE[family] / _TICK_SECONDS)
    ticks = min(due, math.ceil(lost_seconds / _TICK_SECONDS))
    _ticks_in_process[family] += ticks
    with suppress(OSError, RuntimeError), _path(family).open("ab") as file:  # It may be read-only.
        if file.tell() < due:
            file.write(bytes(ticks))
        return file.tell() >= due
    return _ticks_in_process[family] >= due


@cache
def note_compiled(family: str) -> None:
    """Fill the family's count, so that later programs load the cached kernels at once."""
    pays_to_compile(family, _SECONDS_TO_COMPILE[family])


@cache
def _path(family: str) -> Path:
    folder = Path(FunctionCache(pays_to_compile).cache_path)
    return folder / f"{family}_{source_digest(family)}.{sys.implementation.cache_tag}.lost"
