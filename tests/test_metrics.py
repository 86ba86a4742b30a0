import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn import metrics as reference

from agnostic_dm.metrics import accuracy, concordance, misclassification, squared_error

from .optional import pl

ALL = (accuracy, misclassification, concordance, squared_error)


def exactly(value):
    return pytest.approx(value, rel=1e-12, abs=1e-15)


def concordance_by_pairs(y, scores, weights):
    in_order = total = 0.0
    for high in np.flatnonzero(y == max(y)):
        for low in np.flatnonzero(y != max(y)):
            weight = weights[high] * weights[low]
            in_order += weight * (
                0.5 if scores[high] == scores[low] else scores[high] > scores[low]
            )
            total += weight
    return in_order / total


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request):
    rng = np.random.default_rng(0)
    return rng.random(60) * (rng.random(60) > 0.2) if request.param == "weighted" else None


@pytest.fixture
def weighing(backend, weights):
    return {"sample_weight": None if weights is None else backend.asarray(weights)}


@pytest.mark.parametrize("dtype", [np.int64, np.int8, np.float32])
def test_accuracy_and_misclassification(backend, weights, weighing, dtype):
    y, predicted = np.random.default_rng(1).choice([-3, 0, 4], (2, 60))
    expected = reference.accuracy_score(y, predicted, sample_weight=weights)
    arguments = backend.asarray(y), backend.asarray(predicted, dtype)
    assert type(accuracy(*arguments)) is float
    assert accuracy(*arguments, **weighing) == exactly(expected)
    assert misclassification(*arguments, **weighing) == exactly(1 - expected)


def test_integer_labels_of_two_types_are_not_rounded(backend, no_float64):
    y, predicted = np.array([2**24, 2**24 + 1]), np.array([2**24 + 1] * 2, np.int32)
    assert accuracy(y, no_float64.asarray(predicted)) == 0.5
    y, predicted = np.array([2**53, 2**53 + 1], np.uint64), np.array([2**53 + 1] * 2)
    assert accuracy(y, backend.asarray(predicted)) == 0.5
    assert accuracy([True, False], backend.asarray([1, 1])) == 0.5


@pytest.mark.parametrize("n_distinct", [1, 4, 1000])
def test_concordance_is_the_area_under_the_roc_curve(backend, weights, weighing, n_distinct):
    rng = np.random.default_rng(2)
    y, scores = rng.choice([-1, 7], 60), rng.integers(n_distinct, size=60) / n_distinct
    expected = exactly(reference.roc_auc_score(y, scores, sample_weight=weights))
    for given_scores in (scores, np.column_stack([1 - scores, scores])):
        assert (
            concordance(backend.asarray(y), backend.asarray(given_scores), **weighing) == expected
        )


@given(st.lists(st.tuples(st.booleans(), st.integers(-2, 2), st.integers(0, 3)), max_size=12))
def test_concordance_counts_pairs(backend, rows):
    y, scores, weights = map(np.array, zip(*rows, (True, 0, 1), (False, 1, 2), strict=True))
    actual = concordance(y, backend.asarray(scores), sample_weight=weights)
    assert actual == exactly(concordance_by_pairs(y, scores, weights))


def test_concordance_does_not_depend_on_the_weight_of_a_whole_class(backend):
    y, scores, weights = np.array([0, 0, 1, 1]), np.array([1, 3, 2, 4]), np.array([1, 3, 5, 1.0])
    for factors in ([1e-30, 1], [1, 1e-30]):
        scaled = weights * np.take(factors, y)
        actual = concordance(y, backend.asarray(scores), sample_weight=scaled)
        assert actual == exactly(concordance_by_pairs(y, scores, weights))


def test_concordance_orders_integer_and_boolean_scores_exactly(backend):
    assert concordance([0, 1], backend.asarray([2**60, 2**60 + 1])) == 1
    assert concordance([0, 1, 1], backend.asarray([False, True, False])) == 0.75
    assert concordance([0, 1], backend.asarray([200, 100], np.uint8)) == 0


