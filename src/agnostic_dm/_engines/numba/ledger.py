"""The time that array code has lost on this installation, while a family was not compiled.

Compiling once that equals the compiler's own time costs at most twice the better choice in
hindsight. It is kept beside the kernels, so that many short programs add up too.
"""

import math
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba.core.caching import FunctionCache

from .compiler import source_digest

# On a recent CPU. A slower one is slower at the array code too, so only ratios count.
_SECONDS_TO_COMPILE = {"trees": 16, "neighbors": 5, "linear": 5}
# A file has a byte for each of these, since processes can append side by side.
_TICK_SECONDS = 0.01

_ticks_in_process: Counter[str] = Counter()


def pays_to_compile(family: str, lost_seconds: float) -> bool:
    """Add what one more call would lose."""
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
    pays_to_compile(family, _SECONDS_TO_COMPILE[family])


@cache
def _path(family: str) -> Path:
    folder = Path(FunctionCache(pays_to_compile).cache_path)
    return folder / f"{family}_{source_digest(family)}.{sys.implementation.cache_tag}.lost"
