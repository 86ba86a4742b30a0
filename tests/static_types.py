"""What a type checker sees of the estimators. `ci/lint` checks this file, and nothing runs it."""

from collections.abc import Iterable
from typing import assert_type

import numpy as np

import agnostic_dm as adm

X, y = np.eye(3), np.arange(3)

forest = adm.RandomForestClassifier(max_depth=3, random_state=np.random.default_rng(0)).fit(X, y)
assert_type(forest, adm.RandomForestClassifier)
assert_type(forest.max_depth, int | None)
assert_type(forest.n_features_in_, int)
assert_type(forest.oob_score_, float)

assert_type(adm.DecisionTreeRegressor().fit(X, y).tree_, adm.results.Trees)
assert_type(adm.HistGradientBoostingRegressor().learning_rate, float)
assert_type(adm.LinearRegression().fit_intercept, bool)
assert_type(adm.RidgeCV(np.ones(2), cv=3).fit(X, y).alpha_, float | np.ndarray)
assert_type(adm.KNeighborsClassifier().n_neighbors, int)
assert_type(adm.KNeighborsClassifierCV(range(1, 3)).n_neighbors, Iterable[int] | None)
