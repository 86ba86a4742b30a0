"""Fitted models as modules of plain torch operations, which torch can compile and export."""

from typing import Any, Self

import numpy as np

from ._arrays import Array, Place, to_numpy
from ._engines.trees.state import LEAF, LEVEL_BITS, Routes
from ._tables.schema import QUANTITATIVE, Schema

try:
    import torch
except ImportError as error:
    raise ImportError('to_torch needs torch: pip install "agnostic-dm[torch]".') from error


def _tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(np.array(to_numpy(values), order="C"))


def _bits(values: Array) -> torch.Tensor:
    """float64 as integers, so that `.float()` or `.half()` on the module cannot change a route."""
    return _tensor(to_numpy(values).astype(np.float64).view(np.int64))


class _TableModule(torch.nn.Module):
    """Takes (rows, features). A column of text holds the positions that `encode` gives."""

    def __init__(self, schema: Schema, float32_will_do: bool, **buffers: torch.Tensor) -> None:
        super().__init__()
        self.schema, self.n_features = schema, len(schema.columns)
        self.float32_will_do = float32_will_do
        coded = [i for i, column in enumerate(schema.columns) if column.kind != QUANTITATIVE]
        levels = np.full((len(coded), 1 + max(len(c.levels) for c in schema.columns)), np.inf)
        for values, column in zip(levels, (schema.columns[i] for i in coded), strict=True):
            count = len(column.levels)
            values[:count] = column.levels if column.takes_numbers else range(count)
            if len(set(values[:count])) < count:
                raise ValueError(
                    f"Column {column.name!r} has levels that float64 cannot tell apart. Fit on "
                    "smaller codes, or on text."
                )
        buffers["coded_columns"] = torch.tensor(coded, dtype=torch.int64)
        buffers["levels"] = _bits(np.sort(levels))
        buffers["level_positions"] = _tensor(np.argsort(levels, stable=True))
        for name, values in buffers.items():
            # torch.export.save fails on a module with several empty tensors.
            self.register_buffer(name, values if values.numel() else None)

    def at(self, place: Place) -> Self:
        """On the model's own device if it is torch's, or else on the CPU."""
        return self.to(place.device) if place.library == "torch" else self

    def encode(self, frame: Any) -> torch.Tensor:
        """A pandas or Polars frame as the tensor that the module takes."""
        rows = self.schema.encode_values(self.schema.read_frame(frame))
        for index, column in enumerate(self.schema.columns):
            if column.kind != QUANTITATIVE and column.takes_numbers:
                rows = rows.astype(np.float64, copy=False)
                positions = np.nan_to_num(rows[:, index], nan=-1).astype(int)
                rows[:, index] = np.array([*column.levels, np.nan], np.float64)[positions]
        return torch.from_numpy(rows).to(next(self.buffers()).device)

    def _rows(self, X: torch.Tensor) -> torch.Tensor:
        """In float64, with each level's position for its value, and NaN for an unknown one."""
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise ValueError(f"X must have shape (rows, {self.n_features}); got {tuple(X.shape)}.")
        rows = X.to(torch.float64)
        if self.coded_columns is None:
            return rows
        levels, given = self.levels.view(torch.float64), rows.T[self.coded_columns].contiguous()
        at = torch.searchsorted(levels, given).clamp(max=levels.shape[1] - 1)
        positions = self.level_positions.gather(1, at).to(torch.float64)
        is_known = (levels.gather(1, at) == given) & given.isfinite()
        return rows.index_copy(1, self.coded_columns, torch.where(is_known, positions, torch.nan).T)

    def _result(self, values: torch.Tensor, X: torch.Tensor) -> torch.Tensor:
        is_narrow = self.float32_will_do and X.is_floating_point() and X.dtype != torch.float64
        return values.to(torch.float32 if is_narrow else torch.float64)


class TreesModule(_TableModule):
    """The mean over the trees of the value of each row's leaf."""

    def __init__(
        self, schema: Schema, routes: Routes, values: Array, float32_will_do: bool
    ) -> None:
        starts, feature, threshold, children, missing_left, levels = map(to_numpy, routes[:-1])
        is_leaf, root = children == LEAF, np.repeat(starts[:-1], np.diff(starts))
        super().__init__(
            schema,
            float32_will_do,
            roots=_tensor(starts[:-1]),
            feature=_tensor(np.maximum(feature, 0).astype(np.int64)),
            # A leaf sends every row left, to itself.
            threshold=_bits(np.where(is_leaf, np.inf, threshold)),
            left=_tensor(np.where(is_leaf, np.arange(len(root)), root + children)),
            missing_left=_tensor(missing_left | is_leaf),
            level_keys=_tensor(levels),
            value=_tensor(values),
            # Its length is the depth, so that the state of deeper trees does not load unnoticed.
            steps=torch.arange(routes.depth),
        )

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        rows, keys = self._rows(X), self.level_keys
        thresholds, node = self.threshold.view(torch.float64), self.roots.expand(X.shape[0], -1)
        for _ in range(0 if self.steps is None else self.steps.shape[0]):
            values, threshold = rows.gather(1, self.feature[node]), thresholds[node]
            by_default = values.isnan() | threshold.isnan()
            goes_left = torch.where(by_default, self.missing_left[node], values <= threshold)
            if keys is not None:  # The levels that are listed go the other way than missing values.
                has_level = threshold.isnan() & ~values.isnan()
                key = node * 2**LEVEL_BITS + torch.where(has_level, values, 0).long()
                found = keys[torch.searchsorted(keys, key).clamp(max=keys.shape[0] - 1)]
                goes_left = goes_left ^ (has_level & (found == key))
            node = self.left[node] + (~goes_left).long()
        return self._result(self.value[node].to(torch.float64).mean(dim=1), X)


class PlaneModule(_TableModule):
    """A linear model's fitted values. Gradients flow to the columns of numbers."""

    def __init__(
        self,
        schema: Schema,
        terms: list[tuple[int, int]],
        levels: tuple[tuple[int, ...], ...],
        plane: tuple[Array, Array, Array],
        float32_will_do: bool,
    ) -> None:
        """`terms` and `levels` are the `sources` and `levels` of a `Coding`."""
        known = [(column, code) for column, codes in enumerate(levels) for code in codes]
        point, height, slopes = map(_tensor, plane)
        super().__init__(
            schema,
            float32_will_do,
            terms=torch.tensor(terms, dtype=torch.int64),
            known=torch.tensor(known, dtype=torch.int64).reshape(-1, 2),
            point=point,
            height=height,
            slopes=slopes,
        )

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        design = rows = self._rows(X)
        if self.coded_columns is not None:
            given, level = rows[:, self.terms[:, 0]], self.terms[:, 1]
            n_known = (rows[:, self.known[:, 0]] == self.known[:, 1]).sum(dim=1, keepdim=True)
            design = torch.where(level < 0, given, (given == level).to(torch.float64))
            design = torch.where(n_known == self.coded_columns.shape[0], design, torch.nan)
        return self._result((design - self.point) @ self.slopes.to(torch.float64) + self.height, X)
