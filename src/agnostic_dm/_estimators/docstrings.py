"""Parameters that several estimators share are described once."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

Model = TypeVar("Model", bound=type)


def documented(meanings: dict[str, str]) -> Callable[[Model], Model]:
    """Add the constructor's parameters to a class's docstring."""

    def extend(model: Model) -> Model:
        entries = [
            f"{name}\n" + textwrap.indent(textwrap.fill(meanings[name], 88), "    ")
            for name in inspect.signature(model).parameters
        ]
        summary = inspect.cleandoc(model.__doc__ or "")
        model.__doc__ = "\n".join([f"{summary}\n\nParameters\n----------", *entries])
        return model

    return extend


TREE_MEANINGS = {
    "n_estimators": "The number of trees.",
    "criterion": 'For classes "gini", "entropy" or "log_loss" (both in bits), or "deviance"; for '
    'numbers "squared_error". "logworth" takes the split with the least p, by the chi-square test '
    "for classes and the F test for numbers.",
    "max_depth": "The most splits on a path from the root.",
    "min_samples_split": "A node with fewer rows is a leaf. A float is a share of all rows.",
    "min_samples_leaf": "The fewest rows in a leaf. A float is a share of all rows.",
    "min_weight_fraction_leaf": "The least share of the total weight in a leaf.",
    "min_impurity": "A node with at most this impurity is a leaf.",
    "min_impurity_decrease": "The least fall in the whole tree's impurity that a split must bring.",
    "max_p_value": "A node is a leaf if its best split has a larger p, under any criterion.",
    "bonferroni": "Whether p is multiplied by the number of candidate splits of its input.",
    "max_leaf_nodes": "Keep the tree that splitting the best leaf first gives, up to this size.",
    "ccp_alpha": "Prune to the subtree that minimises impurity + ccp_alpha * leaves.",
    "max_features": 'The inputs drawn for each node: a count, a share, "sqrt", "log2", or None '
    "for all. The draw goes on until one of them varies in the node.",
    "skip_constant_features": "Whether only inputs that vary in the node count towards "
    "max_features. It often lowers the error on one-hot or sparse columns, and takes longer.",
    "max_bins": "An input with more distinct values is split between this many bins. None makes "
    'every split exact. "auto" is None up to 10,000 rows, and 255 beyond.',
    "categorical_features": "Further nominal columns, by name, position or one flag a column. In "
    "a frame, text, booleans and unordered categories always are.",
    "bootstrap": "Whether each tree gets rows drawn with replacement, with the weights as "
    "probabilities, or all the rows.",
    "max_samples": "The draws for each tree: a count, a share, or None for the number of rows.",
    "oob_score": "Whether to score each row by the trees that did not draw it: by accuracy or R², "
    "or by a function of the targets and predictions.",
    "warm_start": "Whether `fit` on the same data adds trees to those that there are.",
    "n_shards": "For a Dask array that is too large for one worker even when binned: the rows are "
    "dealt into this many random parts, and each tree grows on one.",
    "n_jobs": "Threads on the host. None uses the available cores.",
    "verbose": "Whether growing, and the out-of-bag methods, show a progress bar.",
    "class_weight": 'A factor on the weights of each class: a dict by label, "balanced", or in '
    'a forest "balanced_subsample", which balances each bootstrap sample.',
    "random_state": "The seed of the draws of rows and inputs: an integer or a NumPy generator.",
}

NEIGHBOR_MEANINGS = {
    "n_neighbors": "How many neighbours count.",
    "radius": "The default for `radius_neighbors`.",
    "weights": '"uniform"; "distance" for 1 / distance, where exact matches alone count if there '
    "are any; or a function from the (queries, k) distances to weights.",
    "degree": "0 averages the neighbours. 1 fits a plane to them, which is unbiased at the edge of "
    "the data.",
    "metric": '"minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", '
    '"chebyshev", "hamming", "gower" or "precomputed".',
    "p": 'The power of "minkowski".',
    "categorical_features": 'Further nominal columns for "gower", by name, position or flag.',
    "n_jobs": "Threads on the host. None uses the available cores.",
    "verbose": "Whether a search shows a progress bar.",
}
CV_MEANINGS = NEIGHBOR_MEANINGS | {"n_neighbors": "The candidates. None tries 1 to 30."}
