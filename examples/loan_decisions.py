"""From raw loan applications to a monotone model, the reasons for a refusal, and an ONNX file.

The applications are made up. It needs pandas, onnx and onnxruntime.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from scipy.special import expit
from sklearn.calibration import calibration_curve

import agnostic_dm as adm

rng, n_rows = np.random.default_rng(0), 9000
applications = pd.DataFrame(
    {
        "income": rng.lognormal(10.6, 0.5, n_rows).round(-2),
        "debt share": rng.beta(2, 5, n_rows).round(2),
        "late payments": rng.poisson(0.6, n_rows),
        "purpose": rng.choice(["car", "home", "business", "holiday"], n_rows),
    }
)
risk = 4 * applications["debt share"] + 0.7 * applications["late payments"] - 3
risk += (applications["purpose"] == "business") - np.log(applications["income"] / 40_000)
defaulted = rng.random(n_rows) < expit(risk)
applications = applications.mask(rng.random(applications.shape) < 0.03)
fitting, calibrating, new = slice(5000), slice(5000, 7000), slice(7000, None)

# More income may never count against an applicant, nor more debt for one.
directions = {"income": -1, "debt share": 1, "late payments": 1}
model = adm.HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=6, monotonic_cst=directions)
model.fit(applications[fitting], defaulted[fitting])

# A rising line from score to log-odds keeps both the constraints and the order of the reasons.
scores = model.decision_function(applications)[:, None]
calibration = adm.LogisticRegression().fit(scores[calibrating], defaulted[calibrating])
chances = calibration.predict_proba(scores[new])[:, 1]
observed, predicted = calibration_curve(defaulted[new], chances, n_bins=5, strategy="quantile")
print(pd.DataFrame({"predicted": predicted, "observed": observed}).round(3))

refused = applications.iloc[new].loc[chances > 0.5].head(1)
print(f"\nThe reasons for one refusal:\n{model.shap_values(refused)}")

with tempfile.TemporaryDirectory() as folder:
    onnx.save(model.to_onnx(), path := Path(folder) / "loans.onnx")
    session = onnxruntime.InferenceSession(path)
inputs = {name: refused[name].to_numpy(float) for name in directions}
inputs["purpose"] = refused["purpose"].fillna("<null>").to_numpy(object)
shares = np.asarray(session.run(["probabilities"], inputs)[0])
np.testing.assert_allclose(shares, model.predict_proba(refused))
served = calibration.predict_proba(np.log(shares[:, 1:] / shares[:, :1]))[0, 1]
print(f"\nThrough ONNX Runtime, its calibrated chance of default is {served:.3f}.")
