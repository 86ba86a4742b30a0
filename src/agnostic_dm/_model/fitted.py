"""A fitted model is a frozen value. Predicting, explaining and exporting are functions of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import (
    Array,
    Place,
    caller_home,
    copy_of,
    detach,
    home_of,
    map_arrays,
    place_named,
    place_of,
    to_numpy,
    viewed,
)
from .._arrays.jax_results import require_exact_labels
from .._data.arrays import as_matrix, check_matrix_shape
from .._data.dataset import CLASSES, NUMBERS, Dataset, Task, with_targets
from .._data.matching import label_positions
from .._data.schema import Schema
from .._data.targets import is_text
from .._runtime.callers import estimator_in_use
from .._runtime.parameters import bad_parameter, check_integer


class Encoded(NamedTuple):
    """Rows that hold positions for categories already, and need no reading."""

    rows: Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel(ABC):
    """What every fitted model has. Its arrays are at one place, but for labels of text."""

    schema: Schema
    engine: str  # that fitted it
    classes: Array | None = None
    home: Place | None = None  # where its caller's arrays live, if it works on views of them

    @property
    @abstractmethod
    def anchor(self) -> Array:
        """Any one of the model's arrays, which tells where all of them are."""

    @property
    @abstractmethod
    def n_targets(self) -> int:
        """The number of columns of `y`."""

    @property
    def place(self) -> Place:
        return place_of(self.anchor)

    @property
    def is_on_dask(self) -> bool:
        """Whether it holds Dask arrays, and so takes Dask queries by itself."""
        return False

    @property
    def n_features(self) -> int:
        return len(self.schema.columns)

    @property
    def feature_names(self) -> np.ndarray | None:
        return np.array(self.schema.names, object) if self.schema.named else None

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 for a regressor."""
        return 0 if self.classes is None else self.classes.shape[0]

    @property
    def class_names(self) -> list[str]:
        return [] if self.classes is None else list(map(str, to_numpy(self.classes)))

    @property
    def task(self) -> Task:
        return Task(CLASSES if self.n_classes else NUMBERS, self.classes)

    def read_rows(self, X: Any, *, allow_none: bool = True) -> Array:
        """Return `X` as a matrix of numbers with the model's columns, at the model's place."""
        if isinstance(X, Encoded):
            return X.rows
        if table := self.schema.table_of(X):
            check_matrix_shape("X", (table.n_rows, 1), allow_no_rows=allow_none)
            rows = self.schema.encode_frame(table)
            self.require_same_place(rows)
            return rows
        X = detach(as_matrix("X", X, allow_no_rows=allow_none))
        self.require_same_place(X)
        if X.shape[1] != self.n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, but {estimator_in_use()[0]} is expecting "
                f"{self.n_features} features as input."
            )
        return self.schema.encode_array(X)

    def read(self, X: Any, y: Any, sample_weight: Any = None, allow_nan: bool = False) -> Dataset:
        """Read further rows with their targets, and code them as the training data was."""
        task = self.task._replace(allow_nan=allow_nan)
        data = with_targets(
            self.read_rows(X, allow_none=False), self.schema, y, sample_weight, task
        )
        if data.n_targets != self.n_targets:
            raise ValueError(
                f"y has {data.n_targets} targets, but the model predicts {self.n_targets}."
            )
        return data

    def require_same_place(self, X: Array) -> None:
        of_rows = caller_home() or place_of(X)
        own = self.home or self.place
        if of_rows != own:
            argument = '"numpy"' if of_rows.xp is np else "X"
            raise ValueError(
                f"In {estimator_in_use()[1]}, X is on {of_rows} but the model is on "
                f"{own}; both must use the same namespace and device. "
                f"Move the model with model = model.to({argument})."
            )

    def output_position(self, target: Any) -> int:
        """Return the column of outputs that `target` means: a label, or one of several targets."""
        if self.classes is None:
            is_plain = target is None and self.n_targets == 1
            return 0 if is_plain else check_integer("target", target, 0, self.n_targets - 1)
        if target is None and self.n_classes <= 2:
            return self.n_classes - 1
        if (position := label_positions(self.classes, [target])[0]) >= 0:
            return position
        raise bad_parameter(
            "target", target, f"one of the classes {to_numpy(self.classes).tolist()}"
        )

    def to(self, place: Place) -> Self:
        return copy_to(place, self)

    def with_home(self, home: Place | None) -> Self:
        if home is not None and self.classes is not None:
            require_exact_labels(self.classes)
        return self if home == self.home else replace(self, home=home)

    def moved(self, where: Any) -> Self:
        """Return a copy for callers at `where`: an array, a torch device or its name, or NumPy."""
        return self.to(place_named(viewed(where))).with_home(home_of(where))


def copy_to(place: Place, value: Any) -> Any:
    def move(array: Array) -> Array:
        return array.copy() if is_text(array) else copy_of(place.asarray(array))

    return map_arrays(move, value)
