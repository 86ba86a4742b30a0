"""A linear model as a sum, with a term for each column and each interaction."""

from typing import Any

from ..._linear.model.fitted import Effect, LinearPredictor, column_effects, product_effects
from .columns import SqlColumn
from .dialects import STANDARD
from .writer import Writer, wanted_position

_MOST_CHARACTERS = 10_000_000  # MariaDB takes a query of 16 MB by default.


def linear_to_sql(
    model: LinearPredictor, output: str, target: Any, feature_names: Any, dialect: Any
) -> str:
    writer = Writer(model, feature_names, dialect)
    position = wanted_position(model, output, target)
    expression = writer.finish(_prediction(model, position, writer))
    _check_size(len(expression))
    return expression


def _prediction(model: LinearPredictor, position: int | None, writer: Writer) -> str:
    """Write the output at `position`, or with None a classifier's label."""
    columns = list(map(writer.column, range(model.n_features)))
    height, effects = column_effects(model)
    products = product_effects(model)

    def fitted(index: int) -> str:
        terms = [_term(*pair, index, writer) for pair in zip(columns, effects, strict=True)]
        for (a, b), effect in products:
            product = (
                f"{_product_factor(columns[a[0]], a[1])} * {_product_factor(columns[b[0]], b[1])}"
            )
            terms.append(_centred(product, effect, index, writer))
        return writer.sum([*terms, writer.literal(height[index])])

    if not model.n_classes:
        return writer.inverse_link(model.link, fitted, 1, position or 0)
    scores, length = [], 0
    for index in range(len(height)):
        scores.append(fitted(index))
        _check_size(length := length + len(scores[-1]))
    if position is None and writer.dialect is STANDARD:  # Then every pair of classes is compared.
        _check_size(model.n_classes**2 // 2 * len("score_0 >= score_1 AND "))
    if position is None or model.link != "identity":
        return writer.inverse_link(model.link, scores.__getitem__, len(scores), position)
    if model.n_classes == 2:  # Half of their gap, kept within 0 and 1.
        gap = f"({scores[position]} - {scores[1 - position]})"
        return f"CASE WHEN {gap} >= 1 THEN 1e0 WHEN {gap} <= -1 THEN 0e0 ELSE (1 + {gap}) / 2 END"
    return writer.let(scores, lambda named: _nearest_probability(named, position, writer))


def _term(column: SqlColumn, effect: Effect, index: int, writer: Writer) -> str:
    """Write one column's effect on the output `index`."""
    if effect.centre is not None:
        return _centred(column.in_units, effect, index, writer)
    values = map(writer.literal, effect.values[:, index])
    clauses = [f"WHEN {column.is_level(code)} THEN {value}" for code, value in enumerate(values)]
    return f"CASE {' '.join(clauses)} END" if clauses else "NULL"


def _centred(value: str, effect: Effect, index: int, writer: Writer) -> str:
    return f"({value} - {writer.literal(effect.centre)}) * {writer.literal(effect.values[index])}"


def _product_factor(column: SqlColumn, code: int) -> str:
    """Write one factor of an interaction: a level's indicator, or with `code` -1 the number."""
    if code < 0:
        return column.in_units
    is_level = code < len(column.column.categories)
    return f"CASE WHEN {column.is_level(code)} THEN 1 ELSE 0 END" if is_level else "0"


def _nearest_probability(scores: list[str], position: int, writer: Writer) -> str:
    """Project onto the simplex: lower all scores alike until the positive ones add up to 1."""
    _check_size(8 * len(scores) * sum(map(len, scores)))  # Each pair writes eight scores.

    def stays_positive(own: str) -> str:
        leads = [f"CASE WHEN {other} > {own} THEN {other} - {own} ELSE 0 END" for other in scores]
        return f"{writer.sum(leads)} < 1"

    kept = [f"CASE WHEN {stays_positive(score)} THEN 1 ELSE 0 END" for score in scores]
    total = writer.sum(list(map("{} * {}".format, scores, kept)))
    return f"{kept[position]} * ({scores[position]} - ({total} - 1) / {writer.sum(kept)})"


def _check_size(n_characters: int) -> None:
    """Refuse too long an expression. Lower bounds are checked too, so none is ever built."""
    if n_characters > _MOST_CHARACTERS:
        raise ValueError(
            f"This model's SQL would be longer than the limit of {_MOST_CHARACTERS:,} characters "
            "(10 MB). Fit on fewer classes, columns or levels, or use to_onnx."
        )
