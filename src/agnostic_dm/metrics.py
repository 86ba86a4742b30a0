"""Assessments of predictions, on any array library.

Each function runs where the predictions live, takes optional weights, and returns a float.
"""

from functools import reduce
from operator import and_
from typing import Any

from ._arrays import Array, detach, namespace, place_of, public_call, to_numpy
from ._arrays.elementwise import as_integer_weights, unit_of
from ._arrays.segments import segment_bounds
from ._data.arrays import as_numbers, as_weights, mean_of_rows, require_finite
from ._data.targets import (
    as_label_array,
    as_labels,
    as_targets,
    encode_labels,
    is_text,
    match_labels,
)

__all__ = ["accuracy", "concordance", "misclassification", "squared_error"]


@public_call
def accuracy(y: Any, predicted: Any, *, sample_weight: Any = None) -> float:
    """The weighted share of rows whose label is the predicted one.

    Parameters
    ----------
    y : array of shape (n_samples,)
        The true labels.
    predicted : array of shape (n_samples,)
        The predicted labels. With several columns of labels, a row is right if all of them are.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.metrics.accuracy(["a", "a", "b", "b"], ["a", "b", "b", "b"])
    0.75
    """
    return _weighted_share(_hits(y, predicted), sample_weight)


@public_call
def misclassification(y: Any, predicted: Any, *, sample_weight: Any = None) -> float:
    """The weighted share of rows whose label is not the predicted one.

    Parameters
    ----------
    y : array of shape (n_samples,)
        The true labels.
    predicted : array of shape (n_samples,)
        The predicted labels.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.metrics.misclassification(["a", "a", "b", "b"], ["a", "b", "b", "b"])
    0.25
    """
    return _weighted_share(~_hits(y, predicted), sample_weight)


