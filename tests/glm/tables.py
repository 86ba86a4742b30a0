"""A table of policies, with a target for each family and statsmodels' model of it."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import agnostic_dm as adm

LOG, IDENTITY = sm.families.links.Log(), sm.families.links.Identity()
FAMILIES = {
    "binomial": (adm.LogisticRegression(C=np.inf), sm.families.Binomial()),
    "poisson": (adm.PoissonRegressor(alpha=0), sm.families.Poisson()),
    "gamma": (adm.GammaRegressor(alpha=0), sm.families.Gamma(LOG)),
    "tweedie": (adm.TweedieRegressor(power=1.5, alpha=0), sm.families.Tweedie(LOG, 1.5)),
    "inverse": (adm.TweedieRegressor(power=3, alpha=0), sm.families.InverseGaussian(LOG)),
    "normal": (adm.TweedieRegressor(alpha=0), sm.families.Gaussian()),
    "normal-log": (adm.TweedieRegressor(alpha=0, link="log"), sm.families.Gaussian(LOG)),
    "gamma-identity": (
        adm.TweedieRegressor(power=2, alpha=0, link="identity"),
        sm.families.Gamma(IDENTITY),
    ),
}


def policies(family, n_rows=400, seed=0):
    """Return the frame, its design with the column of ones, the target, weights and offsets."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n_rows),
            "value": rng.lognormal(10, 0.5, n_rows),
            "zone": rng.choice(["east", "north", "west"], n_rows),
        }
    )
    design = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float)).to_numpy()
    offset = np.log(rng.uniform(0.5, 1.5, n_rows))
    means = np.exp(design @ [1.5, -0.02, 1e-5, 0.3, -0.2] + offset)
    y = rng.gamma(4, means / 4)
    if family == "binomial":
        y = (rng.random(n_rows) < means / (2 + means)) * 1
    elif family in ("poisson", "tweedie"):
        y = rng.poisson(means) * (1 if family == "poisson" else y / means)
    return frame, design, y, rng.uniform(0.5, 2, n_rows), offset


def reference(family, design, y, weights=None, offset=None, **options):
    model = sm.GLM(y, design, FAMILIES[family][1], offset=offset, var_weights=weights)
    return model.fit(tol=1e-14, tol_criterion="params", maxiter=300, **options)
