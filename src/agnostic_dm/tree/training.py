"""Training data, checked and ready for the grower."""

from dataclasses import dataclass
from typing import Any

from .._arrays import Array, Place, place_of
from .._engines import Engine, choose_engine
from .._engines.trees.state import Targets
from .._inputs import require_finite
from .._tables.schema import Schema
from .._targets import as_targets, encode_labels
from .binning import Bins, bin_features
from .grower import Sample
from .growth import Growth

# Up to this many values, summed over the trees, array code is done before kernels could load.
_SMALL_FIT = 500_000
_MOST_ROWS = 2**30  # so that a tree's node numbers fit int32


@dataclass(frozen=True)
class Training:
    """The checked arguments and parameters of a fit."""

    X: Array
    schema: Schema
    targets: Targets
    of_targets: dict[str, Any]  # what the fitted model keeps of them
    weights: Array | None
    growth: Growth
    max_bins: int | None

    def bins(self, engine: Engine) -> Bins:
        return bin_features(
            engine, engine.enter(self.X), self.max_bins, self.schema.n_nominal_levels
        )


def class_targets(codes: Array, n_classes: int) -> Targets:
    place = place_of(codes)
    return Targets(codes, place.zeros((0, 0), place.widest_float), n_classes)


def read_classes(y: Any, X: Array) -> tuple[Targets, dict[str, Any]]:
    """The targets, and what a fitted model keeps of them."""
    classes, codes = encode_labels(y, X)
    targets = class_targets(codes, classes.shape[0])
    return targets, {"classes_": classes, "n_classes_": targets.n_classes, "_float32_will_do": True}


def read_numbers(y: Any, X: Array) -> tuple[Targets, dict[str, Any]]:
    place = place_of(X)
    xp = place.xp
    y = as_targets(y, X)
    _require_moderate("y", y)
    by_target = xp.stack(xp.unstack(xp.reshape(y, (y.shape[0], -1)), axis=1))
    targets = Targets(place.zeros(0, xp.int64), place.asarray(by_target, place.widest_float), 0)
    return targets, {"_float32_will_do": y.dtype == xp.float32}


def _require_moderate(name: str, values: Array) -> None:
    """Squares and sums of the values must stay finite."""
    place = place_of(values)
    limit = 1e150 if place.widest_float == place.xp.float64 else 1e18
    if float(place.xp.max(place.xp.abs(values))) > limit:
        raise ValueError(f"{name} has values beyond ±{limit:g}, the limit for trees. Rescale it.")


def check_row_count(n_rows: int, way_out: str) -> None:
    if n_rows > _MOST_ROWS:
        raise ValueError(f"X has {n_rows} rows; trees take at most {_MOST_ROWS}. {way_out}.")


def fitting_engine(X: Array, weights: Array | None, n_trees: int, n_jobs: int | None) -> Engine:
    """The engine for a fit, once the values that it will meet are known to be usable."""
    check_row_count(X.shape[0], "Pass a sample")
    require_finite("X", X, allow_nan=True)
    if weights is not None:
        _require_moderate("sample_weight", weights)
    small = X.shape[0] * X.shape[1] * n_trees <= _SMALL_FIT
    return choose_engine("trees", place_of(X), small=small, n_jobs=n_jobs)


def whole_sample(place: Place, n_rows: int, weights: Array | None, seed: int) -> Sample:
    """Every row that has weight."""
    if weights is None:
        return Sample(place.arange(n_rows), place.full(n_rows, 1.0, place.widest_float), seed)
    (rows,) = place.xp.nonzero(weights > 0)
    return Sample(rows, weights[rows], seed)