@pytest.mark.parametrize("shape", [(60,), (60, 1), (60, 3)])
def test_squared_error_of_numbers(backend, weights, weighing, shape):
    y, predicted = np.random.default_rng(3).normal(size=(2, *shape))
    expected = reference.mean_squared_error(y, predicted, sample_weight=weights)
    actual = squared_error(backend.asarray(y), backend.asarray(predicted), **weighing)
    assert actual == exactly(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_squared_error_of_probabilities_is_brier_per_class(backend, weights, weighing, n_classes):
    rng = np.random.default_rng(4)
    y, shares = 10 * rng.integers(n_classes, size=60), rng.dirichlet(np.ones(n_classes), 60)
    brier = reference.brier_score_loss(y // 10, shares, sample_weight=weights, scale_by_half=False)
    actual = squared_error(backend.asarray(y), backend.asarray(shares), **weighing)
    assert actual == exactly(brier / n_classes)


@pytest.mark.parametrize("dtype", [np.int64, object])
def test_classes_name_the_columns_and_an_unseen_label_matches_none(backend, dtype):
    shares = backend.asarray([[0.5, 0.5, 0.0], [1.0, 0.0, 0.0]])
    classes = np.array([9, 5, 7], dtype)
    assert squared_error([5, 9], shares, classes=classes) == exactly(0.5 / 6)
    assert squared_error([5, 8], shares, classes=classes) == exactly(1.5 / 6)


def test_squared_error_does_not_wrap_around(backend):
    assert squared_error(*(backend.asarray([v], np.uint8) for v in (0, 200))) == 40000


@pytest.mark.parametrize(
    "container",
    [
        list,
        np.array,
        pd.Series,
        lambda values: pd.Series(values, dtype="category"),
        pl.Series,
        lambda values: pl.Series(values, dtype=pl.Categorical),
    ],
)
def test_text_labels_and_series(backend, container):
    y, predicted = container(["yes", "no", "yes", "no"]), container(["yes", "no", "no", "maybe"])
    shares = backend.asarray([[0.0, 1.0], [0.5, 0.5], [0.5, 0.5], [1.0, 0.0]])
    assert accuracy(y, predicted) == 0.5
    assert misclassification(y, predicted, sample_weight=pl.Series([1, 1, 1, 5])) == 0.75
    assert concordance(y, shares) == concordance(y, pd.Series([1.0, 0.5, 0.5, 0.0])) == 0.875
    assert squared_error(y, shares) == squared_error(y, shares, classes=["no", "yes"]) == 0.125


@pytest.mark.parametrize("metric", ALL)
def test_the_unit_of_the_weights_does_not_matter(backend, metric):
    y, predicted, weights = [0, 1, 1, 0], backend.asarray([0, 1, 0, 1]), np.array([1, 2, 3, 4])
    expected = metric(y, predicted, sample_weight=weights)
    for unit in (4e307, 1e-300):
        assert metric(y, predicted, sample_weight=weights * unit) == exactly(expected)


@pytest.mark.parametrize("metric", ALL)
def test_a_device_without_float64(no_float64, metric):
    y, predicted, weights = [0, 1, 1, 0], np.float32([0, 1, 0, 1]), np.array([1.5, 2, 3, 4])
    actual = metric(y, no_float64.asarray(predicted), sample_weight=weights)
    assert actual == pytest.approx(metric(y, predicted, sample_weight=weights), rel=1e-6)


def test_predictions_that_need_gradients(torch, backend):
    predicted = backend.asarray([0.0, 1.0]).requires_grad_()
    assert [metric([0, 1], predicted) for metric in ALL] == [1, 0, 1, 0]


@pytest.mark.parametrize("metric", ALL)
@pytest.mark.parametrize(
    ("y", "predicted", "weights", "message"),
    [
        ([0, 1, 1], [0, 1], None, "y must have one entry for each of the 2 predictions"),
        ([0, 1], [0, 1], [1, 1, 1], "sample_weight must have one entry for each of the 2 pred"),
        ([], [], None, "not empty"),
        (None, [0, 1], None, "y is None"),
        ([0, np.nan], [0, 1], None, "y is missing .* in 1 of 2 rows"),
        ([0, 1], [0, np.nan], None, "(predicted|scores) contains NaN"),
        ([0, 1], [0, np.inf], None, "(predicted|scores) contains infinity"),
        ([0, 1], [0, 1], [1, -1], "negative"),
        ([0, 1], [0, 1], [0, 0], "at least one weight must be positive"),
    ],
)
def test_bad_input_to_any_metric(backend, metric, y, predicted, weights, message):
    with pytest.raises(ValueError, match=message):
        metric(y, backend.asarray(predicted), sample_weight=weights)


@pytest.mark.parametrize(
    ("metric", "y", "predicted", "options", "message"),
    [
        (accuracy, ["a", "b"], [0, 1], {}, "one is text and the other numbers"),
        (accuracy, [0, 1], [0.2, 0.7], {}, "predicted is continuous"),
        (accuracy, [0, 1], np.eye(2), {}, "one label a row"),
        (accuracy, ["a", "b"], ["a", None], {}, "missing .* in 1 of 2 rows"),
        (concordance, [0, 1, 2], [1, 2, 3], {}, "two classes, and y has 3"),
        (concordance, [1, 1], [1, 2], {}, "two classes, and y has 1"),
        (concordance, [0, 1], [1, 2], {"sample_weight": [1, 0]}, "weight in both classes"),
        (concordance, [0, 1, 0], np.eye(3), {}, r"\(rows,\) or \(rows, 2\)"),
        (squared_error, [0, 1, 0], np.eye(3), {}, "3 columns for 2 classes. Pass classes="),
        (squared_error, [0, 1], [0.2, 0.7], {"classes": [0, 1]}, "a column for each class"),
        (squared_error, [0, 1], np.eye(2), {"classes": [1, 1]}, "distinct"),
        (squared_error, [0, 1], np.eye(2), {"classes": 2}, "distinct"),
        (squared_error, np.eye(2), [0, 1], {}, "2 targets, but predicted has 1"),
    ],
)
def test_bad_input_to_one_metric(metric, y, predicted, options, message):
    with pytest.raises(ValueError, match=message):
        metric(y, predicted, **options)
