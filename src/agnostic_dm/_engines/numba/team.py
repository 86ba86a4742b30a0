"""Threads that share the steps of one kernel call, without going back to Python between them.

A step has a part for each thread. The leader posts it on a board, and whoever gets to a part first
does it. So the leader never waits for a helper that has not begun, as on a machine that is busy.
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

# Rows of the board. Each is a cache line of its own, and its first word counts.
_POSTED, _DONE, _IS_OVER, _FIRST_CLAIM = range(4)
_WORDS_A_ROW = 16
# About 50 microseconds. Then a helper offers its core to other processes.
MOST_IDLE_TURNS = 2**16
# A kernel and its arguments, but for the last one, which is the board.
Call = tuple[Any, ...]


class Team:
    """Its helpers sleep between runs, and end with it. A kernel's arguments keep their types."""

    def __init__(self, size: int) -> None:
        self.helpers = ThreadPoolExecutor(max(1, size - 1))
        self.compiled: dict[Any, Callable[..., None]] = {}

    def run(self, lead: Call, assists: list[Call]) -> None:
        """An assisting kernel takes parts until it has been idle for a while."""
        board = np.zeros((_FIRST_CLAIM + 1 + len(assists), _WORDS_A_ROW), np.int64)

        def keep_assisting(assist: Callable[[], None]) -> None:
            while not board[_IS_OVER, 0]:
                assist()
                if not board[_IS_OVER, 0]:
                    time.sleep(0)

        calls = [self._bound(*call, board) for call in (lead, *assists)]
        try:
            for assist in calls[1:]:
                self.helpers.submit(keep_assisting, assist)
            calls[0]()
        finally:
            board[_IS_OVER, 0] = 1

    def _bound(self, kernel: Any, *arguments: Any) -> Callable[[], None]:
        """Finding the types of so many arrays anew would take longer than a small tree."""
        if kernel not in self.compiled:
            self.compiled[kernel] = kernel.compile(tuple(map(typeof, arguments)))
        return partial(self.compiled[kernel], *arguments)


@inlined
def n_parts(board: np.ndarray) -> int:
    return len(board) - _FIRST_CLAIM


@inlined
def post(board: np.ndarray) -> None:
    """All that the step reads must have been written."""
    atomic_add(board[_POSTED], 1)


@inlined
def claim(board: np.ndarray, member: int) -> int:
    """A part that nobody has begun, or -1. A member's own comes first: its cache holds that."""
    step = atomic_load(board[_POSTED])
    for offset in range(n_parts(board)):
        part = (member + offset) % n_parts(board)
        flag = board[_FIRST_CLAIM + part]
        if atomic_load(flag) == step - 1 and atomic_swap_if(flag, step - 1, step):
            return part
    return -1


@inlined
def finish_part(board: np.ndarray) -> None:
    atomic_add(board[_DONE], 1)


@inlined
def is_done(board: np.ndarray) -> bool:
    return atomic_load(board[_DONE]) == atomic_load(board[_POSTED]) * n_parts(board)


@inlined
def is_over(board: np.ndarray) -> bool:
    return atomic_load(board[_IS_OVER]) != 0
