"""An average of neighbours flattens at the edge of the data; a plane does not. Needs `plot`."""

import numpy as np
from matplotlib import pyplot

import agnostic_dm as adm

rng = np.random.default_rng(0)
X, grid = rng.random((200, 1)), np.linspace(0, 1, 300)[:, None]
y, truth = np.sin(5.5 * X[:, 0]) + rng.normal(0, 0.15, 200), np.sin(5.5 * grid[:, 0])

figure, ax = pyplot.subplots(layout="constrained")
ax.scatter(X, y, s=8, color="0.7")
ax.plot(grid, truth, color="black", linestyle=":", label="truth")
for degree in (0, 1):
    fitted = adm.KNeighborsRegressor(40, degree=degree).fit(X, y).predict(grid)
    print(f"degree={degree}: off by {fitted[0] - truth[0]:.2f} at the left edge")
    ax.plot(grid, fitted, label=f"40 neighbours, degree={degree}")
ax.legend()
figure.savefig("boundary_bias.png")
