"""Rules and SQL send every row where `predict` does."""

import ast
import json
import operator
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

from .tables import SIZES, awkward_table

TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d{4}-\d\d-\d\d(?: [\d:.+]+)?"""
    r"|-?\d+ (?:days?|[mun]?s)\b|[(){},]|[^\s(){},]+"
)
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARE |= {"=": operator.eq, "!=": operator.ne}


def meets(rule, row):
    """Read a rule as the manual describes it. `row` has None for missing."""
    parts = [[]]
    for token in TOKEN.findall(rule):
        if token == "and":
            parts.append([])
        elif token not in "(){},":
            parts[-1].append(token)
    return all(meets_condition(part, row) for part in parts)


def meets_condition(words, row):
    or_missing = words[-2:] == ["or", "missing"]
    words = words[:-2] if or_missing else words
    is_range = len(words) == 5 and words[3] in COMPARE
    name = words[2 if is_range else 0]
    name = json.loads(name) if name.startswith('"') else name
    value = row[name]
    if words[1] == "is":
        return (value is None) == (words[2] == "missing")
    if value is None:
        return or_missing
    if "in" in words[1:3]:
        listed = map(ast.literal_eval, words[words.index("in") + 1 :])
        return (value in listed) == (words[1] == "in")

    def read(word):
        is_time = isinstance(value, pd.Timestamp | pd.Timedelta)
        found = value if word is None else (type(value) if is_time else ast.literal_eval)(word)
        return SIZES.index(found) if name == "size" else found

    terms = [read(None if i == 2 * is_range else w) for i, w in enumerate(words) if i % 2 == 0]
    return all(COMPARE[sign](*terms[i : i + 2]) for i, sign in enumerate(words[1::2]))


def records(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def in_sqlite(expression, rows):
    def stored(value):
        if isinstance(value, pd.Timestamp):
            return str(value.tz_convert("UTC") if value.tz else value)
        return value.total_seconds() if isinstance(value, pd.Timedelta) else value

    names = ", ".join('"' + name.replace('"', '""') + '"' for name in rows[0])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        insert = f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})"
        database.executemany(insert, [list(map(stored, row.values())) for row in rows])
        return [found for (found,) in database.execute(f"SELECT {expression} FROM t")]


@pytest.fixture(scope="module", params=range(3))
def fitted(request):
    model = adm.DecisionTreeClassifier().fit(*awkward_table(request.param))
    return model, *awkward_table(request.param + 10, 150, unseen=True)


@pytest.mark.long
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(fitted):
    model, X, _ = fitted
    rules = model.rules()
    for row, leaf in zip(records(X), model.apply(X), strict=True):
        row |= {name: None for name in ("and", "size") if row[name] in ("Nowhere", "vast")}
        assert [
            at for at, rule in zip(rules.leaf, rules.rule, strict=True) if meets(rule, row)
        ] == [leaf]


def test_sql_gives_what_the_model_gives(fitted):
    model, X, _ = fitted
    rows = records(X)
    assert in_sqlite(model.to_sql("leaf"), rows) == model.apply(X).tolist()
    assert in_sqlite(model.to_sql(), rows) == model.predict(X).tolist()
    shares = in_sqlite(model.to_sql("probability", target="no"), rows)
    np.testing.assert_allclose(shares, model.predict_proba(X)[:, 1], rtol=1e-15)


@pytest.mark.parametrize(
    "values",
    [
        [20240101, 20240102],
        [0.0, 1e-7],
        [1.0, np.nextafter(1.0, 2)],
        [-(2**62), -(2**62) + 1024],
        np.float32([0.1, 0.2]).tolist(),
        [1e300, 2e300],
        pd.to_datetime(["2024-01-01", "2024-01-02"]).as_unit("ns"),
        pd.to_datetime(["2024-01-01 00:00:00.000001", "2024-01-01 00:00:00.000002"]),
        [3.0, None],
    ],
)
def test_close_values_stay_apart(values):
    X = pd.DataFrame({"x": values})
    model, rows = adm.DecisionTreeClassifier().fit(X, [False, True]), records(X)
    assert in_sqlite(model.to_sql(), rows) == [False, True]
    assert [[meets(rule, row) for rule in model.rules().rule] for row in rows] == [[1, 0], [0, 1]]


def test_sql_of_a_very_deep_tree_nests_little(backend):
    x = np.arange(300.0)
    model = adm.DecisionTreeRegressor().fit(backend.asarray(x[:, None]), x % 2)
    assert model.get_depth() > 200
    expression = model.to_sql(feature_names=["x"])
    assert expression.count("CASE") < 3
    assert in_sqlite(expression, [{"x": value} for value in x.tolist()]) == (x % 2).tolist()


def test_sql_for_one_of_several_targets_and_for_a_lone_root(backend):
    X = backend.asarray([[0.0], [1.0]])
    model = adm.DecisionTreeRegressor().fit(X, [[1.0, 5.0], [2.0, 7.0]])
    assert in_sqlite(model.to_sql(target=1), [{"x0": 0}, {"x0": 1}]) == [5, 7]
    with pytest.raises(ValueError, match="target must be an integer from 0 to 1"):
        model.to_sql()
    assert adm.DecisionTreeClassifier().fit(X, ["a", "a"]).to_sql() == "'a'"


def test_thousands_of_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": [f"c{i}" for i in rng.integers(0, 2000, 6000)]})
    model = adm.DecisionTreeRegressor(max_depth=2).fit(X, rng.normal(size=6000))
    rows, rules = records(X[:5]), model.rules()
    assert in_sqlite(model.to_sql("leaf"), rows) == model.apply(X[:5]).tolist()
    by_leaf = dict(zip(rules.leaf, rules.rule, strict=True))
    assert all(map(meets, map(by_leaf.get, model.apply(X[:5])), rows))
