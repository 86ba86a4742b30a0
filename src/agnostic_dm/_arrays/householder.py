"""QR of a whole stack of matrices at once, for libraries that would take them one by one."""

from .place import Array, namespace
from .powers import power_of_two_floor
from .torch_modes import exact_matmul


def reflect_columns(matrices: Array, n_columns: int) -> None:
    """Overwrite each matrix with `Q.mT` times it, so that its first columns are a triangle.

    The calls grow with `n_columns`, and not with the stack. The signs are LAPACK's.
    """
    for column in range(n_columns):
        diagonal, vector, strength = _reflection(matrices[:, column:, column : column + 1])
        others = matrices[:, column:, column + 1 :]
        matrices[:, column:, column + 1 :] -= vector * (strength * exact_matmul(vector.mT, others))
        matrices[:, column:, column] = 0.0
        matrices[:, column, column] = diagonal[:, 0, 0]


def _reflection(columns: Array) -> tuple[Array, Array, Array]:
    """`I - strength * vector @ vector.mT` leaves of each column only a first entry, `diagonal`."""
    xp = namespace(columns)
    # On this scale the squares neither overflow nor vanish.
    unit = power_of_two_floor(xp.max(xp.abs(columns), axis=1)[:, 0])[:, None, None]
    scaled = columns / unit
    head, tail = scaled[:, :1, :], scaled[:, 1:, :]
    is_done = xp.all(tail == 0, axis=1, keepdims=True)
    length = xp.sqrt(xp.sum(scaled * scaled, axis=1, keepdims=True))
    # With the sign opposite to the head's, the subtraction below cannot cancel.
    diagonal = xp.where(is_done, head, -xp.copysign(length, head))
    pivot = head - diagonal
    vector = xp.concat([xp.ones_like(head), tail / xp.where(is_done, 1.0, pivot)], axis=1)
    strength = -pivot / xp.where(is_done, 1.0, diagonal)
    return diagonal * unit, vector, strength