@public_call
def concordance(y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The share of pairs, one row of each class, that `scores` puts in order. Ties count half.

    Parameters
    ----------
    y : array of shape (n_samples,)
        Labels of two classes.
    scores : array of shape (n_samples,) or (n_samples, 2)
        Higher for the class that sorts last, or the result of `predict_proba`.
    sample_weight : array of shape (n_samples,), optional
        A pair weighs the product of its rows' weights.

    Returns
    -------
    float
        The area under the ROC curve, from 0 to 1; higher is better.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.metrics.concordance([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    scores = _as_predictions("scores", scores)
    if scores.shape[1:] not in ((), (2,)):
        raise ValueError(
            f"scores must have shape (rows,) or (rows, 2); got {tuple(scores.shape)}. "
            "Concordance is for two classes."
        )
    place = place_of(scores)
    xp, wide = place.xp, place.widest_float
    scores = _in_common_type(scores if scores.ndim == 1 else scores[:, 1])[0]
    classes, codes = encode_labels(_one_per_prediction("y", y, scores), scores)
    if classes.shape[0] != 2:
        raise ValueError(f"Concordance needs two classes, and y has {classes.shape[0]}.")
    weights = _as_weights(1.0 if sample_weight is None else sample_weight, scores)
    order = xp.argsort(scores)
    scores, codes, weights = scores[order], codes[order], weights[order]
    negative, positive = (xp.where(codes == code, weights, 0.0) for code in (0, 1))
    if not (xp.any(negative > 0) and xp.any(positive > 0)):
        raise ValueError("Concordance needs weight in both classes; one has only zero weights.")
    negative_below = xp.astype(segment_bounds(as_integer_weights(negative)[0]), wide)
    below, up_to = (
        negative_below[xp.searchsorted(scores, scores, side=side)] for side in ("left", "right")
    )
    return float(mean_of_rows(((below + up_to) / negative_below[-1:])[:, None], positive)[0]) / 2


@public_call
def squared_error(
    y: Any, predicted: Any, *, sample_weight: Any = None, classes: Any = None
) -> float:
    """The weighted mean of the squared differences, averaged over the targets or classes.

    Parameters
    ----------
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The true numbers, or one label a row.
    predicted : array of the shape of `y`, or of shape (n_samples, n_classes)
        Numbers, or probabilities. These are compared with 1 for a row's class and 0 for the others.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights.
    classes : array of shape (n_classes,), optional
        The label of each column of probabilities, as in ``model.classes_``. Needed if `y` does
        not hold exactly these classes, or holds only one.

    Returns
    -------
    float
        Lower is better. For the probabilities of two classes it is the Brier score.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.metrics.squared_error([1.0, 2.0], [1.0, 4.0])
    2.0
    >>> adm.metrics.squared_error(["a", "b"], [[1.0, 0.0], [0.5, 0.5]])
    0.125
    """
    predicted = _as_predictions("predicted", predicted)
    place = place_of(predicted)
    xp, wide = place.xp, place.widest_float
    predicted = xp.reshape(place.asarray(predicted, wide), (predicted.shape[0], -1))
    width = predicted.shape[1]
    y = _one_per_prediction("y", y, predicted)
    if classes is not None or (width > 1 and y.ndim == 1):
        if classes is None:
            classes, codes = encode_labels(y, predicted)
        else:
            classes = _as_classes(classes)
            codes = match_labels(classes, y, predicted)
        if classes.shape[0] != width:
            raise ValueError(
                f"predicted has {width} columns for {classes.shape[0]} classes. "
                "Pass classes=model.classes_, and probabilities with a column for each class."
            )
        targets = xp.astype(codes[:, None] == place.arange(width), wide)
    else:
        targets = xp.reshape(
            place.asarray(as_targets(y, predicted), wide), (predicted.shape[0], -1)
        )
        if targets.shape != predicted.shape:
            raise ValueError(f"y has {targets.shape[1]} targets, but predicted has {width}.")
    errors = (targets - predicted) ** 2
    return float(xp.mean(mean_of_rows(errors, _as_weights(sample_weight, predicted))))


def _as_predictions(name: str, values: Any) -> Array:
    values = detach(as_numbers(name, values))
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise ValueError(f"{name} must be 1-D or 2-D and not empty; got {tuple(values.shape)}.")
    require_finite(name, values)
    return values


def _one_per_prediction(name: str, values: Any, predicted: Array) -> Array:
    """Return `values` as an array of the right length. The estimators' check would name an `X`."""
    values = as_label_array(values)
    if values.ndim == 0 or values.shape[0] != predicted.shape[0]:
        raise ValueError(
            f"{name} must have one entry for each of the {predicted.shape[0]} predictions; got "
            f"shape {tuple(values.shape)}: inconsistent numbers of samples."
        )
    return values


def _as_weights(sample_weight: Any, predicted: Array) -> Any:
    """Return the checked weights, scaled to about 1 so that their sum cannot overflow."""
    if sample_weight is None:
        return None
    sample_weight = as_numbers("sample_weight", sample_weight)
    if sample_weight.ndim:
        _one_per_prediction("sample_weight", sample_weight, predicted)
    weights: Any = as_weights(sample_weight, predicted)
    return weights / unit_of(weights)


def _as_classes(classes: Any) -> Array:
    classes = to_numpy(as_label_array(classes))
    if classes.ndim != 1 or len(set(classes.tolist())) != len(classes):
        raise ValueError("classes must list distinct labels, one for each column of predicted.")
    return as_labels(classes, classes, "classes")


def _in_common_type(*arrays: Array) -> list[Array]:
    """Convert to int64 if all arrays fit it, or else to floats, which may merge large integers."""
    place = place_of(arrays[0])
    xp = place.xp
    are_integers = all(
        xp.isdtype(a.dtype, ("bool", "integral"))
        and (a.dtype != xp.uint64 or not xp.any(xp.astype(a, xp.int64) < 0))
        for a in arrays
    )
    return [place.asarray(a, xp.int64 if are_integers else place.widest_float) for a in arrays]


def _hits_in_all_columns(y: Array, predicted: Array) -> Array:
    if tuple(y.shape) != tuple(predicted.shape):
        raise ValueError(
            f"predicted must be 1-D, with one label a row, or have y's shape {tuple(y.shape)}; "
            f"got shape {tuple(predicted.shape)}."
        )
    return reduce(and_, (_hits(y[:, i], predicted[:, i]) for i in range(y.shape[1])))


def _hits(y: Any, predicted: Any) -> Array:
    """Flag the rows whose label is the predicted one."""
    if predicted is None:
        raise ValueError("predicted must hold one label a row; got None.")
    predicted = as_label_array(predicted)
    if predicted.ndim == 2 and predicted.shape[1] > 1:
        return _hits_in_all_columns(as_label_array(y), predicted)
    if predicted.ndim != 1 or predicted.shape[0] == 0:
        raise ValueError(
            "predicted must be 1-D and not empty, with one label a row; "
            f"got shape {tuple(predicted.shape)}."
        )
    if not is_text(predicted):
        require_finite("predicted", predicted)
    labels = as_labels(_one_per_prediction("y", y, predicted), predicted)
    predicted = as_labels(predicted, predicted, "predicted")
    if is_text(labels) != is_text(predicted):
        raise ValueError("Of y and the predicted labels, one is text and the other numbers.")
    if is_text(labels):
        classes, codes = encode_labels(predicted, predicted)
        return match_labels(classes, labels, predicted) == codes
    if labels.dtype != predicted.dtype:
        labels, predicted = _in_common_type(labels, predicted)
    return labels == predicted


def _weighted_share(flags: Array, sample_weight: Any) -> float:
    ones = namespace(flags).astype(flags, place_of(flags).widest_float)
    return float(mean_of_rows(ones[:, None], _as_weights(sample_weight, ones))[0])
