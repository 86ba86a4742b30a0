"""Threads that share the steps of one kernel call, without going back to Python between them.

A step has a part for each thread. The leader posts it on a board, and whoever gets to a part first
does it. So the leader never waits for a helper that has not begun, as on a machine that is busy.
"""

import time
from collections.abc import Callable

import numpy as np

from ..._runtime.threads import thread_map
from .compiler import inlined
from .intrinsics import atomic_add, atomic_load, atomic_swap_if

# Rows of the board. Each is a cache line of its own, and its first word counts.
_POSTED, _DONE, _IS_OVER, _FIRST_CLAIM = range(4)
_WORDS_A_ROW = 16
# About 50 microseconds. Then a helper offers its core to other processes.
MOST_IDLE_TURNS = 2**16


def work_as_team(
    n_threads: int, lead: Callable[[np.ndarray], None], assist: Callable[[np.ndarray, int], None]
) -> None:
    """`assist(board, member)` takes parts until it has been idle for a while."""
    board = np.zeros((_FIRST_CLAIM + n_threads, _WORDS_A_ROW), np.int64)

    def work(member: int) -> None:
        try:
            if member == 0:
                return lead(board)
            while not board[_IS_OVER, 0]:
                assist(board, member)
                time.sleep(0)
        finally:
            board[_IS_OVER, 0] = 1

    thread_map(work, range(n_threads), n_threads)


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
