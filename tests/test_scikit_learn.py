"""Every estimator under scikit-learn's own checks, and inside its tools."""

import os
import subprocess
import sys
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator
from sklearn.utils.validation import check_is_fitted

import agnostic_dm as adm

from .optional import pl

# Each estimator that predicts, with a parameter to search and two values for it.
GRIDS = {
    "LinearRegression": ("fit_intercept", [False, True]),
    "LeastSquaresClassifier": ("fit_intercept", [False, True]),
    "Ridge": ("alpha", [0.1, 30]),
    "RidgeCV": ("fit_intercept", [False, True]),
    "RidgeClassifier": ("alpha", [0.1, 30]),
    "RidgeClassifierCV": ("fit_intercept", [False, True]),
    "LogisticRegression": ("C", [0.1, 30]),
    "LogisticRegressionCV": ("fit_intercept", [False, True]),
    "PoissonRegressor": ("alpha", [0.1, 30]),
    "GammaRegressor": ("alpha", [0.1, 30]),
    "TweedieRegressor": ("alpha", [0.1, 30]),
    "KNeighborsClassifier": ("n_neighbors", [1, 5]),
    "KNeighborsRegressor": ("n_neighbors", [1, 5]),
    "KNeighborsClassifierCV": ("weights", ["uniform", "distance"]),
    "KNeighborsRegressorCV": ("weights", ["uniform", "distance"]),
    "DecisionTreeClassifier": ("max_depth", [1, 3]),
    "DecisionTreeRegressor": ("max_depth", [1, 3]),
    "RandomForestClassifier": ("max_depth", [1, 3]),
    "RandomForestRegressor": ("max_depth", [1, 3]),
    "ExtraTreesClassifier": ("max_depth", [1, 3]),
    "ExtraTreesRegressor": ("max_depth", [1, 3]),
    "HistGradientBoostingClassifier": ("max_depth", [1, 3]),
    "HistGradientBoostingRegressor": ("max_depth", [1, 3]),
    "HistGradientBoostingClassifierCV": ("min_samples_leaf", [1, 5]),
    "HistGradientBoostingRegressorCV": ("min_samples_leaf", [1, 5]),
}
NAMES = [*GRIDS, "NearestNeighbors"]

AS_COUNTS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
VOTES = dict.fromkeys(AS_COUNTS, "a weighted row fills one of the k places, its copies several")
DRAWS = dict.fromkeys(AS_COUNTS, "a bootstrap sample of repeated rows is another random draw")
DEALT = dict.fromkeys(AS_COUNTS, "min_samples_leaf counts rows, and the penalty their mean weight")
EXPECTED_FAILURES = {
    "KNeighborsClassifier": VOTES,
    "KNeighborsRegressor": VOTES,
    "KNeighborsClassifierCV": VOTES,
    "KNeighborsRegressorCV": VOTES,
    "RandomForestClassifier": DRAWS,
    "RandomForestRegressor": DRAWS,
    "HistGradientBoostingClassifierCV": DEALT,
}

FOR_OTHER_SOLVERS = {"solver", "max_iter", "tol", "random_state", "gcv_mode", "positive"}
# Those that we lack, and then those whose defaults differ.
NOT_IN_OUR_GLMS = {"solver", "dual", "intercept_scaling", "random_state", "verbose", "warm_start"}
NOT_IN_OUR_GLMS |= {"refit", "l1_ratio", "l1_ratios", "use_legacy_attributes"}
NOT_IN_OUR_GLMS |= {"max_iter", "penalty", "cv", "scoring"}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
TARGETS = 3 * X[:, 0] + 1 + RNG.normal(size=60) / 4
FOLDS = KFold(2)


def make(name):
    """As small as the checks of accuracy allow."""
    if name.startswith(("RandomForest", "ExtraTrees")):
        return getattr(adm, name)(3, max_features=None, random_state=0)
    if name.startswith("HistGradient") and name.endswith("CV"):
        small = {"max_iter": 4, "learning_rate": 0.6, "max_features": 1.0, "min_samples_leaf": 2}
        return getattr(adm, name)(cv=2, max_leaf_nodes=6, **small)
    if name.startswith("HistGradient"):
        return getattr(adm, name)(max_iter=4, learning_rate=0.6, max_depth=3)
    if name == "LogisticRegressionCV":
        return adm.LogisticRegressionCV(Cs=[0.3, 3], cv=2)
    return getattr(adm, name)([1, 3]) if name.endswith("CV") else getattr(adm, name)()


