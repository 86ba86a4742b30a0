"""With `dialect=`, each database gives `predict`'s answer for every model and column, or raises."""

import datetime as dt
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import agnostic_dm as adm

from ..reading.tables import awkward_table
from .models import IDS, PLANES, TREES, target
from .servers import DATABASES

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module", params=DATABASES, ids=lambda kind: kind.dialect)
def database(request):
    with closing(request.param()) as opened:
        yield opened


def run(database, model, table, output="prediction", target=None, **types):
    sql = model.to_sql(output, target=target, dialect=database.dialect)
    return database.select(sql, table, **types)


def check(database, model, X):
    if not is_classifier(model):
        assert_allclose(run(database, model, X), model.predict(X), 1e-9, 1e-9)
        return
    assert run(database, model, X) == model.predict(X).tolist()
    shares = run(database, model, X, "probability", model.classes_[1])
    assert_allclose(shares, model.predict_proba(X)[:, 1], 1e-6, 1e-9)


def isolating_tree(X, **options):
    y = np.random.default_rng(0).permutation(len(X))
    return adm.DecisionTreeRegressor(**options).fit(X, y)


def only_in(database, *dialects):
    if database.dialect not in dialects:
        pytest.skip("concerns another database")


@pytest.mark.parametrize(("model", "n_classes"), TREES, **IDS)
def test_trees_on_every_kind_of_column(database, model, n_classes):
    X, labels = awkward_table(0, 120)
    model = clone(model).set_params(random_state=0).fit(X, target(labels, n_classes))
    check(database, model, awkward_table(1, 100, unseen=True)[0])


@pytest.mark.parametrize(("model", "n_classes"), PLANES, **IDS)
def test_planes_on_every_kind_of_column(database, model, n_classes):
    X, labels = awkward_table(0, 300)
    X["day"] += pd.to_timedelta(np.arange(300) * 211 - 50_000, "D") + pd.Timedelta("999999us")
    X = X.drop(columns="it's").dropna()
    check(database, clone(model).fit(X, target(labels, n_classes)[X.index]), X)


def times(step, zone=None, start="1969-12-31"):
    return pd.date_range(start, periods=12, freq=step, unit="us", tz=zone)


TEXTS = ["a", "A", "é", "e", "a ", " a", "", "a\\", "\\", "\\n", "\n", "it's", "\\'; --", "%s", "ß"]
TEXTS += ["ss", "😀", "😁", "${spark.app.name}", "NULL", "1", "01", '"', "x", "/*", "?"]
COLUMNS = {
    "text": TEXTS,
    "ordered": pd.Categorical(TEXTS, TEXTS[::-1], ordered=True),
    "booleans": pd.array([True, True, False, False], "boolean"),
    "float32": np.float32([0.2, 0.3, 0.4, 0.7, 40.71234, 40.71235, 40.71236, 2**24, 1e30]),
    "float64": [-1e300, -1.0, -0.0, 1e-30, 0.1, np.nextafter(0.1, 1), 0.3, 1e300],
    "integers": pd.array([-(2**63), -3, 0, 1, 2, *(2**53 + np.arange(6)), 2**63 - 1], "Int64"),
    "days": [dt.date(1601, 1, 2), *times("D").date, dt.date(9999, 12, 30)],
    "hours": times("7h", start="2024-03-09 12:30"),
    "microseconds": times("333333us"),
    "zoned": times("30min", "America/New_York", "2024-11-03"),
    "zoned microseconds": times("3us", "Asia/Kolkata"),
    "durations": pd.timedelta_range("-1s", periods=12, freq="250ms"),
    "text like dates": ["2024-01-02", "2024-01-02", "2024-01-03", "2024-01-04", "2024-01-05"],
}


