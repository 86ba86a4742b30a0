"""The heap of leaves that can be split. Equal gains go in breadth-first order."""

import numpy as np

from ..compiler import inlined
from .crew import Ledger
from .loops import whole


@inlined
def _precedes(ledger: Ledger, starts: np.ndarray, node: int, other: int) -> bool:
    own = -ledger.gain[node], ledger.depth[node], starts[node]
    return own < (-ledger.gain[other], ledger.depth[other], starts[other])


@inlined
def push(ledger: Ledger, starts: np.ndarray, size: int, node: int) -> None:
    heap = ledger.waiting
    at = size
    while at and _precedes(ledger, starts, node, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = node


@inlined
def pop(ledger: Ledger, starts: np.ndarray, size: int) -> int:
    """The gap sinks to the bottom, and the last entry rises from there."""
    heap = ledger.waiting
    top = heap[0]
    at = whole(0)
    while 2 * at + 2 < size:
        child = 2 * at + 1
        if child + 2 < size and _precedes(ledger, starts, heap[child + 1], heap[child]):
            child += 1
        heap[at] = heap[child]
        at = child
    push(ledger, starts, at, heap[size - 1])
    return top
