"""What the SQL of every model is made of: columns, literals, sums and the choice of a label."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._data.schema import QUANTITATIVE
from ..._data.values import DATES, ZONED_DATES, as_category
from ..._model.fitted import FittedModel
from ..._runtime.parameters import bad_parameter, check_choice
from ..._trees.reading.outline import read_names
from .columns import SqlColumn
from .dialects import DIALECTS, SQLITE, STANDARD, Dialect, quoted

# MySQL and Spark read "name" as text. Neither knows a VARCHAR without a length, so both stop here.
_NOT_FOR_MYSQL_OR_SPARK = "WHEN CAST(NULL AS VARCHAR) = '' THEN NULL"
# A date's text begins with its year, unless PostgreSQL has another DateStyle. Then this raises.
_ONLY_WITH_ISO_DATES = (
    "WHEN CAST(SUBSTR(CAST(CAST('2001-02-03' AS DATE) AS VARCHAR), 1, 4) AS INTEGER) = 0 THEN NULL"
)
# Standard SQL compares dates as text, which in SQLite fails for a T or for an offset from UTC.
_SORTS_WRONGLY = "{0} GLOB '????-??-??T*' OR {0} GLOB '*:*[-+]??:??'"

# Databases limit the depth of an expression, and each + is one level. DuckDB also plans a sum in
# time that grows with the cube of its length. And SQLite takes 127 arguments to a function.
GROUP_SIZE = 100


class Writer:
    """Writes one expression, and remembers which columns it reads."""

    def __init__(self, model: FittedModel, feature_names: Any, dialect: Any) -> None:
        if not isinstance(dialect, str | None) or dialect not in DIALECTS:
            raise bad_parameter("dialect", dialect, f"one of {list(DIALECTS)}")
        self.model = model
        self.dialect = DIALECTS[dialect]
        self.names = read_names("feature_names", feature_names, model.schema.names)
        self.used: dict[int, SqlColumn] = {}
        self.namesakes = defaultdict(list)
        for name in self.names:
            self.namesakes[self.dialect.name_key(name)].append(name)
        # SQLite reads TRUE as a column, if the table has one of that name.
        is_shadowed = any(name.lower() in ("false", "true") for name in self.names)
        self.booleans = ("(1 = 0)", "(1 = 1)") if is_shadowed else ("FALSE", "TRUE")

    def column(self, index: int) -> SqlColumn:
        if index not in self.used:
            column = replace(self.model.schema.columns[index], name=self.names[index])
            self._check_name(column.name)
            self.used[index] = SqlColumn(column, self.dialect, self.booleans)
        return self.used[index]

    def _check_name(self, name: str) -> None:
        if not name:
            raise ValueError("A column has no name, which SQL needs. Pass feature_names.")
        if len(alike := self.namesakes[self.dialect.name_key(name)]) > 1:
            raise ValueError(
                f"The database would take {alike[0]!r} and {alike[1]!r} for one column. Rename "
                "one in the table, and pass feature_names."
            )
        if self.dialect is DIALECTS["spark"] and "${" in name:
            raise ValueError(
                f"Spark would substitute a variable in the name {name!r}. Rename the column in "
                "the table, and pass feature_names."
            )

    def literal(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return self.booleans[bool(value)]
        if isinstance(value, np.timedelta64):  # NumPy counts it among the integers.
            return self.dialect.text(str(as_category(value)))
        if isinstance(value, int | np.integer):
            return str(int(value))
        if isinstance(value, float | np.floating):
            return self.dialect.number(float(value))
        return self.dialect.text(str(value))

    def sum(self, terms: Sequence[str], longest: int = GROUP_SIZE) -> str:
        """Add from left to right, as `predict` does, or in groups if there are over `longest`."""
        if len(terms) > longest:
            return self.sum([self.sum(group) for group in _groups(terms)])
        return "(" + "\n+ ".join(terms) + ")"

    def greatest(self, values: Sequence[str]) -> str:
        if len(values) > GROUP_SIZE:
            return self.greatest([self.greatest(group) for group in _groups(values)])
        return f"{self.dialect.greatest}({', '.join(values)})" if len(values) > 1 else values[0]

    def let(self, values: list[str], body: Callable[[list[str]], str]) -> str:
        """Name the values in a subquery if the database can, so that each is written once."""
        if self.dialect.subquery is None:
            return body(values)
        stem = "score_"
        while any(name.lower().startswith(stem) for name in self.names):
            stem += "_"
        aliases = [f"{stem}{index}" for index in range(len(values))]
        named = ",\n".join(map("{} AS {}".format, values, aliases))
        return f"(SELECT {body(aliases)} FROM ({self.dialect.subquery.format(named)}) AS {stem})"

    def ascending(self, values: list[str], position: int) -> str:
        """Write the value that would stand at `position` if the values were sorted."""

        def rank(names: list[str], own: int) -> str:
            tests = [
                f"{name} {'<=' if at < own else '<'} {names[own]}" for at, name in enumerate(names)
            ]
            return self.sum(
                [f"CASE WHEN {test} THEN 1 ELSE 0 END" for test in tests[:own] + tests[own + 1 :]]
            )

        def choose(names: list[str]) -> str:
            ranks = [rank(names, own) for own in range(len(names))]
            return f"CASE {position} {_clauses(ranks, names)} END"

        return self.let(values, choose)

    def likeliest(self, scores: list[str]) -> str:
        """Write the first class with the highest score, which is NULL if the scores are NULL."""
        labels = list(map(self.literal, to_numpy(self.model.classes)))
        if len(labels) <= 2:
            outcomes = _clauses(self.booleans, [labels[0], labels[-1]])
            return f"CASE ({scores[-1]} > {scores[0]}) {outcomes} END"
        if self.dialect.likeliest:
            return self.dialect.likeliest.format(", ".join(labels), ", ".join(scores))
        if self.dialect.greatest:
            return f"CASE {self.greatest(scores)} {_clauses(scores, labels)} END"

        def choose(names: list[str]) -> str:
            tests = [
                " AND ".join(f"{own} >= {later}" for later in names[at:])
                for at, own in enumerate(names)
            ]
            return f"CASE {_clauses(tests, labels)} END"

        return self.let(scores, choose)

    def inverse_link(
        self, link: str, raw: Callable[[int], str], n_raw: int, position: int | None
    ) -> str:
        """Write the prediction at `position`, or with None the label. `raw` writes a raw score."""
        exp = self.dialect.exp.format
        if position is None:
            return self.likeliest(["0"] * (link == "logit") + list(map(raw, range(n_raw))))
        if link == "logit":
            return f"1 / (1 + {exp('-' * position + raw(0))})"
        if link == "sorted":
            return self.ascending(list(map(raw, range(n_raw))), position)
        own = raw(position)
        if link == "softmax":
            others = [exp(f"{raw(index)} - {own}") for index in range(n_raw) if index != position]
            return f"1 / (1 + {self.sum(others)})"
        return f"EXP({own})" if link == "log" else own

    def finish(self, expression: str) -> str:
        """Put the guards of the columns that were read in front of `expression`."""
        columns = [self.used[index] for index in sorted(self.used)]
        opening = "".join(f"  {guard}\n" for guard in _guards(columns, self.dialect))
        if not opening:
            return expression
        if expression.startswith("CASE\n"):  # A single tree is a list of WHENs already.
            return expression.replace("\n", "\n" + opening, 1)
        return f"CASE\n{opening}  ELSE {expression}\nEND"


def wanted_position(model: FittedModel, output: str, target: Any) -> int | None:
    """Return the position of the wanted output, or None for a classifier's label."""
    check_choice("output", output, ("prediction", "probability")[: 1 + bool(model.n_classes)])
    if output == "probability" or not model.n_classes:
        return model.output_position(target)
    if target is not None:
        raise bad_parameter("target", target, f"None with output={output!r}")
    return None