@pytest.mark.parametrize("as_levels", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_each_value_reaches_its_leaf(database, name, as_levels):
    X = pd.DataFrame({"x": COLUMNS[name]})
    X = X.reindex(range(-1, len(X)))
    stored = X
    if name == "durations" and as_levels:
        texts = [f"{ms} ms" if ms % 1000 else f"{ms // 1000} s" for ms in range(-1000, 2000, 250)]
        stored = pd.DataFrame({"x": [None, *texts]}).replace("0 s", "0 days")
    for rows in X, X[::2]:  # The second leaves values on and beside the thresholds.
        model = isolating_tree(rows, categorical_features=["x"] if as_levels else None)
        assert run(database, model, stored, "leaf") == model.apply(X).tolist()


@pytest.mark.parametrize("as_levels", [None, ["x"]])
def test_a_table_with_a_coarser_unit_than_the_model(database, as_levels):
    fine = pd.Series(pd.date_range("2024-01-01", periods=9, freq="43200000000001ns"))
    model = isolating_tree(fine.to_frame("x"), categorical_features=as_levels)
    for coarse in fine.dt.date, fine.dt.as_unit("us"):
        X = coarse.to_frame("x")
        assert run(database, model, X, "leaf") == model.apply(X).tolist()


def test_nan_is_missing(database):
    only_in(database, "duckdb", "postgres", "spark")
    X = pd.DataFrame({"x": [0.0, 1, 2, np.nan]})
    with_nan = "COALESCE(x, CAST('NaN' AS FLOAT))"

    def select(model):
        sql = model.to_sql(dialect=database.dialect)
        database.select("1", X)
        rows = f"SELECT row_order, {with_nan} AS x FROM t"
        return [
            row[0] for row in database.fetch(f"SELECT {sql} FROM ({rows}) u ORDER BY row_order")
        ]

    for y in [0, 1, 1, 0], [0, 1, 1, 1]:
        assert select(adm.DecisionTreeClassifier().fit(X, y)) == y
    assert select(adm.LeastSquaresClassifier().fit(X[:3], [0, 1, 1]))[2:] == [1, None]


@pytest.mark.parametrize(
    "labels", [TEXTS, [True, False], [-(2**62), 0, 2**62 + 1], [1.0, 2.0**40]], ids=len
)
def test_labels(database, labels):
    X = pd.DataFrame({"x": np.arange(len(labels))})
    for model in adm.DecisionTreeClassifier(), adm.ExtraTreesClassifier(1):
        assert run(database, model.fit(X, labels), X) == labels


def test_names(database):
    names = ["a b", "a.b", "`", '"', "'", "\\", "*/", "-- x", "é", "select", "score_0", "True", "0"]
    X = pd.DataFrame(np.eye(14)[:, :13] > 0, columns=names)
    check(database, adm.DecisionTreeClassifier().fit(X, np.arange(14)), X)
    check(database, adm.LeastSquaresClassifier().fit(X, np.arange(14) % 3), X)
    check(database, adm.LeastSquaresClassifier().fit(X, np.arange(14) % 2 == 0), X)


@pytest.mark.parametrize("name", ["text", "float64", "days"])
def test_a_missing_column_raises(database, name):
    X = pd.DataFrame({"x": COLUMNS[name]})
    with pytest.raises(database.error):
        run(database, isolating_tree(X), X.rename(columns={"x": "other"}))


@pytest.mark.parametrize("name", ["text", "float64", "days", "hours", "booleans"])
def test_without_a_dialect(database, name):
    X = pd.DataFrame({"x": TEXTS[:7] if name == "text" else COLUMNS[name]})
    model = isolating_tree(X)
    if database.dialect in ("mysql", "spark"):
        with pytest.raises(database.error, match=r"(?i)varchar|syntax"):
            database.select(model.to_sql("leaf"), X)
    elif database.dialect == "postgres" and name in ("days", "hours"):
        with pytest.raises(database.error, match="03/0"):  # Its DateStyle is not ISO.
            database.select(model.to_sql("leaf"), X)
    else:
        plain = {"x": "TEXT"} if name == "text" else {}
        assert database.select(model.to_sql("leaf"), X, **plain) == model.apply(X).tolist()
        with pytest.raises(database.error):
            database.select(model.to_sql("leaf"), X.rename(columns={"x": "other"}))


@pytest.mark.parametrize("as_levels", [None, ["x"]])
def test_durations_as_ticks_raise(database, as_levels):
    X = pd.DataFrame({"x": COLUMNS["durations"]})
    with pytest.raises(database.error, match="Column x must hold"):
        run(database, isolating_tree(X, categorical_features=as_levels), X.astype("int64"))


@pytest.mark.parametrize("name", ["float64", "hours"])
def test_text_that_is_no_number_or_date_raises(database, name):
    with pytest.raises(database.error):
        run(
            database, isolating_tree(pd.DataFrame({"x": COLUMNS[name]})), pd.DataFrame({"x": ["?"]})
        )


def test_zoned_dates_need_a_session_in_utc(database):
    only_in(database, "mysql")
    X = pd.DataFrame({"x": COLUMNS["zoned"]})
    database.fetch("SET time_zone = '+05:30'")
    try:
        with pytest.raises(database.error, match="needs a session in UTC"):
            run(database, isolating_tree(X), X)
    finally:
        database.fetch("SET time_zone = '+00:00'")


def test_text_in_another_character_set(database):
    only_in(database, "mysql")
    X = pd.DataFrame({"x": ["é", "e", "É", "ß"]})
    model = isolating_tree(X)
    assert run(database, model, X, x="TEXT CHARACTER SET latin1") == model.predict(X).tolist()


def test_scores_beyond_the_range_of_exp(database):
    X = pd.DataFrame({"x": np.arange(6.0)})
    options = {"max_iter": 1, "learning_rate": 900, "min_samples_leaf": 1}
    for n_classes in 2, 3:
        model = adm.HistGradientBoostingClassifier(**options).fit(X, np.arange(6) * n_classes // 6)
        check(database, model, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tied_votes(database, dtype):
    """Shares such as thirds tie but for their rounding, which depends on the order of the sum."""
    X = pd.DataFrame(np.random.default_rng(0).random((150, 2)), columns=["a", "b"], dtype=dtype)
    forest = adm.RandomForestClassifier(6, min_samples_leaf=2, max_depth=6, random_state=0)
    forest.fit(X[:30], np.arange(30) % 2)
    assert run(database, forest, X) == forest.predict(X).tolist()


def test_a_long_vote_is_not_too_deep(database):
    n_trees = 120 if database.dialect == "duckdb" else 400  # DuckDB plans a long sum slowly.
    X = pd.DataFrame({"x": [0.0, 0, 0, 1, 1, 1]})
    forest = adm.RandomForestClassifier(n_trees, random_state=0).fit(X, np.arange(6) % 3)
    assert run(database, forest, X) == forest.predict(X).tolist()


def test_a_wide_model(database):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 600))).add_prefix("x")
    check(database, adm.Ridge().fit(X, np.arange(6.0)), X)


def test_many_classes_and_a_deep_tree(database):
    X = pd.DataFrame({"x": np.arange(300.0)})
    check(database, adm.DecisionTreeClassifier().fit(X, np.arange(300) % 2), X)
    model = adm.LeastSquaresClassifier().fit(X, np.arange(300) // 2)
    assert run(database, model, X) == model.predict(X).tolist()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_plane_has_no_answer_for_a_gap_or_a_new_level(database, n_classes):
    X = pd.DataFrame({"a": np.arange(6.0), "b": list("uvuuvv")})
    model = adm.LeastSquaresClassifier().fit(X, np.arange(6) % n_classes)
    new = pd.DataFrame({"a": [np.nan, 1, 1], "b": ["u", "U", None]})
    assert run(database, model, new) == run(database, model, new, "probability", 0) == [None] * 3
