"""Models as a release stored them, with what they answered then.

`python -m tests.files.past VERSION` records them, with the public interface alone. It needs torch,
and refuses to replace a record.
"""

import dataclasses
import gzip
import hashlib
import json
import pickle
import sys
import warnings

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import agnostic_dm as adm

from ..optional import da
from .models import SAVED, numbers, table

FRAME, Y, LABELS = table()
ARRAY, CODES, WEIGHTS = numbers(FRAME), (Y // 3).astype(int), np.arange(48) % 4
WHOLE_FRAME, NARROW = FRAME.drop(columns="age"), ARRAY.astype(np.float32)
DISTANCES = np.abs(ARRAY[:, None] - ARRAY).sum(axis=2)
TWO_WITH_GAPS = np.c_[Y, np.where(np.arange(48) % 5, Y**2, np.nan)]
FOREST = {"n_estimators": 3, "max_depth": 3, "oob_score": True, "random_state": 0}
WIDE_FOREST = FOREST | {"class_weight": "balanced_subsample", "criterion": "log_loss"}
EXTRA = FOREST | {"bootstrap": True}
BOOSTED = {"max_iter": 2, "min_samples_leaf": 5, "early_stopping": True, "random_state": 0}
TUNED = {"cv": 2, "max_iter": 2, "min_samples_leaf": 5, "max_features": 1.0, "random_state": 0}
_TOWNS = np.arange(48) % 17
MANY_LEVELS = FRAME.assign(town=[f"town {code}" for code in _TOWNS]), Y / 8 + _TOWNS * 7 % 17


class OwnForest(adm.RandomForestRegressor):
    def doubled(self, X):
        return 2 * self.predict(X)


def gaussian(distances):
    return 2.0 ** -(distances**2 / 50)


# name: (the model, and the arguments of its fit)
SAVABLE = {
    "tree-classes-array": (adm.DecisionTreeClassifier(criterion="entropy"), ARRAY, Y > 4),
    "tree-classes-frame": (
        adm.DecisionTreeClassifier(criterion="logworth", bonferroni=True, class_weight={"yes": 2}),
        *(FRAME, LABELS),
    ),
    "tree-numbers-array": (adm.DecisionTreeRegressor(max_depth=3), NARROW, NARROW[:, ::-1]),
    "tree-numbers-frame": (adm.DecisionTreeRegressor(max_leaf_nodes=9), FRAME, Y, WEIGHTS),
    "forest-classes-array": (adm.RandomForestClassifier(**WIDE_FOREST), ARRAY, CODES),
    "forest-classes-frame": (adm.RandomForestClassifier(**FOREST), FRAME, LABELS, WEIGHTS),
    "forest-numbers-array": (adm.RandomForestRegressor(**FOREST, max_bins=8), ARRAY, Y),
    "forest-numbers-frame": (adm.RandomForestRegressor(**FOREST, max_samples=30), FRAME, Y),
    "extra-classes-array": (adm.ExtraTreesClassifier(**EXTRA), ARRAY, CODES),
    "extra-classes-frame": (adm.ExtraTreesClassifier(**EXTRA), FRAME, LABELS),
    "extra-numbers-array": (adm.ExtraTreesRegressor(**EXTRA, criterion="poisson"), ARRAY, Y),
    "extra-numbers-frame": (adm.ExtraTreesRegressor(**EXTRA), FRAME, Y),
    "boosting-classes-array": (adm.HistGradientBoostingClassifier(**BOOSTED), ARRAY, Y > 4),
    "boosting-classes-frame": (adm.HistGradientBoostingClassifier(**BOOSTED), FRAME, LABELS),
    "boosting-numbers-array": (adm.HistGradientBoostingRegressor("poisson", **BOOSTED), ARRAY, Y),
    "boosting-numbers-frame": (adm.HistGradientBoostingRegressor(**BOOSTED), FRAME, Y, WEIGHTS),
    "forest-levels-frame": (adm.RandomForestRegressor(**FOREST), *MANY_LEVELS),
    "boosting-levels-frame": (adm.HistGradientBoostingRegressor(**BOOSTED), *MANY_LEVELS),
    "tuned-numbers-array": (adm.HistGradientBoostingRegressorCV(**TUNED), ARRAY, Y),
    "tuned-numbers-frame": (adm.HistGradientBoostingRegressorCV(**TUNED), *MANY_LEVELS),
    "tuned-classes-array": (adm.HistGradientBoostingClassifierCV(**TUNED), ARRAY, Y > 4),
    "tuned-classes-frame": (adm.HistGradientBoostingClassifierCV(**TUNED), FRAME, LABELS),
    "regression-array": (adm.LinearRegression(nan_policy="omit"), ARRAY, TWO_WITH_GAPS),
    "regression-frame": (adm.LinearRegression(), WHOLE_FRAME, Y, WEIGHTS + 1),
    "regression-booleans": (
        adm.LinearRegression(fit_intercept=False),
        *(WHOLE_FRAME.assign(colour=Y > 4), Y),
    ),
    "indicators-array": (adm.LeastSquaresClassifier(), NARROW, CODES),
    "indicators-frame": (adm.LeastSquaresClassifier(), WHOLE_FRAME, LABELS),
    "interactions-frame": (adm.LinearRegression(interactions=[(0, 1), (0, 0)]), WHOLE_FRAME, Y),
    "ridge-array": (adm.Ridge(2.0), ARRAY, Y),
    "ridge-frame": (adm.Ridge(positive=True), WHOLE_FRAME, Y),
    "ridge-cv-array": (adm.RidgeCV(alpha_per_target=True), ARRAY, np.c_[Y, CODES]),
    "ridge-cv-frame": (adm.RidgeCV(), WHOLE_FRAME, Y, WEIGHTS + 1),
    "probe-array": (adm.RidgeClassifier(), ARRAY, Y > 4),
    "probe-frame": (adm.RidgeClassifier(class_weight="balanced"), WHOLE_FRAME, LABELS),
    "probe-cv-array": (adm.RidgeClassifierCV(), ARRAY, CODES),
    "probe-cv-frame": (adm.RidgeClassifierCV(), WHOLE_FRAME, LABELS),
    "logistic-array": (adm.LogisticRegression(), ARRAY, CODES),
    "logistic-frame": (adm.LogisticRegression(), WHOLE_FRAME, Y > 4, WEIGHTS + 1),
    "logistic-cv-array": (adm.LogisticRegressionCV(Cs=2, cv=2), ARRAY, Y > 4),
    "logistic-cv-frame": (adm.LogisticRegressionCV(Cs=2, cv=2), WHOLE_FRAME, LABELS),
    "poisson-array": (adm.PoissonRegressor(alpha=0), ARRAY, Y),
    "poisson-frame": (adm.PoissonRegressor(interactions=[(0, 1)]), WHOLE_FRAME, Y),
    "gamma-array": (adm.GammaRegressor(), NARROW, Y + 1),
    "gamma-frame": (adm.GammaRegressor(alpha=0), WHOLE_FRAME, Y + 1, WEIGHTS + 1),
    "tweedie-array": (adm.TweedieRegressor(), ARRAY, Y),
    "tweedie-frame": (adm.TweedieRegressor(power=1.5, alpha=0), WHOLE_FRAME, Y),
    "search-array": (adm.NearestNeighbors(metric="precomputed"), DISTANCES),
    "search-frame": (adm.NearestNeighbors(metric="gower", radius=0.2), FRAME),
    "vote-array": (adm.KNeighborsClassifier(metric="inner_product"), ARRAY, CODES),
    "vote-frame": (adm.KNeighborsClassifier(metric="gower"), FRAME, LABELS, WEIGHTS),
    "average-array": (adm.KNeighborsRegressor(9, degree=1, p=3), ARRAY, np.c_[Y, -Y]),
    "average-frame": (adm.KNeighborsRegressor(metric="hamming"), WHOLE_FRAME, Y),
    "search-sparse": (adm.NearestNeighbors(metric="cosine"), csr_array(ARRAY)),
    "average-whitened": (
        adm.KNeighborsRegressor(
            weights="softmax",
            temperature=2,
            metric="mahalanobis",
            metric_params={"V": np.cov(ARRAY.T)},
        ),
        *(ARRAY, Y),
    ),
    "vote-columns": (adm.KNeighborsClassifier(), ARRAY, np.c_[CODES, CODES % 2]),
    "vote-cv-array": (adm.KNeighborsClassifierCV([1, 3], metric="sqeuclidean"), ARRAY, CODES),
    "vote-cv-frame": (adm.KNeighborsClassifierCV([1, 3], metric="gower"), FRAME, LABELS),
    "average-cv-array": (adm.KNeighborsRegressorCV([2, 5], p=1), ARRAY, Y, WEIGHTS),
    "average-cv-frame": (adm.KNeighborsRegressorCV([2, 5]), FRAME[["size"]], Y),
}
ONLY_PICKLED = {
    "pipeline": (make_pipeline(StandardScaler(), adm.RandomForestRegressor(**FOREST)), ARRAY, Y),
    "subclass": (OwnForest(**FOREST), FRAME, Y),
    "callable": (adm.KNeighborsRegressor(weights=gaussian), ARRAY, Y),
    "dask-rows": (adm.KNeighborsClassifier(), da.from_array(ARRAY, chunks=20), CODES, WEIGHTS),
}
CASES = SAVABLE | ONLY_PICKLED
ON_TORCH = ("forest-numbers-array", "regression-array", "vote-array")
MODULES = ("forest-classes-frame", "regression-frame")


def plain(value):
    """As JSON holds it."""
    if dataclasses.is_dataclass(value):
        return {name: plain(v) for name, v in vars(value).items() if not name.startswith("_")}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return {"dtype": value.dtype.kind + str(value.itemsize), "values": plain(value.tolist())}
    return value if isinstance(value, str | int | float | None) else str(value)


def observe(name, model):
    """All that the model answers. It goes on learning, so it is changed."""
    _, X, *rest = CASES[name]
    if name == "dask-rows":
        return {"predict_proba": plain(model.predict_proba(ARRAY))}
    y, weights = [*rest, None, None][:2]
    calls = {
        "predict": (X,),
        "predict_proba": (X,),
        "decision_function": (X,),
        "doubled": (X,),
        "kneighbors": (),
        "radius_neighbors": (X,),
        "apply": (X,),
        "describe": (),
        "contributions": (X,),
        "partial_dependence": (X, 1),
        "export_text": (),
        "rules": (),
        "subtree_sequence": (X[::2], y if y is None else y[::2]),
        "oob_curve": (X, y),
        "oob_permutation_importance": (X, y),
    }
    seen = {call: getattr(model, call)(*calls[call]) for call in calls if hasattr(model, call)}
    attributes = "classes coef intercept rank n_features_in feature_names_in n_outputs n_classes "
    attributes += "max_features feature_importances oob_score oob_prediction oob_decision_function "
    attributes += "n_samples_fit effective_metric n_neighbors curve cv_path n_iter validation_score"
    for attribute in attributes.split():
        if hasattr(model, f"{attribute}_"):
            seen[f"{attribute}_"] = getattr(model, f"{attribute}_")
    if hasattr(model, "prune"):
        seen["pruned"] = model.prune(X[::2], y[::2]).predict(X)
        seen["logworth"] = model.tree_.logworth
    if getattr(model, "alpha", None) == 0:
        seen["summary"] = model.summary()
    if hasattr(model, "diagnostics"):
        seen["summary"] = model.summary(target=0)
        seen["intervals"] = model.predict_interval(X, target=0)
        seen["diagnostics"] = model.diagnostics(X, y, weights, target=0)
        seen["more rows"] = model.partial_fit(X[:9], y[:9] + 1).predict(X)
    if hasattr(model, "n_iter_") and hasattr(model, "warm_start"):
        seen["more rounds"] = model.set_params(max_iter=3, warm_start=True).fit(X, *rest).predict(X)
    if hasattr(model, "estimators_"):
        seen["first tree"] = model.estimators_[0].export_text()
        seen["more trees"] = (
            model.set_params(n_estimators=5, warm_start=True).fit(X, *rest).apply(X)
        )
    return {key: plain(value) for key, value in seen.items()}


def fit(name):
    model, *arguments = CASES[name]
    model = pickle.loads(pickle.dumps(model))
    if name == "tree-numbers-frame":
        return model.prune_cv(FRAME, Y, cv=3, sample_weight=WEIGHTS)
    return model.fit(*arguments)


def seeded_table():
    """Whole numbers from the generator that NumPy never changes; three columns are nominal."""
    draw = np.random.RandomState(0).randint
    X = np.c_[draw(0, 400, (700, 4)) / 8, draw(0, 3, 700), draw(0, 7, 700), draw(0, 20, 700)]
    y = X[:, 0] - X[:, 1] * X[:, 4] + 9 * (X[:, 6] % 3) + draw(0, 20, 700)
    X[draw(0, 12, X.shape) == 0] = np.nan
    return X, y, draw(0, 4, 700) / 2


SETTINGS = [
    {},
    {"max_bins": 16, "min_samples_leaf": 4, "categorical_features": [4, 5, 6]},
    {"max_features": 2, "skip_constant_features": True, "min_weight_fraction_leaf": 0.02},
    {"criterion": "logworth", "bonferroni": True, "categorical_features": [4, 5]},
    {"max_leaf_nodes": 12, "min_impurity_decrease": 1e-3},
]
# (the number of classes, or 0 for numbers; parameters)
SEEDED = [(n_classes, settings) for n_classes in (0, 2, 5) for settings in SETTINGS] + [
    (2, {"criterion": "entropy"}),
    (5, {"criterion": "deviance", "categorical_features": [4, 5, 6]}),
]


def grow(seed, convert=np.asarray):
    n_classes, settings = SEEDED[seed]
    X, y, weights = seeded_table()
    kind = adm.RandomForestClassifier if n_classes else adm.RandomForestRegressor
    model = kind(2, max_depth=9, bootstrap=seed % 2 == 0, random_state=seed, **settings)
    y = y // 11 % n_classes if is_classifier(model) else y
    return model.fit(convert(X), y, weights if seed % 3 == 0 else None).to("numpy")


def digest_of_trees(forest):
    checksum = hashlib.sha256()
    for tree in (member.tree_ for member in forest.estimators_):
        for name in "feature", "threshold", "children_left", "missing_go_to_left", "value":
            checksum.update(np.nan_to_num(getattr(tree, name).astype("<f8")).tobytes())
    checksum.update(forest.apply(seeded_table()[0]).astype("<i8").tobytes())
    return checksum.hexdigest()[:16]


def record(folder):
    import torch

    def write(name, value):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))

    folder.mkdir(parents=True)
    answers = {}
    for name in CASES:
        model = fit(name)
        if name in SAVABLE:
            adm.save(model, folder / f"{name}.safetensors")
        if name in ON_TORCH:
            write(f"{name}-torch", model.to("cpu"))
        if name in MODULES:
            torch.save(model.to_torch(), folder / f"{name}.pt")
        model.note = "my own"
        write(name, model)
        answers[name] = observe(name, model)
    write("unfitted", adm.RandomForestClassifier(7))
    write("results", [fit("regression-frame").summary(), fit("tree-classes-frame").tree_])
    (folder / "oldest-protocol.pickle").write_bytes(pickle.dumps(fit("regression-frame"), 0))
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))
    trees = [digest_of_trees(grow(seed)) for seed in range(len(SEEDED))]
    (folder / "trees.json").write_text(json.dumps(trees, indent=0) + "\n")


if __name__ == "__main__":
    from tests.files import past  # so that pickles name this module, and not __main__

    warnings.simplefilter("ignore", UserWarning)
    past.record(SAVED / f"version-{sys.argv[1]}" / "past")
