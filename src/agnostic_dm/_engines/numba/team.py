"""Let threads share the steps of one kernel call, without returning to Python between steps.

A step has one part for each thread. The main thread posts the step on a *board* of atomic counters,
and whichever thread claims a part first does it. So the main thread never waits for a helper thread
that has not started, as happens on a busy machine.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numba import typeof

from .compiler import inlined
from .intrinsics import atomic_add, atomic_load, atomic_swap_if

# These are the rows of the board. Each has its own cache line, and only its first word is used.
_POSTED, _DONE, _IS_OVER, _FIRST_CLAIM = range(4)
_WORDS_A_ROW = 16
# A helper that has spun this often, for about 50 microseconds, yields its core.
MOST_IDLE_TURNS = 2**16
# A call is a kernel and all its arguments but the last, which is the board.
_Call = tuple[Any, ...]


class Team:
    """Helper threads that sleep between runs, and end when the team is dropped.

    A kernel's arguments must have the same types in every run.
    """

    def __init__(self, size: int) -> None:
        self.helpers = ThreadPoolExecutor(max(1, size - 1))
        self.compiled: dict[Any, Callable[..., None]] = {}

    def run(self, main: _Call, assists: list[_Call]) -> None:
        """Run `main` on this thread while the helper threads repeat their `assists`.

        An assisting kernel takes parts, and returns once it has been idle for a while.
        """
        board = np.zeros((_FIRST_CLAIM + 1 + len(assists), _WORDS_A_ROW), np.int64)

        def keep_assisting(assist: Callable[[], None]) -> None:
            while not board[_IS_OVER, 0]:
                assist()
                if not board[_IS_OVER, 0]:
                    time.sleep(0)

        calls = [self._bound(*call, board) for call in (main, *assists)]
        try:
            for assist in calls[1:]:
                self.helpers.submit(keep_assisting, assist)
            calls[0]()
        finally:
            board[_IS_OVER, 0] = 1

    def _bound(self, kernel: Any, *arguments: Any) -> Callable[[], None]:
        """Bind the compiled kernel. Typing so many arrays anew takes longer than a small tree."""
        if kernel not in self.compiled:
            self.compiled[kernel] = kernel.compile(tuple(map(typeof, arguments)))
        return partial(self.compiled[kernel], *arguments)


@inlined
def _n_parts(board: np.ndarray) -> int:
    return len(board) - _FIRST_CLAIM


@inlined
def post(board: np.ndarray) -> None:
    """Start the next step. Everything that the step reads must already be written."""
    atomic_add(board[_POSTED], 1)


@inlined
def claim(board: np.ndarray, thread: int) -> int:
    """Claim a part that nobody has begun, or return -1. A thread tries its own part first."""
    # The thread's cache still holds the data of its own part.
    step = atomic_load(board[_POSTED])
    for offset in range(_n_parts(board)):
        part = (thread + offset) % _n_parts(board)
        flag = board[_FIRST_CLAIM + part]
        if atomic_load(flag) == step - 1 and atomic_swap_if(flag, step - 1, step):
            return part
    return -1


@inlined
def finish_part(board: np.ndarray) -> None:
    atomic_add(board[_DONE], 1)


@inlined
def is_done(board: np.ndarray) -> bool:
    """Return whether every part of the current step is finished."""
    return atomic_load(board[_DONE]) == atomic_load(board[_POSTED]) * _n_parts(board)


@inlined
def is_over(board: np.ndarray) -> bool:
    """Return whether the main thread's kernel has returned."""
    return atomic_load(board[_IS_OVER]) != 0
