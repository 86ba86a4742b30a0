"""Every kind of model that can be exported, with its number of classes."""

import numpy as np

import agnostic_dm as adm

BOOSTED = {"max_iter": 3, "min_samples_leaf": 4, "max_leaf_nodes": 12}
TREES = [
    (adm.DecisionTreeClassifier(), 3),
    (adm.DecisionTreeRegressor(min_samples_split=1000), 0),
    (adm.RandomForestClassifier(4, min_samples_leaf=2), 2),
    (adm.ExtraTreesClassifier(3, max_depth=5), 3),
    (adm.RandomForestRegressor(3, max_depth=7), 0),
    (adm.HistGradientBoostingClassifier(**BOOSTED), 2),
    (adm.HistGradientBoostingClassifier(**BOOSTED), 3),
    (adm.HistGradientBoostingRegressor("poisson", **BOOSTED), 0),
]
PLANES = [(adm.LinearRegression(), 0), *((adm.LeastSquaresClassifier(), n) for n in (2, 3))]
PLANES += [
    (adm.RidgeClassifierCV(), 2),
    (adm.LogisticRegression(), 2),
    (adm.LogisticRegression(C=0.1), 3),
    (adm.PoissonRegressor(interactions=[(2, 3)]), 0),
    (adm.LinearRegression(interactions=[(0, 0), (0, 1), (2, 3)]), 0),
]
IDS = {"ids": lambda value: value if isinstance(value, int) else type(value).__name__}


def target(labels, n_classes):
    codes = np.unique(labels, return_inverse=True)[1]
    return {0: codes + np.arange(len(codes)) % 5 / 8, 2: codes * 7 % 2, 3: labels}[n_classes]
