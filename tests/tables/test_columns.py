"""Every dtype in which people hold the same values gives the same model."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import agnostic_dm as adm

from ..optional import pl
from ..tree.helpers import assert_same_trees

pytestmark = pytest.mark.long

Arrow = pd.ArrowDtype
TOKYO = dt.timezone(dt.timedelta(hours=9))
INTEGERS = [1, 2, 3, 4]
DECIMALS = [Decimal(text) for text in ("0.10", "0.20", "0.30", "0.40")]
TEXTS = ["b", "d", "a", "c"]
FLAGS = [True, True, False, False]
DATES = [dt.date(1969, 12, day) for day in (28, 29, 30, 31)]
MOMENTS = [dt.datetime(2024, 1, 1, 9, 30, second) for second in range(4)]
ZONED = [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS]
DURATIONS = [dt.timedelta(milliseconds=count) for count in (-1, 0, 1, 2)]
# The last row is null.
Y = [0, 0, 1, 1, 0]


def frames(values, pandas_dtypes, polars_dtypes):
    values = [*values, None]
    return [pd.DataFrame({"c": pd.Series(values, dtype=dtype)}) for dtype in pandas_dtypes] + [
        pl.Series("c", values, dtype=dtype).to_frame() for dtype in polars_dtypes
    ]


# The frames, and the threshold of the one split that fits Y.
ALIKE = {
    "integers": (
        [
            *frames(
                INTEGERS,
                [float, "float16", "Int64", "UInt8", "Float32", object, "int64[pyarrow]", "Sparse"],
                [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Object],
            ),
            pl.DataFrame({"c": [1.0, 2.0, 3.0, 4.0, np.nan]}),
            pa.table({"c": [*INTEGERS, None]}),
        ],
        2.5,
    ),
    "decimals": (frames(DECIMALS, [object, Arrow(pa.decimal128(4, 2))], [pl.Decimal(4, 2)]), 0.25),
    "text": (
        [
            *frames(
                TEXTS,
                [
                    *["str", "string", object, "category", pd.CategoricalDtype([*"zdcba"])],
                    *[Arrow(pa.string()), Arrow(pa.dictionary(pa.int8(), pa.string()))],
                ],
                [pl.String, pl.Categorical],
            ),
            pl.Series("c", [*TEXTS, np.nan], dtype=pl.Object).to_frame(),
            pd.DataFrame({"c": [*TEXTS, pd.NA]}, dtype=object, index=[3, 3, 1, 0, 0]),
            pa.table({"c": pa.array([*TEXTS, None]).dictionary_encode()}),
        ],
        np.nan,
    ),
    "ordered": (
        frames(
            TEXTS,
            [pd.CategoricalDtype(TEXTS, True), Arrow(pa.dictionary(pa.int8(), pa.string(), True))],
            [pl.Enum(TEXTS)],
        ),
        1.5,
    ),
    "booleans": (frames(FLAGS, ["boolean", object, "bool[pyarrow]"], [pl.Boolean]), np.nan),
    "dates": (frames(DATES, [object, "M8[s]", "M8[ns]", Arrow(pa.date32())], [pl.Date]), -2.5),
    "moments": (
        frames(MOMENTS, [object, "M8[ms]", Arrow(pa.timestamp("ns"))], [pl.Datetime("ns")]),
        ZONED[1].timestamp() + 0.5,
    ),
    "zoned": (
        frames(
            ZONED,
            [object, "datetime64[ns, Asia/Tokyo]", Arrow(pa.timestamp("ms", "America/Lima"))],
            [pl.Datetime("ms", "UTC"), pl.Datetime("us", "Asia/Tokyo")],
        )
        + frames([moment.astimezone(TOKYO) for moment in ZONED], [object, None], []),
        ZONED[1].timestamp() + 0.5,
    ),
    "durations": (
        frames(DURATIONS, [object, "m8[ns]", Arrow(pa.duration("us"))], [pl.Duration("ms")]),
        0.5,
    ),
    "nanoseconds": (frames(list(map(pd.Timedelta, INTEGERS)), [object, "m8[ns]"], []), 2.5),
}


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("kind", ALIKE)
def test_dtypes_agree(kind, marked):
    tables, threshold = ALIKE[kind]
    marks = ["c"] if marked else "from_dtype"
    first = adm.DecisionTreeClassifier(categorical_features=marks).fit(tables[0], Y)
    np.testing.assert_array_equal(first.tree_.threshold, [np.nan if marked else threshold, -2, -2])
    for table in tables:
        model = adm.DecisionTreeClassifier(categorical_features=marks).fit(table, Y)
        assert_same_trees(model, first)
        assert model._fitted.schema == first._fitted.schema
        assert first.predict(table).tolist() == Y


@pytest.mark.parametrize("values", [INTEGERS, DATES, MOMENTS, ZONED, DURATIONS], ids=type)
def test_categories_match_a_plain_column(values):
    category, *plain = frames(values, ["category", None], [None])
    model = adm.DecisionTreeClassifier().fit(category, Y)
    for table in plain:
        assert model.predict(table).tolist() == Y


def test_ordered_levels_split_only_in_order():
    sizes, y = ["small", "medium", "large"], [0, 1, 0]
    for table in frames(sizes, [pd.CategoricalDtype(sizes, True)], [pl.Enum(sizes)]):
        assert adm.DecisionTreeClassifier().fit(table[:3], y).get_n_leaves() == 3
        as_nominal = adm.DecisionTreeClassifier(categorical_features=["c"])
        assert as_nominal.fit(table[:3], y).get_n_leaves() == 2


def test_a_declared_level_keeps_its_place_without_rows():
    grades = pl.Enum([*"FEDCBA"])
    X = pl.DataFrame({"grade": [*"FFB"]}, {"grade": grades})
    model = adm.DecisionTreeClassifier().fit(X, [0, 0, 1])
    assert model.predict(pd.DataFrame({"grade": [*"ACE?"]})).tolist() == [1, 1, 0, 0]


def test_times_count_in_whole_units_of_the_training_data():
    model = adm.DecisionTreeClassifier().fit(pl.DataFrame({"c": DATES}), Y[:4])
    later = pd.DataFrame({"c": pd.to_datetime(["1969-12-29 23:59", "1969-12-30 00:00"])})
    assert model.predict(later).tolist() == [0, 1]


def test_dates_beyond_the_range_of_nanoseconds():
    X = pd.DataFrame({"end": [pd.Timestamp("2024-01-01"), dt.datetime(9999, 12, 31)]}, dtype=object)
    model = adm.DecisionTreeClassifier().fit(X, [0, 1])
    new = pl.DataFrame({"end": [dt.date(1500, 1, 1), dt.date(5000, 1, 1), dt.date(7000, 1, 1)]})
    assert model.predict(new).tolist() == [0, 0, 1]


def test_a_column_of_nulls_is_ignored_whatever_it_later_holds():
    empty = frames([None] * 4, [float, object, "category", "M8[s]"], [pl.Null, pl.Enum(["a"])])
    for table in empty:
        model = adm.DecisionTreeClassifier().fit(table, Y)
        assert model.get_n_leaves() == 1
        for tables, _ in ALIKE.values():
            assert model.predict(tables[0]).tolist() == [0] * 5


@pytest.mark.parametrize("kind", ALIKE)
def test_a_column_of_nulls_at_prediction_may_have_any_dtype(kind):
    model = adm.DecisionTreeClassifier().fit(ALIKE[kind][0][0], [0, 0, 0, 0, 1])
    for table in frames([], [float, object, "str", "M8[s]"], [pl.Null, pl.String]):
        assert model.predict(table).tolist() == [1]


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([1, "a"], ValueError, "mixes types: int and str"),
        ([True, 2.5], ValueError, "mixes types: bool and float"),
        ([DATES[0], "2024-01-01"], ValueError, "mixes types: date and str"),
        (pd.Categorical([1, "a"]), ValueError, "mixes types: int and str"),
        ([MOMENTS[0], ZONED[0]], ValueError, "mixes dates with and without a time zone"),
        ([1.0, np.inf], ValueError, "contains infinity"),
        (np.array([1, 10**400], object), ValueError, "contains infinity"),
        ([[1], [2]], TypeError, "holds values of type list"),
        ([1j, 2j], TypeError, "holds values of type complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_column_is_named(values, error, message):
    X = pd.DataFrame(
        {"fine": [1, 2], "odd": pd.Series(values, dtype=getattr(values, "dtype", None))}
    )
    with pytest.raises(error, match=f"Column 'odd' {message}"):
        adm.DecisionTreeClassifier().fit(X, [0, 1])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ("integers", "text"),
        ("text", "integers"),
        ("ordered", "booleans"),
        ("dates", "integers"),
        ("dates", "durations"),
        ("moments", "zoned"),
    ],
)
def test_a_column_that_changed_its_kind_is_named(fitted, given):
    model = adm.DecisionTreeClassifier().fit(ALIKE[fitted][0][0], Y)
    with pytest.raises(ValueError, match=r"Column 'c' holds .*, but held .* in fit"):
        model.predict(ALIKE[given][0][0])


@pytest.mark.filterwarnings("error")
def test_an_identifier_is_named_unless_it_is_marked(library):
    X = library.DataFrame(
        {"city": [f"c{i % 25}" for i in range(50)], "id": list(map(str, range(50)))}
    )
    y = np.arange(50) % 2
    with pytest.warns(UserWarning, match="'id' looks like an identifier: 50 different") as caught:
        adm.DecisionTreeClassifier().fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert adm.DecisionTreeClassifier(categorical_features=["id"]).fit(X, y).score(X, y) == 1
