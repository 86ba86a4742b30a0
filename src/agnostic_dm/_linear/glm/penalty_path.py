"""Choose a logistic model's penalty by cross-validation, along a path of warm starts."""

from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from ..._arrays import Array, namespace, to_numpy
from ..._data.dask_tasks import compute
from ..._data.targets import match_labels
from ..._model.folds import folds
from ..model.leave_one_out import PrecomputedClassifier, labels_for_scorers
from .descent import UNFINISHED, Stopping, descend
from .fitted import FittedGlm, Search
from .fitting import Training, fit_glm, start_of, warn_of
from .tables import Block, OnDask, Predictor, Table


def fit_best_penalty(
    training: Training, Cs: np.ndarray, cv: Any, groups: Any, scoring: Any, stopping: Stopping
) -> FittedGlm:
    """Score each of the ascending `Cs` on each fold, and fit all the rows with the best.

    Each fit starts from that of the next stronger penalty, and the last from the folds' mean.
    """
    scorer = None if scoring is None else check_scoring(None, scoring)
    start = start_of(training)
    totals, scores, statuses = [0.0] * len(Cs), [], set()
    y, has_weight = _labels_and_flags(training)
    for to_fit, held_out in folds(cv, has_weight, y, groups):
        if not ((to_fit * has_weight).any() and (held_out * has_weight).any()):
            raise ValueError("A fold of cv has no rows with weight. Pass other folds.")
        table, others = training.times_weights(to_fit), training.times_weights(held_out)
        fitted, of_fold = start, []
        for position, C in enumerate(Cs.tolist()):
            coefficients, _, status, _ = descend(table, fitted, 1 / C, stopping)
            fitted = start._replace(coefficients=coefficients)
            totals[position] += coefficients
            statuses.add(status)
            of_fold.append(_score(others, start.predictor, coefficients, scorer, training))
        scores.append(tuple(of_fold))
    if not scores:
        raise ValueError("cv gave no folds. Pass their number, a splitter or a list of them.")
    if not np.isfinite(scores).all():
        raise ValueError(
            "scoring gave a score that is not finite, as roc_auc does if a fold holds out no row "
            "of some class. Use fewer folds, or the default scoring."
        )
    if UNFINISHED in statuses:
        warn_of(UNFINISHED, stopping, "A fit of some fold")
    search = Search(tuple(Cs.tolist()), tuple(scores))
    mean = totals[search.candidates.index(search.best)] / len(scores)
    return fit_glm(training, start._replace(coefficients=mean), 1 / search.best, stopping, search)


def _labels_and_flags(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class, and whether it has weight, on the host."""
    y, weights = training.data.y, training.data.weights
    if isinstance(training.table, OnDask):
        y, weights = compute([training.table.blocks.y, training.table.blocks.weights])
        y = match_labels(training.data.classes, to_numpy(y), np.empty((len(y), 0)))
    return to_numpy(y), np.full(y.shape[0], True) if weights is None else to_numpy(weights) > 0


def _score(
    table: Table, predictor: Predictor, coefficients: Array, scorer: Any, training: Training
) -> float:
    """Score held-out rows: by minus their mean log loss, or on the host by a scorer."""
    if scorer is None:
        loss, weight = table.sum(_loss_and_weight, predictor, coefficients)
        return -float(loss) / float(weight)
    raw, y, weights = map(to_numpy, table.join(_held_out_rows, predictor, coefficients))
    labels = labels_for_scorers(training.data.classes)
    stand_in = PrecomputedClassifier(labels, predictor.family.link)
    options = {} if (weights == 1).all() else {"sample_weight": weights}
    return float(scorer(stand_in, raw if raw.shape[1] > 1 else raw[:, 0], labels[y], **options))


def _loss_and_weight(block: Block, predictor: Predictor, coefficients: Array) -> tuple[Array, ...]:
    _, raw, y, weights = predictor.score(block, coefficients)
    xp = namespace(raw)
    return xp.sum(predictor.family.loss.values(raw, y) * weights), xp.sum(weights)


def _held_out_rows(block: Block, predictor: Predictor, coefficients: Array) -> tuple[Array, ...]:
    scored = predictor.score(block, coefficients)
    return scored.raw.T, block.y, scored.weights
