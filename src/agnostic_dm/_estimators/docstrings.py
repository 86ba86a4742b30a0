"""The parameters and attributes that several estimators share are described once.

Each class here holds numpydoc entries in its docstring, and adds to or replaces those of its base.
"""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Model = TypeVar("Model", bound=type)
_ENTRY = re.compile(r"^(\w+) : (.+)((?:\n .+)*)", re.MULTILINE)


def documented(descriptions: type) -> Callable[[Model], Model]:
    """Put an estimator's parameters, with their defaults, and attributes before its examples."""
    text = "\n".join(inspect.cleandoc(part.__doc__ or "") for part in descriptions.__mro__[::-1])
    entries = {name: (kind, meaning) for name, kind, meaning in _ENTRY.findall(text)}

    def extend(model: Model) -> Model:
        if model.__doc__ is None:  # under python -OO
            return model
        summary, heading, examples = inspect.cleandoc(model.__doc__).partition("Examples\n")
        lines = [summary + "Parameters", "----------"]
        for name, parameter in inspect.signature(model).parameters.items():
            kind, meaning = entries[name]
            default = repr(parameter.default).replace("'", '"')
            lines.append(f"{name} : {kind}, default={default}{meaning}")
        lines += ["", "Attributes", "----------"]
        for name, (kind, meaning) in entries.items():
            is_property = isinstance(getattr(model, name, None), property)
            if is_property or (name.endswith("_") and hasattr(model, name)):
                lines.append(f"{name} : {kind}{meaning}")
        model.__doc__ = "\n".join([*lines, "", heading + examples])
        return model

    return extend


class Descriptions:
    """Of every estimator.

    n_jobs : int or None
        Threads on the host. None follows `config_context`, and else uses the available cores. A
        negative number counts back from all cores, which are -1.
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        Their names. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    """


class LinearDescriptions(Descriptions):
    """Of `LinearRegression`.

    fit_intercept : bool
        Whether the model has a constant term.
    nan_policy : {"raise", "omit"}
        "omit" fits each target without its incomplete rows, and predicts NaN for such rows.
    copy_X : bool
        Whether `X` must stay as it is. It does either way.
    tol : float or None
        The share of the largest singular value below which one counts as 0, once the columns are
        scaled alike. None sets it by the rounding of the data.
    positive : bool
        Whether no coefficient may be below 0. Such a fit has no standard errors, and `tol` then
        sets only `rank_`.
    interactions : list of pairs, or None
        Columns, by name or position, whose products are further terms, coded and named as in R. A
        column with itself is its square.
    coef_ : array of shape (n_terms,) or (n_targets, n_terms)
        A number or a boolean is one term. A column of levels has one for each but the first, and
        at least one; without an intercept, the first such column keeps them all.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.
    rank_ : int
        The rank of the weighted design, centred if there is an intercept.
    singular_ : array
        The singular values of that matrix, in the units of `X`.
    """


class IndicatorDescriptions(LinearDescriptions):
    """Of `LeastSquaresClassifier`.

    nan_policy : {"raise", "omit"}
        "omit" fits without the incomplete rows. `predict_proba` and `decision_function` give NaN
        for such rows, and `predict` refuses them.
    coef_ : array of shape (n_classes, n_terms)
        The terms are those of `LinearRegression`.
    intercept_ : array of shape (n_classes,)
        Zero without `fit_intercept`.
    """


class RidgeDescriptions(LinearDescriptions):
    """Of the ridge estimators.

    alpha : float or array of shape (n_targets,)
        The penalty on the sum of the squared coefficients. The intercept is not penalised.
    alphas : array of shape (n_alphas,)
        The penalties to choose from.
    positive : bool
        Whether no coefficient may be below 0.
    scoring : str, callable or None
        A scorer of scikit-learn's. The default is minus the squared error or, with `cv`, `score`.
    cv : int, splitter or None
        None for exact leave-one-out, from one factorisation. Folds take a fit for each penalty.
    store_cv_results : bool
        Whether to keep `cv_results_`.
    alpha_per_target : bool
        Whether each target gets a penalty of its own.
    class_weight : dict, "balanced" or None
        A factor on the weights of each class's rows.
    coef_ : array of shape (n_terms,) or (n_outputs, n_terms)
        The terms are those of `LinearRegression`. Two classes have one output.
    alpha_ : float or NumPy array of shape (n_targets,)
        The chosen penalty.
    best_score_ : float or NumPy array of shape (n_targets,)
        Its score.
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_outputs, n_alphas)
        Each row's weighted squared error when it is left out; with `scoring`, its prediction.
    """


