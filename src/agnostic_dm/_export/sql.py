"""Forests, boosted and linear models in SQL: sums, with a term for each tree or column."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._model.fitted import FittedModel
from .._runtime.parameters import bad_parameter, check_choice
from ..linear.effects import Effect, column_effects, product_effects
from ..linear.plane import FittedPlane
from ..tree.fitted.model import FittedTrees
from ..tree.reading.outline import Outline, read_names
from ..tree.reading.sql import case_writer
from ..tree.reading.sql_conditions import SqlColumn
from ..tree.reading.sql_values import double, literal

MOST_LEAVES = 50_000
MOST_LEAVES_WRITTEN = 1_000_000  # A forest's trees are written once for each class.
_LONGEST_SUM = 100  # Databases limit the depth of an expression, and each + is one level.


def ensemble_to_sql(model: FittedTrees, output: str, target: Any, feature_names: Any) -> str:
    position = _wanted(model, output, target)
    scale, offset, link, cycle = model.combination
    n_leaves = (model.trees.node_count + model.trees.n_trees) // 2
    n_written = n_leaves * (model.trees.values.shape[1] if position is None else 1)
    if n_leaves > MOST_LEAVES or n_written > MOST_LEAVES_WRITTEN:
        raise ValueError(
            f"This model has {n_leaves:,} leaves. SQL takes {MOST_LEAVES:,}, and for a forest's "
            f"labels {MOST_LEAVES_WRITTEN:,} leaves times classes. Fit fewer or smaller trees, "
            "or use to_onnx."
        )
    outline = Outline.of(model, feature_names)
    write = case_writer(outline)

    def raw(index: int) -> str:
        roots = outline.skeleton.roots[index % cycle :: cycle]
        total = _sum([write(root, outline.values[:, index // cycle]) for root in roots.tolist()])
        total = total if scale == 1 else f"{total} / {double(float(scale))}"
        return f"({total} + {double(offset[index])})" if offset else total

    names = [column.name for column in outline.columns]
    if link == "logit":
        if position is None:
            return _likeliest(model, ["0", raw(0)], names)
        return f"1 / (1 + EXP({'-' * position}{raw(0)}))"
    if position is None:
        return _likeliest(model, list(map(raw, range(model.n_raw))), names)
    if link == "softmax":
        scores = list(map(raw, range(model.n_raw)))
        return _let(
            scores, names, lambda s: f"1 / {_sum([f'EXP({x} - {s[position]})' for x in s])}"
        )
    return f"EXP({raw(position)})" if link == "log" else raw(position)


def plane_to_sql(model: FittedPlane, output: str, target: Any, feature_names: Any) -> str:
    position = _wanted(model, output, target)
    names = read_names("feature_names", feature_names, model.schema.names)
    pairs = zip(model.schema.columns, names, strict=True)
    columns = [SqlColumn(replace(column, name=name)) for column, name in pairs]
    height, effects = column_effects(model)

    def fitted(index: int) -> str:
        terms = [_term(*pair, index) for pair in zip(columns, effects, strict=True)]
        for (a, b), effect in product_effects(model):
            product = f"{_factor(columns[a[0]], a[1])} * {_factor(columns[b[0]], b[1])}"
            terms.append(
                f"({product} - {literal(effect.centre)}) * {_number(effect.values[index])}"
            )
        return _sum([*terms, _number(height[index])])

    if not model.n_classes:
        return fitted(position or 0)
    scores = list(map(fitted, range(model.n_classes)))
    if position is None:
        return _likeliest(model, scores, names)
    if model.n_classes == 2:  # Half of their gap, kept within 0 and 1.
        gap = f"({scores[position]} - {scores[1 - position]})"
        return f"CASE WHEN {gap} >= 1 THEN 1e0 WHEN {gap} <= -1 THEN 0e0 ELSE (1 + {gap}) / 2 END"
    return _let(scores, names, lambda s: _nearest_probability(s, position))


def _wanted(model: FittedModel, output: str, target: Any) -> int | None:
    """The position of the output, or None for the label."""
    check_choice("output", output, ("prediction", "probability")[: 1 + bool(model.n_classes)])
    if output == "probability" or not model.n_classes:
        return model.output_position(target)
    if target is not None:
        raise bad_parameter("target", target, f"None with output={output!r}")
    return None


def _number(value: float) -> str:
    return "NULL" if np.isnan(value) else double(float(value))


def _factor(column: SqlColumn, code: int) -> str:
    if code < 0:
        return column.in_units
    is_level = code < len(column.column.categories)
    return f"CASE WHEN {column.is_level(code)} THEN 1 ELSE 0 END" if is_level else "0"


def _term(column: SqlColumn, effect: Effect, index: int) -> str:
    if effect.centre is not None:
        return f"({column.in_units} - {_number(effect.centre)}) * {_number(effect.values[index])}"
    values = map(_number, effect.values[:, index])
    clauses = [f"WHEN {column.is_level(code)} THEN {value}" for code, value in enumerate(values)]
    return f"CASE {' '.join(clauses)} END" if clauses else "NULL"


def _sum(terms: Sequence[str]) -> str:
    while len(terms) > _LONGEST_SUM:
        terms = [_sum(terms[at : at + _LONGEST_SUM]) for at in range(0, len(terms), _LONGEST_SUM)]
    return "(" + "\n+ ".join(terms) + ")"


def _let(values: list[str], taken: list[str], body: Callable[[list[str]], str]) -> str:
    """A subquery names the values, so that none is written or worked out twice."""
    stem = "score_"
    while any(name.lower().startswith(stem) for name in taken):
        stem += "_"
    aliases = [f"{stem}{index}" for index in range(len(values))]
    named = ",\n".join(f"{value} AS {alias}" for value, alias in zip(values, aliases, strict=True))
    return f"(SELECT {body(aliases)} FROM (SELECT {named}) AS {stem})"


def _likeliest(model: FittedModel, scores: list[str], taken: list[str]) -> str:
    """The first of the classes with the highest score."""
    labels = list(map(literal, to_numpy(model.classes)))
    if len(labels) <= 2:
        outcomes = f"WHEN TRUE THEN {labels[-1]} WHEN FALSE THEN {labels[0]}"
        return f"CASE {scores[-1]} > {scores[0]} {outcomes} END"

    def choose(names: list[str]) -> str:
        tests = (
            " AND ".join(f"{own} >= {later}" for later in names[i:]) for i, own in enumerate(names)
        )
        return f"CASE {' '.join(map('WHEN {} THEN {}'.format, tests, labels))} END"

    return _let(scores, taken, choose)


def _nearest_probability(scores: list[str], position: int) -> str:
    """All scores are lowered alike, until those still above 0 add up to 1."""

    def stays_positive(own: str) -> str:
        leads = [f"CASE WHEN {other} > {own} THEN {other} - {own} ELSE 0 END" for other in scores]
        return f"{_sum(leads)} < 1"

    kept = [f"CASE WHEN {stays_positive(score)} THEN 1 ELSE 0 END" for score in scores]
    total = _sum([f"{score} * {is_kept}" for score, is_kept in zip(scores, kept, strict=True)])
    return f"{kept[position]} * ({scores[position]} - ({total} - 1) / {_sum(kept)})"
