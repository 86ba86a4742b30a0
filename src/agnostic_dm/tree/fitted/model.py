"""A fitted model of trees: one tree, or many whose leaves combine."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

from ..._arrays import Array, Place, float_dtype, place_of
from ..._model.fitted import FittedModel, copy_to
from .nodes import Trees, rounded_down_for

# From the combined leaves to the prediction, with the functions of an array library.
INVERSE_LINKS = {"identity": lambda _xp, raw: raw, "log": lambda xp, raw: xp.exp(raw)}


class Combination(NamedTuple):
    """link(prediction) = offset + the sum of a row's leaves / scale. A forest takes the mean."""

    scale: float
    offset: tuple[float, ...] = ()  # for each output; empty for 0
    link: str = "identity"

    def raw(self, totals: Array) -> Array:
        """From (..., outputs) sums of leaves."""
        place = place_of(totals)
        # An array, because some devices divide by a scalar through its reciprocal.
        raw = totals / place.full(1, self.scale, totals.dtype)
        return raw + place.asarray(self.offset, raw.dtype) if self.offset else raw


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedTrees(FittedModel):
    trees: Trees
    combination: Combination
    seed: int
    n_rows: int
    max_features: int
    float32_will_do: bool  # for the values of the targets
    weighted: bool = False  # whether the training rows had weights other than 0 and 1

    @property
    def anchor(self) -> Array:
        return self.trees.feature

    @property
    def n_targets(self) -> int:
        return self.trees.value.shape[1]

    @property
    def output_names(self) -> tuple[str, ...]:
        """Empty for one numeric target, whose results have no such axis."""
        return tuple(self.class_names or map(str, range(self.n_targets * (self.n_targets > 1))))

    def value_dtype(self, X: Array) -> Any:
        return float_dtype(X) if self.float32_will_do else place_of(X).widest_float

    def with_tree(self, tree: Trees, **changes: Any) -> "FittedTrees":
        """A model of that tree alone, which keeps nothing that was worked out for these."""
        shared = {field.name: getattr(self, field.name) for field in fields(FittedTrees)}
        return replace(FittedTrees(**shared), trees=tree, combination=Combination(1), **changes)

    def to(self, place: Place) -> Self:
        """Thresholds are rounded down, so that float32 rows keep their way."""
        trees = replace(self.trees, threshold=rounded_down_for(place, self.trees.threshold))
        return copy_to(place, replace(self, trees=trees))
