"""`to_sql` gives `predict`'s leaf in real databases, for every type of column."""

import datetime as dt
import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

from ..files import past
from ..files.models import SAVED
from ..optional import pl
from .databases import DATABASES, in_duckdb, in_polars, in_sqlite
from .tables import awkward_table

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:Column 'x'")]
TYPED = (in_duckdb, in_polars)  # for what pandas cannot write to SQLite


def assert_routes(model, table, databases=DATABASES, stored=None):
    expected = model.apply(table).tolist()
    for run in databases:
        assert run(model.to_sql("leaf"), table if stored is None else stored) == expected, run


def trees_on(column, **options):
    """Trees that isolate each value, and send missing values to either side of their splits."""
    X = (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})
    for seed in range(2):
        y = np.random.default_rng(seed).permutation(len(column))
        yield adm.DecisionTreeRegressor(**options).fit(X, y)


def check(column, databases=DATABASES, **options):
    """Fitted on every other value, so that the rest lie on and beside the thresholds."""
    table = (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})
    for model in trees_on(column[::2], **options):
        assert_routes(model, table, databases)


def with_null(library, column):
    """At an even position."""
    column = pd.Series(column)
    column = column.reindex(range(-1, len(column))).reset_index(drop=True)
    return column if library is pd else pl.from_pandas(column)


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


def test_a_float32_between_two_others(backend, engine):
    X = backend.asarray(np.float32([[0.2], [0.4]]))
    model = adm.DecisionTreeClassifier().fit(X, [0, 1])
    for run in DATABASES:
        assert run(model.to_sql(), pd.DataFrame({"x0": np.float32([0.2, 0.3])})) == [0, 1]


def test_float32_latitudes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": (40.7 + rng.normal(size=3000) / 100).astype(np.float32)})
    assert_routes(adm.DecisionTreeRegressor(max_leaf_nodes=300).fit(X, rng.random(3000)), X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [1e-30, 1, 2.0**25, 1e30])
def test_floats_on_and_beside_each_threshold(library, dtype, scale):
    values = (np.random.default_rng(0).normal(size=20) * scale).astype(dtype)
    values = np.r_[values, np.nextafter(values[:5], np.inf), values[:1] * np.nan]
    for model in trees_on(pd.Series(values)):
        on = model.tree_.threshold[np.isfinite(model.tree_.threshold)].astype(dtype)
        rows = np.r_[values, on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)]
        assert_routes(model, library.DataFrame({"x": rows}))  # Polars keeps NaN apart from null.


def test_a_split_of_missing_from_present():
    table = pl.DataFrame({"x": [1.0, None, np.nan, -1e308, 1e308]})
    for y in ([0, 1, 1], [1, 0, 0]):
        assert_routes(adm.DecisionTreeClassifier().fit(table[:3], y), table)


@pytest.mark.parametrize("marked", [None, ["x"]])
@pytest.mark.parametrize(
    ("dtype", "first", "step"),
    [
        ("Int8", -128, 10),
        ("UInt8", 0, 10),
        ("Int32", 2**24, 1),
        ("Int64", 2**53 - 9, 1),
        ("Int64", -(2**63), 256),
        ("Int64", 2**60, 43),
        ("UInt64", 2**63 - 3000, 512),
    ],
)
def test_integers(library, dtype, first, step, marked):
    column = with_null(library, pd.array([first + step * i for i in range(24)], dtype))
    check(column, TYPED if dtype == "UInt64" else DATABASES, categorical_features=marked)


@pytest.mark.parametrize("marked", [None, ["x"]])
@pytest.mark.parametrize("first", ["-0.5", "123456789012.345678"])
def test_decimals(first, marked):
    values = [None, *(Decimal(first) + Decimal("0.05") * i for i in range(24))]
    check(pl.Series(values), TYPED, categorical_features=marked)
    check(pd.Series(values), TYPED, categorical_features=marked)
    for model in trees_on(pd.Series(values[::2]), categorical_features=marked):
        as_text = pd.DataFrame({"x": [value if value is None else str(value) for value in values]})
        assert_routes(model, pd.DataFrame({"x": values}), [in_sqlite], as_text)