def target_of(model):
    if isinstance(model, adm.PoissonRegressor | adm.GammaRegressor):
        return np.exp(TARGETS / 3)
    return np.where(TARGETS > 1, 4, -3) if is_classifier(model) else TARGETS


@pytest.fixture
def on_numpy(backend):
    if backend.name != "numpy":
        pytest.skip("the same whatever the back end")


@pytest.fixture
def convert(request, backend):
    """Turns `X` and `y` into the kind of data that the test names, or the back end's arrays."""
    if request.param == "array":
        if backend.name not in ("numpy", "torch"):
            pytest.skip("scikit-learn's tools take other arrays only with array_api_dispatch")
        return lambda X, y: (backend.asarray(X), backend.asarray(y))
    request.getfixturevalue("on_numpy")
    library = {"pandas": pd, "polars": pl}[request.param]
    return lambda X, y: (library.DataFrame(dict(zip("abc", X.T, strict=True))), library.Series(y))


on_all_data = pytest.mark.parametrize("convert", ["array", "pandas", "polars"], indirect=True)


@pytest.fixture(scope="module")
def workers():
    """joblib would keep its processes through the rest of the run."""
    yield 2
    get_reusable_executor(reuse=True).shutdown()


def test_no_estimator_is_left_out():
    classes = [value for value in map(vars(adm).get, adm.__all__) if isinstance(value, type)]
    assert {cls.__name__ for cls in classes if issubclass(cls, BaseEstimator)} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_check_estimator(on_numpy, name):
    expected = EXPECTED_FAILURES.get(name, {})
    results = check_estimator(make(name), expected_failed_checks=expected, on_skip=None)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(expected)


def run_array_api_checks(library):
    for name in NAMES:
        passed = []
        for model, check in estimator_checks_generator(make(name)):
            if check.func.__name__.startswith("check_array_api"):
                try:
                    check(model)
                except SkipTest:  # The library or the device is not on this machine.
                    continue
                passed.append(check.keywords.get("array_namespace"))
        assert library in passed, f"every check of {name} on {library} was skipped"


def test_array_api_checks(backend, request):
    """SciPy reads its switch on import, and the other tests must run without it, as users do."""
    if backend.name == "numpy":
        pytest.skip("needs a back end other than NumPy")
    if backend.name == "jax":
        pytest.skip("scikit-learn has no checks for JAX")
    library = {"strict": "array_api_strict", "torch-cuda": "torch"}.get(backend.name, backend.name)
    library = library.removesuffix("-stand-in")
    subprocess.run(
        [sys.executable, "-c", f"import {__name__} as t; t.run_array_api_checks({library!r})"],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        cwd=request.config.rootpath,
        check=True,
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_clone_has_the_parameters_but_not_the_fit(backend, name):
    model = make(name)
    copy = clone(model.fit(backend.asarray(X), target_of(model)))
    assert copy.get_params() == model.get_params()
    check_is_fitted(model)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)


def scores_by_hand(model, X, y):
    return [clone(model).fit(X[a], y[a]).score(X[b], y[b]) for a, b in FOLDS.split(X)]


@on_all_data
@pytest.mark.parametrize("name", GRIDS)
def test_cross_val_score(convert, name):
    y = target_of(model := make(name))
    scores = cross_val_score(model, *convert(X, y), cv=FOLDS, error_score="raise")
    assert_allclose(scores, scores_by_hand(model, X, y))


@on_all_data
@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.long
def test_a_grid_search_over_a_pipeline_in_two_processes(convert, workers, name):
    y = target_of(model := make(name))
    parameter, values = GRIDS[name]
    # This first step hands on what it gets, so frames and tensors reach the model.
    pipeline = Pipeline([("same", FunctionTransformer()), ("model", model)])
    grid = {f"model__{parameter}": values}
    search = GridSearchCV(pipeline, grid, cv=FOLDS, n_jobs=workers, error_score="raise")
    data = convert(X, y)
    search.fit(*data)

    candidates = [clone(model).set_params(**{parameter: value}) for value in values]
    expected = [np.mean(scores_by_hand(candidate, X, y)) for candidate in candidates]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    predicted = search.predict(data[0])
    assert isinstance(predicted, np.ndarray if hasattr(data[0], "columns") else type(data[0]))
    assert_allclose(predicted, candidates[search.best_index_].fit(X, y).predict(X))


