"""Early stopping: how many rows are held out, and when the score has stopped rising."""

import math
from typing import Any, NamedTuple

from .._runtime.parameters import (
    bad_parameter,
    check_flag,
    check_integer,
    check_real,
    is_integer,
    is_real,
)
from .parameters import BoostingParameters

_MOST_ROWS_WITHOUT_STOPPING = 10_000  # under "auto"


class Stopping(NamedTuple):
    is_on: bool
    n_held_out: int  # of the rows of `X`
    patience: int
    tolerance: float

    @classmethod
    def of(cls, given: BoostingParameters, n_rows: int, *, has_validation: bool) -> "Stopping":
        """`n_rows` counts those that have weight."""
        choice = given.early_stopping
        if isinstance(choice, str):
            if choice != "auto":
                raise bad_parameter("early_stopping", choice, '"auto", True or False')
            choice = has_validation or n_rows > _MOST_ROWS_WITHOUT_STOPPING
        is_on = check_flag("early_stopping", choice)
        if has_validation and not is_on:
            raise ValueError(
                "X_val and y_val are passed to fit while early_stopping is False. Set it to "
                '"auto" or True, or leave them out.'
            )
        n_held_out = (
            _held_out_count(given.validation_fraction, n_rows) * is_on * (not has_validation)
        )
        if n_held_out >= n_rows:
            raise ValueError(
                f"validation_fraction={given.validation_fraction!r} holds out all of the "
                f"{n_rows} samples. Lower it, or set early_stopping=False."
            )
        patience = check_integer("n_iter_no_change", given.n_iter_no_change, 1)
        return cls(is_on, n_held_out, patience, check_real("tol", given.tol, 0))

    def is_due(self, scores: tuple[float, ...], starting_size: float) -> bool:
        """Whether none of the last rounds has beaten the one before them.

        The tolerance is a share of `starting_size`, so that the units of y do not matter.
        """
        reference, *later = scores[-self.patience - 1 :]
        has_risen = any(score > reference + self.tolerance * starting_size for score in later)
        return len(later) == self.patience and not has_risen


def _held_out_count(size: Any, n_rows: int) -> int:
    if size is None:
        return 0
    if is_integer(size) and size >= 1:
        return int(size)
    if is_real(size) and 0 < size < 1:
        return math.ceil(size * n_rows)
    raise bad_parameter("validation_fraction", size, "None, a share in (0, 1), or a number of rows")
