"""A fitted model of one tree or many, and how its leaves combine into a prediction."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

from ..._arrays import Array, Place, float_dtype, place_of
from ..._model.fitted import FittedModel, copy_to
from ..._model.kept import kept
from .nodes import Trees, n_values, rounded_down_for


class Combination(NamedTuple):
    """How leaves combine: link(prediction) = offset + the sum of a row's leaves / scale.

    A forest takes the mean, so its scale is its number of trees.
    """

    scale: float
    offset: tuple[float, ...] = ()  # for each output; empty for 0
    link: str = "identity"
    cycle: int = 1  # above 1, leaves hold one value, and tree t adds to output t % cycle


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedTrees(FittedModel):
    """A fitted tree. Forests and boosted models add their own fields."""

    trees: Trees
    combination: Combination
    seed: int
    n_rows: int  # of the training data
    max_features: int
    float32_will_do: bool  # whether float32 rows may get float32 predictions
    weighted: bool = False  # whether the training rows had weights other than 0 and 1

    @property
    def anchor(self) -> Array:
        return self.trees.feature

    @property
    def n_targets(self) -> int:
        return 1 if self.n_classes else self.combination.cycle * self.trees.value.shape[1]

    @property
    def is_boosted(self) -> bool:
        return bool(self.combination.offset)

    @property
    def n_raw(self) -> int:
        """The number of raw scores of a row. The log-odds of two classes are one score."""
        return self.combination.cycle * n_values(self.trees)

    @property
    def n_predicted(self) -> int:
        """The number of columns of a prediction: the classes, or the targets."""
        return self.n_classes or self.n_targets

    @property
    def has_raw_axis(self) -> bool:
        """Whether results on the scale of the link have an axis of outputs."""
        return bool(self.output_names) and self.combination.link != "logit"

    @property
    def output_names(self) -> tuple[str, ...]:
        """The classes' or targets' names. Empty for one target, whose results lack that axis."""
        return tuple(self.class_names or map(str, range(self.n_targets * (self.n_targets > 1))))

    def raw_scores(self, totals: Array) -> Array:
        """Turn (..., outputs) sums of leaves into raw scores, on the scale of the link."""
        place = place_of(totals)
        scale, offset, _, _ = self.combination
        # An array, because some devices divide by a scalar through its reciprocal.
        raw = totals / place.full(1, scale, totals.dtype)
        if len(offset) <= 1:  # Sending an array to a device would wait for it.
            return raw + offset[0] if offset else raw
        send = partial(place.asarray, offset, place.widest_float)
        return raw + kept(self.trees, ("offset", offset), place, send)

    def value_dtype(self, X: Array) -> Any:
        """Return the dtype of the predictions for `X`."""
        return float_dtype(X) if self.float32_will_do else place_of(X).widest_float

    def with_tree(self, tree: Trees, **changes: Any) -> "FittedTrees":
        """Return a model of `tree` alone, without what a forest or boosting has added."""
        shared = {field.name: getattr(self, field.name) for field in fields(FittedTrees)}
        return replace(FittedTrees(**shared), trees=tree, combination=Combination(1), **changes)

    def to(self, place: Place) -> Self:
        """Copy the model to `place`.

        Without float64, thresholds are rounded down, so that float32 rows still go the same way.
        """
        trees = replace(self.trees, threshold=rounded_down_for(place, self.trees.threshold))
        return copy_to(place, replace(self, trees=trees))
