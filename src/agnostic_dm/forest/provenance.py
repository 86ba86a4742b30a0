"""What a forest remembers of its fit."""

from typing import NamedTuple

from .._arrays import Array


class Provenance(NamedTuple):
    """What it takes to draw the bootstrap again, and to know the data and settings again."""

    n_draws: int | None
    weights: Array | None
    of_inputs: Array  # checksums
    of_targets: Array
    recipe: str
    n_shards: int = 1
