"""Fitted models as modules of plain torch operations, which torch can compile and export.

Pickles name this module, its two public classes and `_require_same_meaning`, and every `state_dict`
names the tables, so those names must stay. It is a folder of its own because it imports
`migrations`, which imports the files of `_export`.
"""

import hashlib
import json
from typing import Any

import numpy as np

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.torch_quirks import is_mps
from ..._data.schema import QUANTITATIVE
from ..._engines.contract.tree_rules import goes_left
from ..._engines.contract.tree_state import CATEGORY_BITS, LEAF
from ..._linear.model.fitted import FittedLinearModel, LinearPredictor, signed_scores
from ..._model.fitted import FittedModel
from ..._model.links import INVERSE_LINKS
from ..._trees.fitted.model import FittedTrees
from ..._trees.fitted.nodes import as_routes
from ..migrations import open_module, open_state_dict

try:
    import torch
except ImportError as error:
    raise ImportError('to_torch needs torch: pip install "agnostic-dm[torch]".') from error


_STANDARD_TORCH = namespace(torch.zeros(0, device="cpu"))
_NOT_SAVED = ("integer_levels",)  # They follow from the levels, which must be the same anyway.
_OPTIONAL = ("level_keys", "steps")  # Trees without lists of levels, or without splits, have none.