LEVELS = {
    "booleans": pd.array([True, True, False, False, True], "boolean"),
    "text": ["it's", "", "a\\", "NULL", "1", "1.0", '"; --', "é", "%", " ", "NaN", "b"],
    "text like dates": ["2024-01-02", "2024-01-02", "2024-01-03", "2024-01-02 00:00:00"] * 2,
    "text like intervals": ["(0, 1]", "(0, 1]", "(1, 2]", "(0.0, 1.0]", "(1.0, 2.0]", "(2, 3]"],
    "categories": pd.Categorical(list("abcdefg")),
    "ordered": pd.Categorical(list("abcdefg"), list("gadbecf"), ordered=True),
    "categories of numbers": pd.Categorical([1.0, 2.0, 2.5, 3.5, 4.0, 1e30, 7.0]),
    "float32": np.float32([0.1, 0.2, 0.3, 2**24, 5, 0.7]),
}


@pytest.mark.parametrize("name", LEVELS)
def test_levels(library, name):
    marked = None if name == "ordered" else ["x"]
    check(with_null(library, LEVELS[name]), categorical_features=marked)


def test_intervals_as_text():
    column = pd.Series(pd.cut([5, 15, 25, 35, 45], [0, 10, 20, 30, 40]))
    table = pd.DataFrame({"x": column})
    for model in trees_on(column):
        for spell in (str, lambda part: f"({part.left:.1f}, {part.right:.1f}]"):
            texts = [None if pd.isna(part) else spell(part) for part in column.array]
            assert_routes(model, table, stored=pd.DataFrame({"x": texts}))


def times(unit, step, zone=None):
    return pd.date_range("1969-12-31", periods=14, freq=step, unit=unit, tz=zone)


STEPS = [("s", "D"), ("s", "12h"), ("ms", "250ms"), ("us", "D"), ("us", "5us"), ("ns", "100ms")]


@pytest.mark.parametrize("marked", [None, ["x"]])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
@pytest.mark.parametrize(("unit", "step"), [*STEPS, ("ns", "5ns")])
def test_datetimes(library, unit, step, zone, marked):
    databases = TYPED if zone == "Asia/Kolkata" or step == "5ns" else DATABASES
    if zone and step == "5ns":
        databases = [in_polars]  # DuckDB keeps microseconds of a zoned time.
    column = with_null(library, times(unit, step, zone))
    check(column, databases, categorical_features=marked)


@pytest.mark.parametrize("marked", [None, ["x"]])
def test_dates(library, marked):
    days = [None, *times("s", "D").date, dt.date(9999, 12, 30), dt.date(9999, 12, 31)]
    check(library.Series(days), categorical_features=marked)


@pytest.mark.parametrize("marked", [None, ["x"]])
@pytest.mark.parametrize("step", ["7h", "300ms", "300001ns"])
def test_a_table_with_a_coarser_unit_than_the_model(library, step, marked):
    fine = pd.Series(times("ns", step))
    for model in trees_on(fine, categorical_features=marked):
        for coarse in (fine.dt.date, *(fine.dt.as_unit(unit) for unit in ("s", "ms", "us"))):
            table = pd.DataFrame({"x": coarse})
            assert_routes(model, table if library is pd else pl.from_pandas(table))


def test_a_bound_beyond_the_range_of_nanoseconds():
    model = next(trees_on(pd.Series([dt.date(2024, 1, 1), dt.date(9999, 12, 31)])))
    assert_routes(model, pd.DataFrame({"x": times("ns", "D")}))


@pytest.mark.parametrize("step", ["100ms", "7us", "1001D"])
def test_durations_in_seconds(step):
    column = with_null(pd, pd.timedelta_range("-1s", periods=24, freq=step))
    seconds = column.dt.total_seconds().to_numpy()
    for model in trees_on(column[::2]):
        for stored in (seconds, np.nextafter(seconds, -np.inf), np.nextafter(seconds, np.inf)):
            assert_routes(model, pd.DataFrame({"x": column}), stored=pl.DataFrame({"x": stored}))


def test_results_are_the_models_to_the_bit():
    X, y = awkward_table(0, 80)
    X = X.drop(columns=["zoned", "wait"])
    numbers = np.random.default_rng(0).normal(size=80)
    for model in (
        adm.DecisionTreeClassifier().fit(X, y),
        adm.DecisionTreeRegressor().fit(X, numbers),
    ):
        for run in DATABASES:
            assert run(model.to_sql(), X) == model.predict(X).tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", [name for name in past.SAVABLE if name.startswith("tree")])
