"""Assessments of predictions, on any array library.

Each function runs where the predictions live, takes optional weights, and returns a float.
"""

from typing import Any

from ._arrays import Array, detach, is_array, namespace, place_of
from ._arrays.segments import segment_bounds
from ._arrays.tickets import as_tickets
from ._inputs import as_numbers, as_weights, mean_of_rows, require_finite
from ._targets import as_label_array, as_labels, as_targets, encode_labels, is_text, match_labels

__all__ = ["accuracy", "concordance", "misclassification", "squared_error"]


def accuracy(y: Any, predicted: Any, *, sample_weight: Any = None) -> float:
    """The weighted share of rows whose label is the predicted one."""
    return _share(_hits(y, predicted), sample_weight)


def misclassification(y: Any, predicted: Any, *, sample_weight: Any = None) -> float:
    """The weighted share of rows whose label is not the predicted one."""
    return _share(~_hits(y, predicted), sample_weight)


def concordance(y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The share of pairs, one row of each class, that `scores` puts in order. Ties count half.

    This is the area under the ROC curve. A pair weighs the product of its rows' weights.

    Parameters
    ----------
    y : (rows,) labels of two classes
    scores : (rows,) or (rows, 2)
        Higher for the class that sorts last, or the result of `predict_proba`.
    """
    scores = _as_predictions("scores", scores)
    if scores.shape[1:] not in ((), (2,)):
        raise ValueError(
            f"scores must have shape (rows,) or (rows, 2); got {tuple(scores.shape)}. "
            "Concordance is for two classes."
        )
    place = place_of(scores)
    xp, wide = place.xp, place.widest_float
    scores = place.asarray(scores if scores.ndim == 1 else scores[:, 1], wide)
    classes, codes = encode_labels(y, scores)
    weights = as_weights(1.0 if sample_weight is None else sample_weight, scores)
    order = xp.argsort(scores)
    scores, codes, tickets = scores[order], codes[order], as_tickets(weights)[0][order]
    positive = xp.astype(xp.where(codes == 1, tickets, 0), wide)
    negative_below = xp.astype(segment_bounds(xp.where(codes == 0, tickets, 0)), wide)
    if classes.shape[0] != 2 or not (xp.any(positive > 0) and negative_below[-1] > 0):
        raise ValueError(
            f"Concordance needs two classes that both have weight; y has {classes.shape[0]}."
        )
    below, up_to = (
        negative_below[xp.searchsorted(scores, scores, side=side)] for side in ("left", "right")
    )
    return float(mean_of_rows(((below + up_to) / negative_below[-1:])[:, None], positive)[0]) / 2


def squared_error(
    y: Any, predicted: Any, *, sample_weight: Any = None, classes: Any = None
) -> float:
    """The weighted mean of the squared differences, averaged over the targets or classes.

    Parameters
    ----------
    y : (rows,) or (rows, targets) numbers, or (rows,) labels
    predicted : numbers of the shape of `y`, or (rows, classes) probabilities
        Probabilities are compared with 1 for a row's class and 0 for the others.
    classes : array, optional
        The label of each column of probabilities, as in ``model.classes_``. Needed if `y` does
        not hold exactly these classes.
    """
    predicted = _as_predictions("predicted", predicted)
    place = place_of(predicted)
    xp, wide = place.xp, place.widest_float
    predicted = xp.reshape(place.asarray(predicted, wide), (predicted.shape[0], -1))
    width = predicted.shape[1]
    if classes is not None or (width > 1 and as_label_array(y).ndim == 1):
        if classes is None:
            classes, codes = encode_labels(y, predicted)
        else:
            classes = as_label_array(classes)
            codes = match_labels(classes, y, predicted)
        if classes.shape[0] != width:
            raise ValueError(
                f"predicted has {width} columns for {classes.shape[0]} classes. "
                "Pass classes=model.classes_."
            )
        targets = xp.astype(codes[:, None] == place.arange(width), wide)
    else:
        targets = xp.reshape(
            place.asarray(as_targets(y, predicted), wide), (predicted.shape[0], -1)
        )
        if targets.shape != predicted.shape:
            raise ValueError(f"y has {targets.shape[1]} targets, but predicted has {width}.")
    errors = (targets - predicted) ** 2
    return float(xp.mean(mean_of_rows(errors, as_weights(sample_weight, predicted))))


def _as_predictions(name: str, values: Any) -> Array:
    values = detach(as_numbers(name, values))
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise ValueError(f"{name} must be 1-D or 2-D and not empty; got shape {values.shape}.")
    require_finite(name, values)
    return values


def _hits(y: Any, predicted: Any) -> Array:
    predicted = predicted if is_array(predicted) else as_label_array(predicted)
    if predicted.ndim != 1 or predicted.shape[0] == 0:
        raise ValueError(f"predicted must hold one label a row; got shape {predicted.shape}.")
    labels, predicted = as_labels(y, predicted), as_labels(predicted, predicted, "predicted")
    if is_text(labels) != is_text(predicted):
        raise ValueError("Of y and the predicted labels, one is text and the other numbers.")
    if labels.dtype != predicted.dtype and not is_text(labels):
        place = place_of(predicted)
        labels, predicted = (place.asarray(a, place.widest_float) for a in (labels, predicted))
    return labels == predicted


def _share(flags: Array, sample_weight: Any) -> float:
    ones = namespace(flags).astype(flags, place_of(flags).widest_float)
    return float(mean_of_rows(ones[:, None], as_weights(sample_weight, ones))[0])
