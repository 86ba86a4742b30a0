"""A pandas argument with the labels of another in a different order is an error."""

import inspect
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays.boundary import ROW_GROUPS

# A new parameter of a function that takes rows belongs either here or in ROW_GROUPS.
NOT_BY_ROW = """self model Y k metric p metric_params verbose features grid resolution individual
    assessment n_leaves cv feature_names class_names plain node random_state q target kind lags
    level n_neighbors return_distance mode sort_results ridge fit_intercept rcond nan_policy
    precision standard_errors min_rows criterion min_samples_leaf max_bins categorical_features
    bonferroni classes ax normalize family"""
BY_ROW = {name for group in ROW_GROUPS for name in group}
X = pd.DataFrame({"x": np.arange(6.0)})
Y = 3 * X["x"]


def public_functions():
    for module in adm, adm.metrics, adm.plot:
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isfunction(found):
                yield found
            elif inspect.isclass(found):
                methods = inspect.getmembers(found(), inspect.ismethod)
                yield from (m for n, m in methods if n[0] != "_" and "agnostic" in m.__module__)


def test_every_argument_with_a_value_a_row_is_compared():
    n_pairs = 0
    for function in public_functions():
        names = set(inspect.signature(function).parameters)
        if names & BY_ROW:
            assert not names - BY_ROW - set(NOT_BY_ROW.split()), function
        for group in ROW_GROUPS:
            for first, second in combinations([name for name in group if name in names], 2):
                offers = rf"{second}\.loc\[{first}\.index\].*{second}\.to_numpy\(\)"
                with pytest.raises(ValueError, match=offers):
                    function(**{first: X, second: Y[::-1]})
                n_pairs += 1
    assert n_pairs > 100


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(6),
        pd.Index([*"abcde", None]),
        pd.Index([0, 0, 1, 1, 2, 2]),
        pd.CategoricalIndex(list("abcdef")),
        pd.date_range("2020", periods=6, tz="UTC"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_kinds_of_index(index):
    frame, y = X.set_axis(index), Y.set_axis(index)
    with pytest.raises(ValueError, match="another order" + ".*repeat" * index.has_duplicates):
        adm.LinearRegression().fit(frame, y.iloc[::-1])
    as_objects = y.set_axis(pd.Index(index.tolist(), dtype=object))
    for matching in y, y.to_numpy(), as_objects, y.set_axis(range(1, 7)):
        assert adm.LinearRegression().fit(frame, matching).coef_ == pytest.approx([3])


def test_levels_match_by_name_and_groups_may_be_a_list():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["firm", "year"])
    frame, y = X[:4].set_axis(index), Y[:4].set_axis(index).swaplevel()
    assert adm.LinearRegression().fit(frame, y).coef_ == pytest.approx([3])
    with pytest.raises(ValueError, match="another order"):
        adm.LinearRegression().fit(frame, y.sort_index())
    with pytest.raises(ValueError, match=r"groups\[1\] has the labels"):
        adm.LinearRegression().fit(X, Y).robust_summary(X, Y, groups=[Y, Y[::-1]])


def test_other_rows_have_an_order_of_their_own():
    model = adm.HistGradientBoostingRegressor(max_iter=1)
    assert model.fit(X, Y, X_val=X[::-1], y_val=Y[::-1]).do_early_stopping_
    assert adm.knn(X, X[::-1], k=1)[1][0, 0] == 5
