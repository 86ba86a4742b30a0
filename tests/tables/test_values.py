"""A value is read the same way wherever it is given, and matched by value."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import agnostic_dm as adm

from ..optional import pl
from ..tree.helpers import assert_same_trees

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("error::UserWarning")]

X4 = np.arange(4.0)[:, None]
CLASSIFIERS = [
    adm.DecisionTreeClassifier(),
    adm.RandomForestClassifier(3, bootstrap=False, max_features=None),
    adm.KNeighborsClassifier(1, metric="gower"),
    adm.LeastSquaresClassifier(),
]
each_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda m: type(m).__name__)


@each_classifier
@pytest.mark.parametrize("fitted_edges", [[0, 10, 20], [0.0, 10.0, 20.0]])
def test_intervals_match_by_their_ends(model, fitted_edges):
    X = pd.DataFrame({"band": pd.cut([5, 15], fitted_edges)})
    model = clone(model).fit(X, [0, 1])
    for edges in [0, 10, 20, np.inf], [-5, 0, 10, 20]:
        later = pd.DataFrame({"band": pd.cut([5, 15], edges)})
        for kind in "category", object, "interval", str:
            assert model.predict(later.astype(kind)).tolist() == [0, 1]
    assert [model.predict(pd.DataFrame([X.iloc[row]]))[0] for row in (0, 1)] == [0, 1]


def test_a_plain_column_of_intervals_is_ordered_by_them():
    bands = pd.cut([150, 5, 15, 25], [0, 10, 20, 100, 200])
    trees = [
        adm.DecisionTreeRegressor().fit(pd.DataFrame({"band": column}), [4, 1, 2, 3])
        for column in (bands, np.asarray(bands))
    ]
    assert_same_trees(*trees)


DAYS = pd.to_datetime(["2024-03-30", "2024-03-30", "2024-04-01", "2024-04-01"])
LABELS = {
    "intervals": pd.Series(pd.cut([5, 5, 15, 15], [0, 10, np.inf])),
    "intervals of dates": pd.Series(pd.cut(DAYS, 2)),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Paris")),
    "offset": pd.Series(DAYS.tz_localize(dt.timezone(dt.timedelta(hours=2)))),
    "zoned categories": pd.Series(DAYS.tz_localize("Asia/Tokyo"), dtype="category"),
    "categories of dates": pd.Series(DAYS, dtype="category"),
    "periods": pd.Series(DAYS.to_period("M")),
    "nanoseconds": pd.Series(DAYS.as_unit("ns")),
    "durations": pd.Series(DAYS - DAYS[0]),
}


@each_classifier
@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_equal(model, kind, tmp_path):
    y = LABELS[kind]
    model = clone(model).fit(X4, y)
    adm.save(model, tmp_path / "model")
    for again in model, adm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (again.predict(X4) == y).all()
        assert list(map(str, again.classes_)) == list(map(str, model.classes_))
        assert again.score(X4, y) == again.score(X4, list(y)) == 1


def test_zoned_labels_from_polars(tmp_path):
    days = [dt.datetime(2024, 1, day, tzinfo=ZoneInfo("America/Lima")) for day in (1, 1, 2, 2)]
    adm.save(adm.DecisionTreeClassifier().fit(X4, pl.Series(days)), tmp_path / "model")
    model = adm.load(tmp_path / "model")
    assert model.predict(X4).tolist() == days
    assert model.score(X4, pl.Series(days).dt.convert_time_zone("UTC")) == 1


@pytest.mark.parametrize(
    ("y", "second"),
    [
        (LABELS["intervals"], pd.Interval(10.0, np.inf)),
        (LABELS["nanoseconds"], dt.date(2024, 4, 1)),
        (LABELS["nanoseconds"], pd.Timestamp("2024-04-01")),
        (DAYS.to_numpy("M8[D]"), np.datetime64("2024-04-01T00:00:00.000000000")),
        (LABELS["zoned"], pd.Timestamp("2024-03-31 22:00", tz="UTC")),
        (LABELS["periods"], pd.Period("2024-04")),
        (LABELS["durations"], dt.timedelta(hours=48)),
        ([False, False, True, True], np.True_),
        ([0, 0, 7, 7], 7.0),
    ],
    ids=repr,
)
def test_every_argument_that_takes_a_label_finds_it(y, second, tmp_path):
    tree = adm.DecisionTreeClassifier(class_weight={second: 3}, min_samples_split=5).fit(X4, y)
    assert tree.predict_proba(X4[:1]).tolist() == [[0.25, 0.75]]
    assert tree.to_sql("probability", target=second) == "0.75e0"
    adm.save(tree, tmp_path / "model")
    assert clone(adm.load(tmp_path / "model")).fit(X4, y).tree_.value[0, 0, 1] == 0.75
    assert adm.plot.partial_dependence(tree.partial_dependence(X4, 0), target=second).lines
    errors = adm.metrics.squared_error([second], [[0.0, 1.0]], classes=tree.classes_)
    assert errors == 0


@pytest.mark.parametrize("unit", ["D", "s", "us", "ns"])
def test_dates_as_labels_match_in_any_unit(unit):
    tree = adm.DecisionTreeClassifier().fit(X4, DAYS.to_numpy("M8[ns]"))
    assert tree.prune(X4, DAYS.to_numpy(f"M8[{unit}]")).get_n_leaves() == 2


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([("v", np.int64(1)), ("v", np.int64(2))], [("v", 1), ("v", 2)]),
        ([("v", 1), ("v", 2)], [(np.str_("v"), np.float64(1)), ("v", np.int8(2))]),
        ([10, 20], [10.0, 20.0]),
        (list(DAYS[1:3]), list(DAYS[1:3].date)),
    ],
    ids=repr,
)
def test_column_names_match_by_value(fitted, later):
    def frame(names):
        return pd.DataFrame(
            np.c_[X4, -(X4**2)], columns=pd.Index(names, object, tupleize_cols=False)
        )

    tree = adm.DecisionTreeRegressor().fit(frame(fitted), X4[:, 0])
    assert tree.predict(frame(later).iloc[:, ::-1]).tolist() == [0, 1, 2, 3]
    name = later[1]
    assert tree.partial_dependence(frame(later), name).features == (tree.feature_names_in_[1],)
    marked = adm.DecisionTreeRegressor(categorical_features=[name]).fit(frame(fitted), X4[:, 0])
    assert "nominal, 4 levels" in marked.describe().kinds


def test_a_repeated_name_matters_only_where_it_is_used():
    tree = adm.DecisionTreeRegressor().fit(pd.DataFrame({"a": [0, 1]}), [5, 6])
    for make in pd.DataFrame, lambda rows, columns: pa.table(list(np.transpose(rows)), columns):
        assert tree.predict(make([[9, 1, 9]], columns=["b", "a", "b"])).tolist() == [6]
        with pytest.raises(ValueError, match="repeats a column name, 'a'"):
            tree.predict(make([[0, 1, 9]], columns=["a", "a", "b"]))
    by_position = adm.DecisionTreeRegressor().fit(np.eye(2), [5, 6])
    assert by_position.predict(pd.DataFrame(np.eye(2), columns=["a", "a"])).tolist() == [5, 6]


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "W", "h"])
def test_periods_are_ordered_like_dates(frequency):
    periods = pd.Series([*pd.period_range("2019-11", periods=14, freq=frequency), pd.NaT])
    y = np.arange(15) % 14 // 5
    trees = [
        adm.DecisionTreeClassifier().fit(pd.DataFrame({"when": column}), y)
        for column in (periods, periods.astype(object), periods.dt.to_timestamp())
    ]
    for tree in trees:
        assert_same_trees(tree, trees[-1])
        assert tree.predict(pd.DataFrame({"when": periods})).tolist() == y.tolist()


MIXED = pd.DataFrame(
    {
        "size": [1.5, 2.5, np.nan, 4.0] * 5,
        "colour": ["red", "blue", "red", "green"] * 5,
        "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 10),
        "flag": [True, True, False, True] * 5,
    }
)
KINDS = [0, 1, 0, 1] * 5


@each_classifier
def test_an_object_array_is_read_as_the_frame(model):
    X = MIXED.fillna(3.0)
    expected = clone(model).fit(X, KINDS)
    for rows in X.to_numpy(), X.to_numpy().tolist():
        fitted = clone(model).fit(rows, KINDS)
        assert not hasattr(fitted, "feature_names_in_")
        for either, given_rows in (fitted, rows), (fitted, X), (expected, rows):
            np.testing.assert_allclose(either.predict_proba(given_rows), expected.predict_proba(X))


def test_object_arrays_from_scikit_learns_tools():
    X = MIXED[["size", "colour"]]
    imputer = SimpleImputer(strategy="most_frequent")
    assert make_pipeline(imputer, adm.DecisionTreeClassifier()).fit(X, KINDS).score(X, KINDS) == 1
    bagging = BaggingClassifier(adm.DecisionTreeClassifier(), 3, random_state=0)
    assert bagging.fit(X.fillna(3.0), KINDS).score(X.fillna(3.0), KINDS) == 1
    found = [adm.knn(rows, k=2, metric="gower")[0] for rows in (X, X.to_numpy())]
    np.testing.assert_array_equal(*found)


def test_grids_take_what_their_column_takes():
    X = pd.DataFrame(
        {
            "band": pd.cut([5, 15], [0, 10, 20]),
            "far": np.array(["1500-01-01", "9999-12-31"], "M8[s]"),
            "zoned": DAYS[1:3].tz_localize("Asia/Tokyo"),
            "month": DAYS[1:3].to_period("M"),
            "day": pd.Categorical(DAYS[1:3]),
            "number": pd.array([1, 2], "Int64"),
        }
    )
    for name in X:
        tree = adm.DecisionTreeRegressor().fit(X[[name]], [0, 1])
        for grid in X[name], list(X[name]), X[name].to_numpy():
            assert tree.partial_dependence(X, name, grid=grid).average.tolist() == [0, 1]
    with_gap = adm.DecisionTreeRegressor().fit(pd.DataFrame({"c": ["a", "b", None]}), [0, 1, 2])
    found = with_gap.partial_dependence(pd.DataFrame({"c": ["a"]}), "c", grid=["b", None])
    assert (found.average.tolist(), found.grid[0].tolist()) == ([1, 2], ["b", None])


METHODS = "predict predict_proba predict_log_proba decision_function apply kneighbors contributions"


@pytest.mark.parametrize(
    "model",
    [*CLASSIFIERS, adm.LinearRegression(), adm.KNeighborsRegressor(2, metric="gower")],
    ids=lambda model: type(model).__name__,
)
def test_no_rows_in_and_no_rows_out(model):
    X = MIXED.fillna(3.0)
    model = clone(model).fit(X, KINDS)
    for name in filter(lambda name: hasattr(model, name), METHODS.split()):
        some = getattr(model, name)(X)
        for empty in X[:0], pl.from_pandas(X)[:0], X.to_numpy()[:0]:
            none = getattr(model, name)(empty)
            ours, theirs = (r[-1] if isinstance(r, tuple) else r for r in (none, some))
            assert (ours.shape, ours.dtype) == ((0, *theirs.shape[1:]), theirs.dtype)
    with pytest.raises(ValueError, match=r"no rows|not empty"):
        model.score(X[:0], [])


@each_classifier
def test_a_dask_frame_is_answered_lazily_by_partition(model):
    X = MIXED.fillna(3.0)
    model = clone(model).fit(X, np.array(["no", "yes"])[KINDS])
    seen = []
    frame = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=4)
    frame = frame[frame.index.to_series() >= 7]  # which empties a partition
    frame = frame.map_partitions(lambda part: seen.append(len(part)) or part, meta=frame._meta)
    lazy = model.predict(frame), model.predict_proba(frame)
    assert (seen, lazy[0].npartitions) == ([], 4)
    np.testing.assert_array_equal(lazy[0].compute(), model.predict(X[7:]))
    np.testing.assert_allclose(lazy[1].compute(), model.predict_proba(X[7:]))
    with pytest.raises(ValueError, match="lacks columns"):
        model.predict(frame.drop(columns="colour"))


@each_classifier
@given(order=st.permutations(list(MIXED)))
def test_the_order_of_columns_at_prediction_is_free(model, order):
    X = MIXED.fillna(3.0)
    model = clone(model).fit(X, KINDS)
    np.testing.assert_array_equal(model.predict_proba(X[order]), model.predict_proba(X))


def test_class_weights_by_times_and_intervals_survive_saving(tmp_path):
    for labels in (DAYS[1:3].tz_localize("Asia/Tokyo"), pd.cut([5, 15], [0, 10, 20]), DAYS[1:3]):
        y = pd.Series(labels).iloc[[0, 0, 0, 1]]
        tree = adm.DecisionTreeClassifier(class_weight={labels[0]: 1, labels[1]: 9})
        adm.save(tree.fit(np.zeros((4, 1)), y), tmp_path / "tree")
        again = adm.load(tmp_path / "tree").fit(np.zeros((4, 1)), y)
        assert again.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


def test_a_dask_array_without_rows_gets_no_rows_back():
    da = pytest.importorskip("dask.array")
    tree = adm.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert tree.predict_proba(da.zeros((0, 1))).compute().shape == (0, 2)


def test_a_grid_of_zoned_dates_says_that_it_is_in_utc():
    X = pd.DataFrame({1: DAYS[1:3].tz_localize("Asia/Tokyo"), 0: [5, 5]})
    dependence = adm.DecisionTreeRegressor().fit(X, [0, 1]).partial_dependence(X, "1")
    assert dependence.average.tolist() == [0, 1]
    assert str(dependence).endswith("Dates are in UTC.")
