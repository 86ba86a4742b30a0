"""A tree on the iris table and its decision surface, saved as iris.png. Needs the `plot` extra."""

from typing import Any

from matplotlib import pyplot
from sklearn.datasets import load_iris

import agnostic_dm as adm

iris: Any = load_iris()  # scikit-learn declares no type for it.
X, y = iris.data[:, 2:], iris.target
names: dict[str, Any] = {
    "feature_names": ["petal length", "petal width"],
    "class_names": iris.target_names,
}
model = adm.DecisionTreeClassifier(max_leaf_nodes=4).fit(X, y)
print(model.export_text(**names))

figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
adm.plot.decision_surface(model, X, y, ax=right, **names)
adm.plot.tree(model, ax=left, **names)
figure.savefig("iris.png")
