"""The methods that make a single tree readable."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import to_numpy
from ..._inputs import as_weights
from ..._outputs import output_position
from ..._parameters import bad_parameter, check_choice, check_integer
from ..node_sums import training_sums
from ..parameters import read_growth
from ..paths import path_indicator
from ..single import SingleTree
from ..skeleton import Skeleton
from ..split_search import search_features
from .exports import as_dot, as_text
from .outline import Outline
from .rules import LeafRules, leaf_rules
from .split_report import SplitReport, ranked_report
from .sql import case_expression


class ReadableTree(SingleTree):
    def rules(
        self, X: Any = None, y: Any = None, *, sample_weight: Any = None, feature_names: Any = None
    ) -> LeafRules:
        """One rule for each leaf, with its size, prediction and purity.

        Parameters
        ----------
        X, y, sample_weight : optional
            The rows to count, instead of the training rows.
        feature_names : list of str, optional
            By default a frame's column names, or x0, x1 and so on.
        """
        outline = Outline.of(self, feature_names)
        if X is None and y is None and sample_weight is None:
            sums = training_sums(outline.skeleton, for_classes=self._n_classes > 0)
        elif X is None or y is None:
            raise ValueError("To count the rules on other rows, pass both X and y.")
        else:
            sums = self._count_nodes(outline.skeleton, X, y, sample_weight)
        return leaf_rules(outline, sums, getattr(self, "classes_", None), self._place)

    def export_text(
        self, *, max_depth: int | None = None, feature_names: Any = None, class_names: Any = None
    ) -> str:
        """The tree as text, a line for each node down to `max_depth`. A star marks a leaf."""
        return as_text(Outline.of(self, feature_names, class_names), max_depth)

    def export_graphviz(
        self, *, max_depth: int | None = None, feature_names: Any = None, class_names: Any = None
    ) -> str:
        """The tree down to `max_depth`, in Graphviz's DOT language."""
        return as_dot(Outline.of(self, feature_names, class_names), max_depth)

    def to_sql(
        self, output: str = "prediction", *, target: Any = None, feature_names: Any = None
    ) -> str:
        """The tree as a standard SQL CASE expression.

        Parameters
        ----------
        output : {"prediction", "probability", "leaf"}
        target : optional
            The class whose probability is wanted, by default the second of two; or the position of
            one of a regressor's several targets.
        feature_names : list of str, optional
            The columns' names in the database.
        """
        outline = Outline.of(self, feature_names)
        for_classes = ("probability",) if self._n_classes else ()
        check_choice("output", output, ("prediction", *for_classes, "leaf"))
        if output == "probability" or (output == "prediction" and not self._n_classes):
            results = outline.values[:, output_position(self, target, outline.values.shape[1])]
        elif target is not None:
            raise bad_parameter("target", target, f"None with output={output!r}")
        elif output == "leaf":
            results = np.arange(len(outline.values))
        else:
            results = to_numpy(vars(self)["classes_"])[outline.values.argmax(axis=1)]
        return case_expression(outline, results.__getitem__)

    def decision_path(self, X: Any) -> csr_matrix:
        """A SciPy sparse matrix, rows by nodes, with a 1 where the row passes through the node."""
        return path_indicator(Skeleton.of(self.tree_), to_numpy(self._leaves(X)))

    def split_report(
        self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
    ) -> SplitReport:
        """Each input's best split of the rows of `X` that reach `node`, best first.

        The search has this model's criterion, bins, class weights and leaf sizes.
        """
        node = check_integer("node", node, 0, self.tree_.node_count - 1)
        rows = self._read_rows(X)
        targets, of_targets = self._read_targets(y, rows)
        weights = self._weigh(as_weights(sample_weight, rows), targets, of_targets)
        growth = read_growth(targets, rows.shape, **self.get_params(deep=False))
        in_node = None
        if node:
            is_below = self._place.asarray(Skeleton.of(self.tree_).below(node))
            in_node = is_below[self.apply(X)]
        found = search_features(
            rows, self._schema, targets, weights, growth, self.max_bins, in_node
        )
        return ranked_report(*found, self._schema, by_logworth=growth.criterion.by_logworth)