@on_all_data
@pytest.mark.parametrize(
    ("name", "scoring"),
    [
        ("KNeighborsClassifier", "roc_auc"),
        ("LeastSquaresClassifier", "neg_log_loss"),
        ("RandomForestClassifier", "f1_macro"),
        ("DecisionTreeRegressor", "neg_mean_squared_error"),
    ],
)
@pytest.mark.parametrize("scale", [StandardScaler(), "passthrough"], ids=["scaled", "raw"])
def test_named_scorers_and_default_folds(convert, workers, name, scoring, scale):
    y = target_of(model := make(name))
    pipeline = Pipeline([("scale", scale), ("model", model)])
    options = {"cv": 2, "scoring": scoring, "error_score": "raise"}
    scores = cross_val_score(pipeline, *convert(X, y), n_jobs=workers, **options)
    assert_allclose(scores, cross_val_score(pipeline, X, y, **options))


@pytest.mark.parametrize("convert", ["array", "pandas"], indirect=True)
@pytest.mark.parametrize("name", GRIDS)
def test_permutation_importance(backend, convert, name):
    data = convert(X, target_of(model := make(name)))
    model.fit(*data)
    if backend.name != "numpy":  # scikit-learn shuffles a NumPy copy of X.
        with pytest.raises(ValueError, match=r'model.to\("numpy"\)'):
            permutation_importance(model, *data)
        model = model.to("numpy")
    result = permutation_importance(model, *data, n_repeats=2, random_state=0)
    first, *others = result.importances_mean
    assert first > 2 * max(others)


def test_text_and_nulls_pass_through_the_tools(on_numpy):
    table = pd.DataFrame({"noise": X[:, 1], "colour": np.resize(["red", "blue", None], 60)})
    y = np.where(table["colour"] == "red", "yes", "no")
    model = adm.DecisionTreeClassifier()
    assert cross_val_score(model, table, y, cv=2).tolist() == [1, 1]
    result = permutation_importance(model.fit(table, y), table, y, random_state=0)
    assert result.importances_mean[0] == 0 < result.importances_mean[1]


@pytest.mark.skipif(not sklearn.__version__.startswith(("1.9.", "1.10.")), reason="defaults change")
def test_we_have_every_parameter_with_its_default():
    modules = ensemble, linear_model, neighbors, tree
    shared = [getattr(module, name) for module in modules for name in NAMES if name in dir(module)]
    assert len(shared) == 21
    for cls in shared:
        theirs, ours = cls().get_params(), getattr(adm, cls.__name__)().get_params()
        if "Ridge" in cls.__name__:
            theirs = {name: theirs[name] for name in theirs.keys() - FOR_OTHER_SOLVERS}
        if cls.__name__.startswith(("Logistic", "Poisson", "Gamma", "Tweedie")):
            theirs = {name: theirs[name] for name in theirs.keys() - NOT_IN_OUR_GLMS}
            # From 1.10 on, these give way to alpha and alphas, and have no default of their own.
            for name in {"C", "Cs"} & theirs.keys():
                theirs[name] = ours[name] if theirs[name] == "deprecated" else theirs[name]
        others = {name for name in theirs if ours[name] != theirs[name]}
        assert others <= {"tol" if cls is linear_model.LinearRegression else "categorical_features"}


def test_wrappers(on_numpy):
    spoilt = np.where(np.arange(60) % 10, TARGETS, 50)
    robust = linear_model.RANSACRegressor(adm.LinearRegression(), min_samples=4, random_state=0)
    assert_allclose(robust.fit(X, spoilt).estimator_.coef_, [3, 0, 0], atol=0.15)
    labels = TARGETS > 1
    for wrapper in (
        ensemble.BaggingClassifier(adm.DecisionTreeClassifier(), 3, random_state=0),
        ensemble.BaggingClassifier(adm.KNeighborsClassifier(), 3, random_state=0),
        ensemble.AdaBoostClassifier(adm.DecisionTreeClassifier(max_depth=1), n_estimators=3),
    ):
        assert wrapper.fit(X, labels).score(X, labels) > 0.85


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("encoder", [OneHotEncoder, TfidfVectorizer])
def test_after_an_encoder_with_sparse_output(on_numpy, name, encoder):
    words = np.array([f"near{value:.0f}".replace("-", "_") for value in TARGETS])
    given = words if encoder is TfidfVectorizer else words[:, None]
    y = target_of(model := make(name))
    pipeline = Pipeline([("encode", encoder()), ("model", model)]).fit(given, y)
    table = pipeline[0].transform(given).toarray()
    assert_allclose(pipeline.predict(given), clone(model).fit(table, y).predict(table))


@pytest.mark.parametrize("name", NAMES)
def test_its_names_can_be_listed_before_and_after_a_fit(on_numpy, name):
    model = make(name)
    assert "fit" in dir(model)
    assert "n_features_in_" in dir(model.fit(X, target_of(model)))
