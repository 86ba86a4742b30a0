"""From a raw frame to a forest, its honest error, its inputs, and one prediction's reasons."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot

import agnostic_dm as adm

X = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv").dropna(subset="body_mass_g")
y = X.pop("body_mass_g")
forest = adm.RandomForestRegressor(
    max_features=0.4, min_samples_leaf=5, oob_score=True, random_state=0
).fit(X, y)
print(forest.describe())

importance = forest.oob_permutation_importance(X, y)
print("\nThe rise in squared error when an input is shuffled", importance, sep="\n")

one = X.iloc[[200]]
baseline, parts = forest.contributions(one)
print(f"\nThe average penguin weighs {baseline:.0f} g. For this one:")
for name, part in sorted(zip(X, parts[0], strict=True), key=lambda pair: -abs(pair[1])):
    print(f"  {part:+5.0f} g because {name} is {one[name].item()}")
low, high = forest.predict_quantiles(one, [0.05, 0.95], X_train=X, y_train=y)[0]
print(f"That makes {forest.predict(one)[0]:.0f} g; nine in ten weigh {low:.0f} to {high:.0f} g.")
print("Its closest rows:", forest.proximity(X, k=3).indices[200])

figure, axes = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
adm.plot.oob_curve(forest.oob_curve(X, y), ax=axes[0, 0])
adm.plot.importances(importance, ax=axes[0, 1])
for ax, inputs in zip(axes[1], ["flipper_length_mm", ["flipper_length_mm", "sex"]], strict=True):
    adm.plot.partial_dependence(forest.partial_dependence(X, inputs), ax=ax)
figure.savefig("penguin_forest.png")