class TreeDescriptions(Descriptions):
    """Of trees and forests.

    n_estimators : int
        The number of trees.
    criterion : str
        For classes "gini", "entropy" or "log_loss" (both in bits), or "deviance"; for numbers
        "squared_error", or "poisson" for counts and rates. "logworth" takes the split with the
        least p, by the chi-square test for classes and the F test for numbers.
    splitter : {"best", "random"}
        "random" tries one threshold for each input, drawn evenly between its values in the node.
    max_depth : int or None
        The most splits on a path from the root.
    min_samples_split : int or float
        A node with fewer rows is a leaf. A float is a share of all rows.
    min_samples_leaf : int or float
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float
        The least share of the total weight in a leaf.
    min_impurity : float
        A node with at most this impurity is a leaf.
    min_impurity_decrease : float
        The least fall in the whole tree's impurity that a split must bring.
    max_p_value : float or None
        A node is a leaf if its best split has a larger p, under any criterion.
    bonferroni : bool
        Whether p is multiplied by the number of candidate splits of its input.
    max_leaf_nodes : int or None
        Keep the tree that splitting the best leaf first gives, up to this size.
    ccp_alpha : float
        Prune to the subtree that minimises ``impurity + ccp_alpha * leaves``.
    max_features : int, float, str or None
        The inputs drawn for each node: a count, a share, "sqrt", "log2", or None for all. The draw
        goes on until one of them varies in the node.
    skip_constant_features : bool
        Whether only inputs that vary in the node count towards `max_features`. It often lowers the
        error on one-hot or sparse columns, and takes longer.
    max_bins : int, "auto" or None
        An input with more distinct values is split between this many bins. None makes every split
        exact. "auto" is None up to 10,000 rows, and 255 beyond.
    categorical_features : list or "from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    bootstrap : bool
        Whether each tree gets rows drawn with replacement, with the weights as probabilities, or
        all the rows.
    max_samples : int, float or None
        The draws for each tree: a count, a share of the rows (with weights, of their sum), or None
        for the number of rows.
    oob_score : bool or callable
        Whether to score each row by the trees that did not draw it: by accuracy or R², or by a
        function of the targets and predictions.
    warm_start : bool
        Whether `fit` on the same data adds trees to those that there are.
    n_shards : int
        For a Dask array that is too large for one worker even when binned: the rows are dealt into
        this many random parts, and each tree grows on one.
    verbose : bool
        Whether growing, predicting and the out-of-bag methods show a progress bar.
    class_weight : dict, str or None
        A factor on the weights of each class: a dict by label, "balanced", or in a forest
        "balanced_subsample", which balances each bootstrap sample.
    monotonic_cst : list, dict or None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    random_state : int, NumPy Generator or RandomState, or None
        The seed of the draws of rows and inputs. None takes one from NumPy's global generator.
    n_classes_ : int
        The number of classes.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of the decrease in impurity.
    tree_ : Trees
        The nodes, numbered breadth first.
    cv_path_ : CrossValidatedPath
        The candidates and their assessments. Only on a tree that `prune_cv` returned.
    estimator : decision tree
        An unfitted tree of the forest's kind.
    estimator_params : tuple of str
        The parameters that the forest passes on to it.
    estimator_ : decision tree
        An unfitted tree with the forest's parameters.
    estimators_ : sequence of decision trees
        The trees, as fitted estimators.
    estimators_samples_ : sequence of arrays
        The rows that each tree drew.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    oob_decision_function_ : array of shape (n_samples, n_classes)
        Each training row's probabilities, from the trees that did not draw it; NaN if all did.
        Only with `oob_score`.
    oob_prediction_ : array of shape (n_samples,) or (n_samples, n_targets)
        Each training row's prediction, from the trees that did not draw it; NaN if all did. Only
        with `oob_score`.
    """


