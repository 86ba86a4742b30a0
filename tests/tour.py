"""Every public call once, on small data, for tests that change what surrounds a call."""

import dataclasses
import inspect

import numpy as np
from sklearn.base import is_classifier

import agnostic_dm as adm
from agnostic_dm._arrays import is_array, to_numpy

_RNG = np.random.default_rng(0)
_X = np.c_[_RNG.normal(size=(40, 2)).round(1), np.arange(40) % 3]
_Y = _X[:, 0] + _X[:, 2] + _RNG.normal(size=40)
_TREES = {"max_depth": 2, "categorical_features": [2], "random_state": 0}

MODELS = [
    adm.LinearRegression(),
    adm.LeastSquaresClassifier(),
    adm.KNeighborsClassifierCV([1, 3], weights=lambda distances: 1 / (1 + distances)),
    adm.KNeighborsRegressor(degree=1, p=1),
    adm.NearestNeighbors(),
    adm.DecisionTreeClassifier(**_TREES),
    adm.DecisionTreeRegressor(**_TREES),
    adm.RandomForestClassifier(3, oob_score=True, **_TREES),
    adm.RandomForestRegressor(3, **_TREES),
    adm.ExtraTreesRegressor(2, bootstrap=True, **_TREES),
    adm.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5, **_TREES),
    adm.HistGradientBoostingRegressor("quantile", quantile=0.3, max_iter=2, **_TREES),
    adm.HistGradientBoostingClassifierCV(cv=2, max_iter=2, max_leaf_nodes=3, random_state=0),
    adm.RidgeCV(),
    adm.LogisticRegressionCV(Cs=2, cv=2),
    adm.TweedieRegressor(alpha=0),
    adm.RidgeClassifierCV(class_weight="balanced"),
]
# Methods that take no part: they set parameters, or have tests of their own.
_LEFT_OUT = ("set_", "get_", "fit", "to_torch")


def data(backend, model=None):
    y = (_Y > 1) * 1 if model is not None and is_classifier(model) else _Y
    return backend.asarray(_X), backend.asarray(y)


def read(value):
    """All that a caller can get out of a result, as NumPy arrays and text."""
    if is_array(value) and value.dtype != object:
        return to_numpy(value)
    if dataclasses.is_dataclass(value):
        names = [name for name in dir(value) if not name.startswith("_")]
        parts = {name: getattr(value, name) for name in names}
        return [repr(value), {name: read(v) for name, v in parts.items() if not callable(v)}]
    if hasattr(value, "fit"):
        return read(getattr(value, "tree_", None))
    if hasattr(value, "toarray"):
        return value.toarray()
    is_sequence = hasattr(value, "__getitem__") and not isinstance(value, str | dict)
    if is_sequence or inspect.isgenerator(value):
        return list(map(read, value))
    return value


def members_of(model, X, y):
    """Each public attribute and method of the fitted model, by name, with what it gives."""
    arguments = {"X": X, "y": y, "where": X, "features": 0, "feature": 0, "q": 0.5, "node": 0}
    arguments |= {"n_leaves": 2, "radius": 1.0, "hypothesis": "x0"}
    arguments |= {"X_valid": X, "y_valid": y, "X_train": X, "y_train": y}
    found = {}
    for name in sorted(dir(model), key="partial_fit".__eq__):  # Last, as it changes the model.
        if name.startswith(("_", *_LEFT_OUT)) or not hasattr(model, name):
            continue
        member = getattr(model, name)
        if inspect.ismethod(member):
            wanted = inspect.signature(member).parameters.values()
            needed = [p.name for p in wanted if p.default is p.empty or p.name in ("X", "y")]
            member = member(**{parameter: arguments[parameter] for parameter in needed})
        found[name] = read(member)
    return found


def functions(X, y, labels):
    results = [
        adm.knn(X, k=2),
        adm.pairwise_distances(X, metric="cosine"),
        adm.lstsq(X[:2, :], y[:2], precision="high"),
        adm.lstsq(X, y, groups=labels, ridge=0.5),
        adm.glm(X, labels, family="binomial", ridge=0.5),
        adm.split_search(X, labels),
        adm.metrics.squared_error(y, X[:, 0]),
        adm.metrics.accuracy(labels, labels),
    ]
    return read(results)