def _guards(columns: list[SqlColumn], dialect: Dialect) -> list[str]:
    """Write the clauses that open the outermost CASE, to raise where a value would be misread.

    No row meets one: each either raises or is passed over.
    """
    if dialect is not STANDARD:
        return [
            _raise_if(test, column.column.name, message, dialect)
            for column in columns
            for test, message in column.faults
        ]
    if not columns:
        return []
    # SQLite reads "name" as text if there is no such column, but raises for `name`.
    names = [quoted(column.column.name, SQLITE.quote) for column in columns]
    for_sqlite = [f"WHEN NULL IN ({', '.join(names)}) THEN NULL"]
    for name, column in zip(names, columns, strict=True):
        has_clock = column.column.kind == QUANTITATIVE and column.column.unit != "day"
        if column.time == ZONED_DATES or (column.time == DATES and has_clock):
            test = f"({_SORTS_WRONGLY.format(name)}) AND {name} NOT GLOB '* *+00:00'"
            for_sqlite.append(_raise_if(test, column.column.name, "needs dialect=sqlite", SQLITE))
    for_dates = [_ONLY_WITH_ISO_DATES] * any(column.time == DATES for column in columns)
    return [_NOT_FOR_MYSQL_OR_SPARK, *for_dates, _only_in_sqlite(" ".join(for_sqlite))]


def _raise_if(test: str, name: str, message: str, dialect: Dialect) -> str:
    """Write a clause that raises. It reads the column, so no planner evaluates it before `test`."""
    assert dialect.raises
    text = dialect.text(f"Column {name} {message}; found ")
    error = dialect.raises.format(quoted(name, dialect.quote), text)
    return f"WHEN CASE WHEN {test} THEN {error} END THEN NULL"


def _only_in_sqlite(clauses: str) -> str:
    """Put `clauses` in a nested comment, which SQLite alone ends at the first */.

    A name may itself hold /* or */. So enough comments are opened that no name can close them all,
    and those still open are closed behind a --, where SQLite does not look.
    """
    marks = re.findall(r"/\*|\*/", clauses)
    opening, closing = "/* " * (1 + marks.count("*/")), " */" * (1 + marks.count("/*"))
    return f"/* for SQLite {opening}*/ {clauses} --{closing}"


def _groups(items: Sequence[str]) -> list[Sequence[str]]:
    return [items[at : at + GROUP_SIZE] for at in range(0, len(items), GROUP_SIZE)]


def _clauses(tests: Sequence[str], results: Sequence[str]) -> str:
    return " ".join(map("WHEN {} THEN {}".format, tests, results))