class BoostingDescriptions(TreeDescriptions):
    """Of boosting.

    loss : str or callable
        For classes "log_loss". For numbers "squared_error", "absolute_error", "poisson", "gamma",
        "quantile", or a function ``loss(raw, y)`` of tensors that returns one loss a row.
    quantile : float or None
        Which one to predict, for ``loss="quantile"``.
    learning_rate : float
        The factor on each leaf's step.
    max_iter : int
        The most rounds. Each grows one tree, or one for each of three classes or more.
    max_leaf_nodes : int or None
        The most leaves of a tree. The leaf that gains most is split first.
    min_samples_leaf : int
        The fewest rows in a leaf.
    l2_regularization : float
        A penalty on the square of each leaf's step.
    max_features : float
        The share of the inputs that is drawn for each node.
    max_bins : int or None
        An input with more distinct values is split between this many bins. None makes every split
        exact.
    interaction_cst : list of lists, str or None
        Groups of columns, by position or name; a path from the root uses those of one group.
        Columns in none form one more. "pairwise" allows any two, and "no_interactions" one.
    warm_start : bool
        Whether `fit` adds rounds to those that there are.
    early_stopping : bool or "auto"
        "auto" is True beyond 10,000 rows, and whenever `fit` gets `X_val`.
    scoring : str, callable or None
        What early stopping watches: "loss", the name of a scorer of scikit-learn, None for `score`,
        or ``scorer(model, X, y)``, which gets the rows and the model so far in every round.
    validation_fraction : float, int or None
        The share, or number, of rows that early stopping holds out. None watches the fitted rows.
    n_iter_no_change : int
        Fitting stops once so many rounds have not beaten the one before them, and keeps the best.
    tol : float
        By how much they must beat it, as a share of the loss or score before the first round.
    verbose : int or bool
        Whether fitting and predicting show a progress bar.
    class_weight : dict, "balanced" or None
        A factor on the weights of each class.
    random_state : int, NumPy Generator or RandomState, or None
        The seed of the held-out rows and the drawn inputs. None takes one from NumPy's generator.
    n_iter_ : int
        The rounds that were kept. Early stopping keeps those up to the best score, maybe none.
    n_trees_per_iteration_ : int
        1, or the number of classes if that is 3 or more.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The score before the first round and after each; for "loss", minus the mean loss. Empty
        without early stopping.
    validation_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The same for the held-out rows, if there are any.
    feature_importances_ : array of shape (n_features,)
        Each input's share of what all the splits gain.
    """


class NeighborDescriptions(Descriptions):
    """Of the neighbour estimators.

    n_neighbors : int
        How many neighbours count.
    radius : float
        The default for `radius_neighbors`.
    weights : str or callable
        "uniform"; "distance" for 1 / distance, where exact matches alone count if there are any;
        "softmax" for exp(-distance / temperature), or under "inner_product" exp(product /
        temperature); or a function from the (n_queries, k) distances to weights.
    temperature : float
        For ``weights="softmax"``. The lower it is, the more the nearest rows count.
    degree : {0, 1}
        0 averages the neighbours. 1 fits a plane to them, which is unbiased at the edge of the
        data.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    copy_X : bool
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    leaf_size : int
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    metric_params : dict or None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    p : float
        The power of "minkowski".
    categorical_features : list or "from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    verbose : bool
        Whether a search shows a progress bar.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        Its parameters.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.
    """


class ChoosingKDescriptions(NeighborDescriptions):
    """Of the estimators that choose k.

    n_neighbors : sequence of int, or None
        The candidates. None tries 1 to 30, or as many as there are other rows.
    n_neighbors_ : int
        The chosen k.
    curve_ : LeaveOneOutCurve
        Every candidate's score.
    """
