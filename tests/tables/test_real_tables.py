"""Large tables as they come from their files."""

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

from ..optional import pl
from ..tree.helpers import assert_same_trees

pytestmark = pytest.mark.long


def read_twice(data_dir, name):
    path = data_dir / "large" / f"{name}.parquet"
    return pd.read_parquet(path), pl.read_parquet(path)


def test_adult(data_dir):
    tables = read_twice(data_dir, "adult")
    inputs = [name for name in tables[0].columns if name not in ("income", "test")]
    weights = 1 - tables[0]["test"]
    first, second = (
        adm.DecisionTreeClassifier(max_depth=8).fit(table[inputs], table["income"], weights)
        for table in tables
    )
    assert_same_trees(first, second)
    assert inputs[first.tree_.feature[0]] == "relationship"
    held_out = tables[1].filter(pl.col("test") == 1)
    assert first.score(held_out, held_out["income"]) > 0.85


def test_flights(data_dir):
    in_pandas, in_polars = read_twice(data_dir, "flights")
    inputs = [name for name in in_pandas.columns if name != "arr_delay"]
    with pytest.raises(ValueError, match="in 9430 of 336776 rows"):
        adm.DecisionTreeRegressor().fit(in_polars[["month"]], in_polars["arr_delay"])
    tables = in_pandas.dropna(subset="arr_delay"), in_polars.drop_nulls("arr_delay")
    first, second = (
        adm.DecisionTreeRegressor(max_depth=6).fit(table[inputs], table["arr_delay"])
        for table in tables
    )
    assert_same_trees(first, second)
    assert inputs.index("tailnum") in first.tree_.feature  # 4,037 levels
    leaves = first.apply(tables[1])
    is_leaf = first.tree_.children_left == -1
    np.testing.assert_array_equal(np.bincount(leaves)[is_leaf], first.tree_.n_node_samples[is_leaf])
