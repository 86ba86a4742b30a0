"""The forest estimators."""

from typing import Any

from .._arrays import Array, detach, float_dtype, namespace
from .._docstrings import documented
from .._engines.trees.state import Targets
from .._estimator import r_squared
from .._inputs import as_numbers
from .._outputs import output_position
from .._parameters import bad_parameter
from .._targets import decode_labels
from ..metrics import accuracy
from ..tree.class_weights import weigh_classes
from ..tree.docstrings import MEANINGS
from ..tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree.model import TreeClassifier, TreeRegressor
from ..tree.training import Training
from .model import RandomForest
from .quantiles import quantiles


@documented(MEANINGS)
class RandomForestClassifier(TreeClassifier, RandomForest):
    """A random forest that averages its trees' class probabilities."""

    _member_class = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = "sqrt",
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def _balances_each_sample(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def _weigh(
        self, weights: Array | None, targets: Targets, fitted: dict[str, Any]
    ) -> Array | None:
        if self._balances_each_sample and self.bootstrap:
            return weights
        rule = "balanced" if self._balances_each_sample else self.class_weight
        return weigh_classes(rule, fitted["classes_"], targets.classes, weights, by_weight=True)

    def _out_of_bag_results(self, training: Training, means: Array, rows: Array) -> dict[str, Any]:
        xp, classes = namespace(means), training.of_targets["classes_"]
        means = xp.astype(means, float_dtype(training.X))
        codes = training.targets.classes[rows], xp.argmax(means, axis=1)[rows]
        score = self.oob_score if callable(self.oob_score) else accuracy
        labels = (decode_labels(classes, part) for part in codes)
        return {"oob_decision_function_": means, "oob_score_": float(score(*labels))}


@documented(MEANINGS)
class RandomForestRegressor(TreeRegressor, RandomForest):
    """A random forest that averages its trees' predictions of one target or several."""

    _member_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = 1.0,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _out_of_bag_results(self, training: Training, means: Array, rows: Array) -> dict[str, Any]:
        xp, score = namespace(means), self.oob_score if callable(self.oob_score) else r_squared
        observed = training.targets.numbers.T
        if means.shape[1] == 1:
            observed, means = observed[:, 0], means[:, 0]
        found = float(score(*(xp.take(values, rows, axis=0) for values in (observed, means))))
        if training.of_targets["_float32_will_do"]:
            means = xp.astype(means, float_dtype(training.X))
        return {"oob_prediction_": means, "oob_score_": found}

    def predict_quantiles(
        self, X: Any, q: Any, *, X_train: Any, y_train: Any, target: int | None = None
    ) -> Array:
        """Quantiles of the target for each row, as in Meinshausen's quantile regression forests.

        Parameters
        ----------
        q : list of shares from 0 to 1, or one
        X_train, y_train
            The training data, of which the forest keeps no copy.
        target : int, optional
            Which of several targets.

        Returns
        -------
        array of shape (rows, len(q)), or (rows,) for one share
        """
        rows, place = self._read_rows(X), self._place
        shares = place.asarray(detach(as_numbers("q", q)), place.widest_float)
        if shares.ndim > 1 or 0 in shares.shape or not place.xp.all((shares >= 0) & (shares <= 1)):
            raise bad_parameter("q", q, "a share from 0 to 1, or a list of them")
        position = output_position(self, target, self.n_outputs_)
        training, targets = self._training_data(X_train, y_train)
        found = quantiles(
            self._forest_leaves(rows),
            self._forest_leaves(training),
            targets.numbers[position, :],
            self._provenance.weights,
            place.xp.reshape(shares, (-1,)),
            self._trees.node_count,
        )
        return place.asarray(found if shares.ndim else found[:, 0], self._value_dtype(rows))
