"""One small fitted model of each kind, with every optional part among them.

`python -m tests.files.models` adds the files of the current format version, if it has none.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import agnostic_dm as adm
from agnostic_dm._export.records import VERSION

SAVED = Path(__file__).parent / "saved"


def table():
    """Without random numbers, which may change between releases of NumPy."""
    i = np.arange(48)
    X = pd.DataFrame(
        {
            "size": i * 17 % 23 / 4,
            "colour": np.array(["red", "<b>", "grün"])[i * 7 % 11 % 3],
            "grade": pd.Categorical.from_codes(i * 5 % 7 % 2, ["low", "high"], ordered=True),
            "day": pd.to_datetime(i * 13 % 29, unit="D"),
            "age": np.where(i % 9 == 0, np.nan, i * 11 % 19),
        }
    )
    y = X["size"].to_numpy() + 3 * (X["colour"] == "red").to_numpy() + i * 3 % 5 / 2
    return X, y, np.array(["no", "maybe", "yes"])[(y // 3).astype(int) % 3]


def inputs(model):
    X = table()[0]
    return X[model.feature_names_in_] if hasattr(model, "feature_names_in_") else numbers(X)


def numbers(X):
    return X[["size", "age"]].fillna(0).to_numpy()


def fitted_models():
    X, y, labels = table()
    A, weights = numbers(X), np.arange(48) % 4
    forest = {"max_depth": 3, "oob_score": True, "random_state": 0}
    boosted = {"max_iter": 2, "min_samples_leaf": 6, "random_state": 0}
    return [
        adm.DecisionTreeClassifier(bonferroni=True, class_weight={"yes": 2.0}).fit(X, labels),
        adm.DecisionTreeRegressor(random_state=0).prune_cv(X, y, cv=3),
        adm.RandomForestClassifier(3, **forest).fit(X, labels, weights),
        adm.RandomForestRegressor(3, **forest).fit(A, np.c_[y, -y]),
        adm.ExtraTreesClassifier(3, max_depth=3, random_state=0).fit(X, labels),
        adm.ExtraTreesRegressor(3, criterion="poisson", max_depth=3, random_state=0).fit(A, y),
        adm.HistGradientBoostingClassifier(early_stopping=True, **boosted).fit(X, labels, weights),
        adm.HistGradientBoostingRegressor("gamma", monotonic_cst=[1, 0], **boosted).fit(A, y + 1),
        adm.HistGradientBoostingClassifierCV(cv=2, max_features=1.0, **boosted).fit(X, labels),
        adm.HistGradientBoostingRegressorCV(cv=2, max_features=1.0, **boosted).fit(A, y),
        adm.LinearRegression(nan_policy="omit").fit(X, y),
        adm.LeastSquaresClassifier().fit(A, y > 4),
        adm.Ridge([1, 2]).fit(A, np.c_[y, -y]),
        adm.RidgeCV(store_cv_results=True).fit(A, y),
        adm.RidgeClassifier().fit(X.drop(columns="age"), labels),
        adm.RidgeClassifierCV().fit(A, y > 4),
        adm.LogisticRegression(C=np.inf).fit(A, y > 4, weights),
        adm.LogisticRegressionCV(Cs=3, cv=2).fit(X.drop(columns="age"), labels),
        adm.PoissonRegressor(alpha=0).fit(X.drop(columns="age"), y),
        adm.GammaRegressor(interactions=[(0, 1)]).fit(A, y + 1),
        adm.TweedieRegressor(power=1.5, alpha=0).fit(A, y),
        adm.NearestNeighbors(p=np.inf).fit(A),
        adm.KNeighborsClassifier(metric="gower").fit(X, labels, weights),
        adm.KNeighborsRegressor(p=3, weights="distance").fit(A, y),
        adm.KNeighborsClassifierCV([1, 3]).fit(A, (y // 3).astype(int)),
        adm.KNeighborsRegressorCV([2, 5], metric="cosine").fit(A, y),
    ]


def answers(model, X=None):
    X = inputs(model) if X is None else X
    if not hasattr(model, "predict"):
        return model.kneighbors(X)[0]
    return getattr(model, "predict_proba", model.predict)(X)


if __name__ == "__main__":
    (folder := SAVED / f"version-{VERSION}").mkdir(parents=True)
    for model in (models := fitted_models()):
        adm.save(model, folder / f"{type(model).__name__}.safetensors")
    expected = {type(model).__name__: answers(model)[:12].tolist() for model in models}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
