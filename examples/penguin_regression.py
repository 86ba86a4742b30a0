"""A linear model with R's summary, intervals and diagnostics. Needs pandas and `plot`."""

from pathlib import Path

import pandas as pd

import agnostic_dm as adm

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
X, y = penguins[["flipper_length_mm", "species", "sex"]], penguins["body_mass_g"]
model = adm.LinearRegression(nan_policy="omit").fit(X, y)
print(model.summary())

new = pd.DataFrame(
    {"flipper_length_mm": [190, 220], "species": ["Adelie", "Gentoo"], "sex": "male"}
)
print("\nThe mass of one such penguin", model.predict_interval(new), sep="\n")
print("\nTheir mean mass", model.predict_interval(new, kind="confidence"), sep="\n")

diagnostics = model.diagnostics(X, y)
print("\nThe most influential rows", diagnostics.to_frame().nlargest(3, "cooks_distance"), sep="\n")
adm.plot.diagnostics(diagnostics)[0, 0].figure.savefig("penguin_diagnostics.png")
