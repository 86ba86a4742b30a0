"""Least squares beside 1-NN and 15-NN, and the error against k. Needs the `plot` extra."""

import numpy as np
from matplotlib import pyplot

import agnostic_dm as adm

rng = np.random.default_rng(3)
centres = rng.normal(size=(2, 10, 2)) + np.eye(2)[:, None, :]  # ten clusters for each class


def mixture(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n_rows) % 2
    return centres[y, rng.integers(10, size=n_rows)] + rng.normal(0, 0.45, (n_rows, 2)), y


(X, y), test = mixture(200), mixture(10_000)
models = {
    "least squares": adm.LeastSquaresClassifier(),
    "1 neighbour": adm.KNeighborsClassifier(1),
    "15 neighbours": adm.KNeighborsClassifier(15),
}
figure, axes = pyplot.subplots(2, 2, figsize=(10, 8), layout="constrained")
for ax, (name, model) in zip(axes.flat, models.items(), strict=False):
    title = f"{name}: test error {1 - model.fit(X, y).score(*test):.1%}"
    adm.plot.decision_surface(model, X, y, ax=ax, resolution=120).set_title(title)
    print(title)

chooser = adm.KNeighborsClassifierCV(range(1, 100, 2)).fit(X, y)
print(f"leave-one-out chooses {chooser.n_neighbors_}: test error {1 - chooser.score(*test):.1%}")
adm.plot.neighbors_curve(chooser, ax=axes[1, 1])
figure.savefig("mixture.png")