def test_models_of_version_1(name):
    model, X = adm.load(SAVED / "version-1" / "past" / f"{name}.safetensors"), past.SAVABLE[name][1]
    if isinstance(X, np.ndarray):
        on = np.repeat(model.tree_.threshold[:, None], X.shape[1], axis=1).astype(X.dtype)
        X = pd.DataFrame(np.r_[X, on]).add_prefix("x")
    assert_routes(model, X)


def test_durations_as_labels_are_text():
    y = pd.Series(pd.to_timedelta([1, 2], unit="D"))
    sql = adm.DecisionTreeClassifier().fit([[0], [1]], y).to_sql()
    assert "THEN '1 day'" in sql
    assert "ELSE '2 days'" in sql


@pytest.mark.parametrize("dialect", [None, "sqlite"])
@pytest.mark.parametrize("name", ["x", "a b", "`", '"', "*/ 1", "/*", "/*/*/", "**//*", "\n--"])
def test_sqlite_raises_for_a_missing_column(name, dialect):
    X = pd.DataFrame({name: [name, "other"]})  # A level may be spelt like its column.
    sql = adm.DecisionTreeClassifier().fit(X, [0, 1]).to_sql(dialect=dialect)
    for run in [in_sqlite] if dialect else DATABASES:
        assert run(sql, X) == [0, 1]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(sql, X.set_axis(["y"], axis=1))


@pytest.mark.parametrize("dialect", [None, "sqlite", "duckdb", "mysql", "spark"])
def test_names_that_differ_only_in_case_are_refused(dialect):
    X = pd.DataFrame({"t": [0, 0], "T": [0, 1]})
    for model in adm.DecisionTreeRegressor().fit(X, [0, 1]), adm.Ridge().fit(X, [0, 1]):
        with pytest.raises(ValueError, match="'t' and 'T' for one column"):
            model.to_sql(dialect=dialect)
        assert '"T"' in model.to_sql(dialect="postgres")


def test_what_a_dialect_cannot_name_is_refused():
    model = adm.DecisionTreeRegressor().fit([[0, 0], [0, 1]], [0, 1])
    with pytest.raises(ValueError, match="for one column"):
        model.to_sql(feature_names=["a" * 63 + "1", "a" * 63 + "2"], dialect="postgres")
    with pytest.raises(ValueError, match="substitute a variable"):
        model.to_sql(feature_names=["a", "${b}"], dialect="spark")
    with pytest.raises(ValueError, match=r"dialect must be one of .*'postgres'"):
        model.to_sql(dialect="postgresql")


def test_columns_named_true_and_false():
    X = pd.DataFrame({"False": [True, False, True], "True": [False, False, True]})
    model = adm.DecisionTreeClassifier().fit(X, [True, False, False])
    for run in in_sqlite, in_duckdb:
        assert run(model.to_sql(), X) == [True, False, False]


def test_the_ticks_that_pandas_writes_to_sqlite_raise():
    X = pd.DataFrame({"x": pd.to_timedelta([1, 2.5, 4], "s")})
    sql = adm.DecisionTreeClassifier().fit(X, [0, 1, 2]).to_sql(dialect="sqlite")
    assert in_sqlite(sql, X["x"].dt.total_seconds().to_frame()) == [0, 1, 2]
    with (
        pytest.warns(UserWarning, match="timedelta"),
        pytest.raises(sqlite3.OperationalError, match="integer ticks"),
    ):
        in_sqlite(sql, X)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_dates_in_sqlite_with_a_t_or_an_offset(zone):
    X = pd.DataFrame({"x": times("ms", "3600250ms", zone)})
    stored = X.map(lambda time: time.isoformat(" " if zone else "T"))
    model = next(trees_on(X["x"]))
    assert in_sqlite(model.to_sql("leaf", dialect="sqlite"), stored) == model.apply(X).tolist()
    with pytest.raises(sqlite3.OperationalError, match="needs dialect=sqlite"):
        in_sqlite(model.to_sql("leaf"), stored)
