"""Fit every model family on scikit-learn's bundled data: on NumPy, then on torch if installed."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import agnostic_dm as adm

JOBS = {
    "wine, accuracy": (
        load_wine,
        [
            adm.KNeighborsClassifier(),
            adm.DecisionTreeClassifier(max_depth=3),
            adm.RandomForestClassifier(random_state=0),
        ],
    ),
    "diabetes, R^2": (
        load_diabetes,
        [
            adm.LinearRegression(),
            adm.KNeighborsRegressor(15),
            adm.DecisionTreeRegressor(max_depth=3),
            adm.RandomForestRegressor(min_samples_leaf=5, random_state=0),
        ],
    ),
}


def tour(title: str, convert: Callable[[Any], Any]) -> None:
    print(f"\n== {title} ==")
    for job, (load, models) in JOBS.items():
        X, X_new, y, y_new = train_test_split(*load(return_X_y=True), random_state=1)
        scaler = StandardScaler().fit(X)  # Neighbours need inputs on one scale.
        X, X_new = convert(scaler.transform(X)), convert(scaler.transform(X_new))
        print(f"{job} on held-out rows")
        for model in models:
            score = model.fit(X, convert(y)).score(X_new, convert(y_new))
            returned = type(model.predict(X_new)).__name__
            print(f"  {type(model).__name__:<24}{score:6.3f}   predict returns {returned}")


tour("NumPy arrays", lambda array: array)
if find_spec("torch"):
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tour(f"torch tensors on {device}", lambda array: torch.asarray(array, device=device))