class _TableModule(torch.nn.Module):
    """A module that takes (rows, features). A column of text holds the codes from `encode`.

    Its tensors, the *tables*, move with it and are in its `state_dict`. But they are no buffers,
    because code that averages a network's buffers would round the integers among them.
    """

    _of_any_length: tuple[str, ...] = ()  # the tables whose length a `state_dict` may change

    def __init__(
        self, model: FittedModel, float32_will_do: bool, link: str, **tables: torch.Tensor
    ) -> None:
        """Keep the model's `tables`, and those that turn levels into their codes."""
        super().__init__()
        schema = model.schema
        self.schema = schema
        self.n_features = len(schema.columns)
        self.float32_will_do = float32_will_do
        self.link = link
        self.expected_fingerprints = _fingerprints(model, float32_will_do, link)
        tables["fingerprints"] = _integers(list(self.expected_fingerprints.values()))
        coded = [i for i, column in enumerate(schema.columns) if column.kind != QUANTITATIVE]
        # One row of levels for each coded column, padded with at least one infinity.
        categories = np.full(
            (len(coded), 1 + max(len(c.categories) for c in schema.columns)), np.inf
        )
        for values, column in zip(categories, (schema.columns[i] for i in coded), strict=True):
            count = len(column.categories)
            values[:count] = column.levels_as_floats() if column.takes_numbers else range(count)
        # The rows of `levels` that have infinity as a level, and not only as padding.
        self.with_infinity = tuple(
            row for row, index in enumerate(coded) if np.inf in schema.columns[index].categories
        )
        tables["coded_columns"] = _integers(coded)
        tables["levels"] = _bits(np.sort(categories))
        tables["level_positions"] = _tensor(np.argsort(categories, stable=True))
        if (np.isfinite(categories) & (np.abs(categories) >= 2**53)).any():
            levels = [schema.columns[i].categories for i in coded]
            tables["integer_levels"] = _as_int64(levels, categories.shape)
        self.table_names = tuple(tables)
        for name, values in tables.items():  # torch.export.save fails on several empty tensors.
            setattr(self, name, values if values.numel() else None)
        if model.place.library == "torch" and not is_mps(model.place):
            self.to(model.place.device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(open_module(state))

    @property
    def _tables(self) -> dict[str, torch.Tensor]:
        found = {name: getattr(self, name) for name in self.table_names}
        return {name: values for name, values in found.items() if values is not None}

    @property
    def _device(self) -> torch.device:
        return next(iter(self._tables.values())).device

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        for name, values in self._tables.items():
            setattr(self, name, fn(values))
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Save copies, since some code averages a `state_dict` in place."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, values in self._tables.items():
            if name not in _NOT_SAVED:
                destination[prefix + name] = values.clone()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Take all the tables or none. Trees of another size replace those that are here."""
        *_, missing, _, errors = rest
        if "fingerprints" in self.table_names:  # A module pickled in version 1 has none.
            _require_same_meaning(self, state_dict, prefix)
        names = [name for name in self.table_names if name not in _NOT_SAVED]
        found = {name: state_dict.pop(prefix + name, None) for name in names}
        super()._load_from_state_dict(state_dict, prefix, *rest)
        if lacking := [n for n in self._tables if found.get(n, 0) is None and n not in _OPTIONAL]:
            missing.extend(prefix + name for name in lacking)
        elif unlike := [name for name in names if not self._can_take(name, found[name])]:
            errors.append(f"size mismatch for {prefix}{unlike[0]}: it is of another kind of model.")
        else:
            for name, values in found.items():
                dtype = getattr(getattr(self, name), "dtype", torch.int64)
                copy = (
                    None if values is None else values.detach().to(self._device, dtype, copy=True)
                )
                setattr(self, name, copy)

    def _can_take(self, name: str, values: torch.Tensor | None) -> bool:
        own = getattr(self, name)
        if own is None or values is None:
            return own is values or name in _OPTIONAL
        first = int(name in self._of_any_length)
        return own.shape[first:] == values.shape[first:]

    def encode(self, frame: Any) -> torch.Tensor:
        """Return a pandas or Polars frame as the tensor that the module takes."""
        rows = self.schema.encode_frame(frame)
        for index, column in enumerate(self.schema.columns):
            if column.kind != QUANTITATIVE and column.takes_numbers:
                rows = rows.astype(np.float64, copy=False)
                positions = np.nan_to_num(rows[:, index], nan=-1).astype(int)
                rows[:, index] = np.array([*column.categories, np.nan], np.float64)[positions]
        return torch.from_numpy(rows).to(self._device)

    def _rows(self, X: torch.Tensor) -> torch.Tensor:
        """Return `X` in float64, with each level's code for its value, and NaN if unknown."""
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise ValueError(f"X must have shape (rows, {self.n_features}); got {tuple(X.shape)}.")
        if X.is_mps:
            raise TypeError(
                "This module computes in float64, which MPS lacks. Run it on the CPU, or use the "
                "estimator's own predict."
            )
        rows = X.to(torch.float64)
        if self.coded_columns is None:
            return rows
        categories = _floats(self.levels)
        values = rows.T[self.coded_columns].contiguous()
        at = _first_not_below(categories, values)
        positions = self.level_positions.gather(1, at).to(torch.float64)
        is_level = categories.gather(1, at) == values
        is_known = is_level & (values < torch.inf)
        for row in self.with_infinity:
            is_known[row] = is_level[row]
        if hasattr(self, "integer_levels") and not X.is_floating_point():
            # Beyond 2**53, float64 may round an unknown integer to a level.
            exact = self.integer_levels.gather(1, positions.long())
            is_known = is_known & (exact == X.long().T[self.coded_columns])
        return rows.index_copy(1, self.coded_columns, torch.where(is_known, positions, torch.nan).T)

    def _result(self, values: torch.Tensor, X: torch.Tensor) -> torch.Tensor:
        is_float32 = self.float32_will_do and X.is_floating_point() and X.dtype != torch.float64
        return values.to(torch.float32 if is_float32 else torch.float64)


class TreesModule(_TableModule):
    """A tree, a forest or a boosted model. It routes all rows down all trees, depth by depth."""

    _of_any_length = "roots", "feature", "threshold", "left", "missing_left", "value", *_OPTIONAL

    def __init__(self, model: FittedTrees) -> None:
        routes = as_routes(model.trees)
        starts, feature, threshold, children, missing_left, categories = map(to_numpy, routes[:-1])
        # The mean of these over the trees is the combination of the leaves.
        scale, offset, link, cycle = model.combination
        tree = np.repeat(np.arange(model.trees.n_trees), np.diff(starts))
        values = to_numpy(model.trees.values) * (model.trees.n_trees // cycle / scale)
        values += np.reshape(offset, (cycle, -1))[tree % cycle] if offset else 0
        is_leaf = children == LEAF
        root = starts[tree]
        super().__init__(
            model,
            model.float32_will_do,
            link,
            roots=_tensor(starts[:-1]),
            feature=_tensor(np.maximum(feature, 0).astype(np.int64)),
            # A leaf sends every row left, to itself.
            threshold=_bits(np.where(is_leaf, np.inf, threshold)),
            left=_tensor(np.where(is_leaf, np.arange(len(root)), root + children)),
            missing_left=_tensor(missing_left | is_leaf),
            level_keys=_tensor(categories),
            value=_tensor(values if model.output_names else values[:, 0]),
            steps=_integers(range(routes.depth)),  # Its length is the depth.
        )
        self.cycle = cycle

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        rows = self._rows(X)
        splits = self.feature, _floats(self.threshold), self.left, self.missing_left
        node = self.roots.expand(X.shape[0], -1).contiguous()
        step = _step_down if torch.compiler.is_exporting() else _shared_step_down
        for _ in range(0 if self.steps is None else self.steps.shape[0]):
            node = step(node, rows, splits, self.level_keys)
        values = self.value[node].to(torch.float64)
        if self.cycle > 1:
            values = values.reshape(X.shape[0], self.roots.shape[0] // self.cycle, self.cycle)
        return self._result(INVERSE_LINKS[self.link](_STANDARD_TORCH, values.mean(dim=1)), X)


def _step_down(node: torch.Tensor, rows: torch.Tensor, splits: tuple, keys: Any) -> torch.Tensor:
    """Move each row one level down each tree. `node` is (rows, trees)."""
    feature, threshold, left, missing_left = (part[node] for part in splits)
    values = rows.gather(1, feature)
    is_ordered = ~(values.isnan() | threshold.isnan())
    is_listed = torch.zeros_like(is_ordered)
    if keys is not None:
        has_category = threshold.isnan() & ~values.isnan()
        key = node * 2**CATEGORY_BITS + torch.where(has_category, values, 0).long()
        is_listed = has_category & (keys[_first_not_below(keys, key)] == key)
    return left + (~goes_left(is_ordered, values <= threshold, is_listed, missing_left)).long()


# Compiled once, however deep the trees are.
_shared_step_down = torch.compiler.nested_compile_region(_step_down)


class PlaneModule(_TableModule):
    """A linear model's predictions. Gradients flow to the columns of numbers."""

    def __init__(self, model: LinearPredictor) -> None:
        known = [(column, c) for column, codes in enumerate(model.coded_categories) for c in codes]
        point, height, slopes = map(_tensor, model.plane)
        is_flat = model.coefficients.ndim == 1 and not model.n_classes
        if model.n_classes and isinstance(model, FittedLinearModel) and model.penalty:
            height, slopes = signed_scores(height), signed_scores(slopes)
            is_flat = model.n_classes == 2
        if is_flat:
            height = height[0]
            slopes = slopes[:, 0]
        super().__init__(
            model,
            model.coefficients.dtype == model.place.xp.float32,
            model.link,
            terms=_integers(model.coding.sources),
            products=_integers(model.coding.products),
            known=_integers(known).reshape(-1, 2),
            point=point,
            height=height,
            slopes=slopes,
        )

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        design = rows = self._rows(X)
        if self.coded_columns is not None:
            n_known = (rows[:, self.known[:, 0]] == self.known[:, 1]).sum(dim=1, keepdim=True)
            is_known = n_known == self.coded_columns.shape[0]
            design = torch.where(is_known, _terms(rows, self.terms), torch.nan)
        if self.products is not None:
            products = _terms(rows, self.products[:, 0]) * _terms(rows, self.products[:, 1])
            design = torch.cat([design, products], 1)
        raw = (design - self.point) @ self.slopes.to(torch.float64) + self.height
        return self._result(INVERSE_LINKS[self.link](_STANDARD_TORCH, raw), X)


def _terms(rows: torch.Tensor, sources: torch.Tensor) -> torch.Tensor:
    """Return the design's columns. A source is (column, level); level -1 means the number."""
    values, category = rows[:, sources[:, 0]], sources[:, 1]
    return torch.where(category < 0, values, (values == category).to(torch.float64))


def _fingerprints(model: FittedModel, *outputs: Any) -> dict[str, int]:
    """Hash what gives the tables their meaning but is not in them, such as the columns' names."""
    columns = model.schema.columns
    if isinstance(model, FittedTrees) and model.is_boosted and model.n_targets > 1:
        outputs += (model.n_targets,)
    parts = {
        "column names": [model.schema.named, model.schema.names],
        "levels": [(column.kind, column.categories) for column in columns],
        "time units": [column.time and (column.time, column.unit) for column in columns],
        "classes": model.class_names,
        "kinds of output": outputs,
    }
    digests = (hashlib.sha256(json.dumps(part).encode()).digest() for part in parts.values())
    return {name: int.from_bytes(digest[:7]) for name, digest in zip(parts, digests, strict=True)}


def _require_same_meaning(module: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Refuse, before any table changes, a state whose numbers mean something else here."""
    expected = module.expected_fingerprints
    own = torch.tensor(list(expected.values()), device=module.fingerprints.device)
    open_state_dict(state, prefix, own)  # `state` is torch's copy of the caller's dict.
    found = state[f"{prefix}fingerprints"].tolist()
    pairs = zip(expected.items(), found, strict=True)
    if changed := [name for (name, ours), theirs in pairs if ours != theirs]:
        raise RuntimeError(
            f"This state_dict is of a model with other {' and '.join(changed)} than this module "
            "has. Store that model with adm.save, and call to_torch() on what adm.load returns."
        )


def _tensor(values: Array) -> torch.Tensor:
    """Copy to a tensor on the host, whatever torch's default device is."""
    return torch.from_numpy(np.array(to_numpy(values), order="C"))


def _integers(values: Any) -> torch.Tensor:
    return _tensor(np.array(values, np.int64))


def _as_int64(levels: list[tuple], shape: tuple[int, ...]) -> torch.Tensor:
    """Put each column's levels in a row of int64. Unsigned ones wrap; text becomes its position."""
    table = np.zeros(shape, np.uint64)
    for row, own in zip(table, levels, strict=True):
        row[: len(own)] = [v % 2**64 if isinstance(v, int) else at for at, v in enumerate(own)]
    return _tensor(table.view(np.int64))


def _bits(values: Array) -> torch.Tensor:
    """Store float64 as int64, so that `.float()` or `.half()` on a module cannot change a route."""
    return _tensor(to_numpy(values).astype(np.float64).view(np.int64))


def _floats(bits: torch.Tensor) -> torch.Tensor:
    """Undo `_bits`. ONNX cannot reinterpret bits, so for it the fields are taken apart."""
    if not torch.onnx.is_in_onnx_export():
        return bits.view(torch.float64)
    magnitude = bits & (2**63 - 1)
    exponent, fraction = magnitude // 2**52, magnitude % 2**52
    significand = (fraction + (exponent > 0) * 2**52).double() / 2**52
    values = significand * torch.pow(torch.full_like(significand, 2), exponent.clamp(min=1) - 1023)
    return torch.where((exponent == 2047) & (fraction > 0), torch.nan, values) * bits.sign()


def _first_not_below(ascending: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Do `searchsorted`, clipped to the last position. For ONNX, which lacks it, bisect."""
    last = int(ascending.shape[-1]) - 1
    if not torch.onnx.is_in_onnx_export():
        return torch.searchsorted(ascending, values).clamp(max=last)
    at = torch.zeros_like(values, dtype=torch.int64)
    for bit in reversed(range(last.bit_length())):
        probe = (at + (2**bit - 1)).clamp(max=last)
        found = ascending[probe] if ascending.ndim == 1 else ascending.gather(1, probe)
        at = at + (found < values) * 2**bit
    return at.clamp(max=last)
