import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone

import agnostic_dm as adm
from agnostic_dm._arrays import HOST
from agnostic_dm._trees.forest.sampling import Sampler

from ..tree.helpers import assert_same_trees, classes_of, one_decimal_table


def test_a_forest_is_the_mean_of_its_members(backend, engine):
    X, y = one_decimal_table(0, missing=0.1)
    X = backend.asarray(X)
    forest = adm.RandomForestClassifier(4, random_state=0).fit(X, classes_of(y, 3))
    members = forest.estimators_
    assert (len(members), len(members[1:])) == (4, 3)

    def of_members(read):
        return np.array([backend.numpy(read(member)) for member in members])

    shares = of_members(lambda tree: tree.predict_proba(X)).mean(axis=0)
    np.testing.assert_allclose(backend.numpy(forest.predict_proba(X)), shares)
    np.testing.assert_array_equal(
        backend.numpy(forest.apply(X)).T, of_members(lambda t: t.apply(X))
    )
    importances = of_members(lambda tree: tree.feature_importances_).mean(axis=0)
    np.testing.assert_allclose(backend.numpy(forest.feature_importances_), importances)


def test_a_member_is_the_tree_of_its_bootstrap_counts(backend, engine):
    X, y = one_decimal_table(1, 100)
    X = backend.asarray(X)
    member = adm.RandomForestRegressor(3, max_features=2, random_state=0).fit(X, y).estimators_[-1]
    counts = Sampler.create(HOST, 100, 100, None).counts(member.random_state)
    assert_same_trees(member, clone(member).fit(X, y, counts))


def test_more_trees_extend_the_same_forest():
    X, y = one_decimal_table(2, 60)
    small, large = (adm.RandomForestRegressor(n, random_state=3).fit(X, y) for n in (2, 5))
    assert_same_trees(small.estimators_[1], large.estimators_[1])
    other = adm.RandomForestRegressor(2, random_state=4).fit(X, y)
    assert not np.array_equal(small.predict(X), other.predict(X))


@pytest.mark.parametrize(
    ("max_samples", "weight", "expected"), [(None, 2, 50), (7, 2, 7), (0.5, None, 25), (0.5, 3, 75)]
)
def test_max_samples(backend, max_samples, weight, expected):
    X, y = one_decimal_table(3, 50)
    forest = adm.RandomForestRegressor(1, max_samples=max_samples, max_depth=1)
    tree = forest.fit(backend.asarray(X), y, weight).estimators_[0].tree_
    assert backend.numpy(tree.weighted_n_node_samples)[0] == expected


def test_weights_are_the_chances_of_a_draw():
    weights = np.array([0, 0.1, 0.2, 0, 0.7, 0])
    counts = Sampler.create(HOST, 6, 100_000, weights).counts(0)
    np.testing.assert_allclose(counts, weights * 100_000, rtol=0.03)


def test_max_samples_needs_a_bootstrap_and_has_a_limit():
    with pytest.raises(ValueError, match="max_samples must be None when bootstrap=False"):
        adm.RandomForestRegressor(bootstrap=False, max_samples=1).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="the limit is"):
        adm.RandomForestRegressor(max_samples=0.5).fit([[0], [1]], [0, 1], [1e12, 1e12])


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("covertype_subset", "RandomForestClassifier"),
        ("california_housing", "RandomForestRegressor"),
    ],
)
def test_as_accurate_as_scikit_learn(backend, data_dir, table, name):
    """A short form of the benchmark's comparison, with enough rows for the bins not to be exact."""
    if backend.name != "numpy":
        pytest.skip("the forest is the same on every library")
    rows = pd.read_parquet(data_dir / "large" / f"{table}.parquet").sample(20_000, random_state=0)
    target = "Cover_Type" if name.endswith("Classifier") else "medianHouseValue"
    X, y = rows.drop(columns=target).to_numpy(np.float32), rows[target].to_numpy()
    errors = [
        1
        - getattr(library, name)(30, random_state=0, n_jobs=2)
        .fit(X[:12_000], y[:12_000])
        .score(X[12_000:], y[12_000:])
        for library in (adm, ensemble)
    ]
    assert errors[0] < 1.03 * errors[1]
