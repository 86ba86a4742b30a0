"""Write every family's answers on fixed data, or compare this platform's with those written.

Trees, boosting and neighbours must agree to the last bit. Linear models go through the platform's
BLAS, and must agree to rounding. It needs only the project's own dependencies.
"""

import argparse
import io
import platform
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

import agnostic_dm as adm


def table(n_rows: int, n_columns: int, seed: int) -> np.ndarray:
    """Return sums of drawn integers, which no platform rounds differently."""
    return np.random.default_rng(seed).integers(-500, 500, (3, n_rows, n_columns)).sum(axis=0) / 512


def answers() -> Iterator[tuple[str, np.ndarray]]:
    X = table(3000, 12, 0)
    y = X[:, 0] * X[:, 1] + X[:, 2] + table(3000, 1, 1)[:, 0]
    classes = (y * 4 // 1 % 20).astype(int)
    with_gaps, sparse = np.where(X > 2, np.nan, X), csr_array(X * (X > 1.7))
    boosting = {"max_iter": 10, "random_state": 0}
    for name, model, rows, targets in (
        ("forest", adm.RandomForestClassifier(5, random_state=0), with_gaps, classes),
        ("sparse forest", adm.RandomForestClassifier(5, random_state=0), sparse, y > 0),
        ("boosting", adm.HistGradientBoostingClassifier(**boosting), with_gaps, y > 0),
        ("sparse boosting", adm.HistGradientBoostingRegressor(**boosting), sparse, y),
        ("linear regression", adm.LinearRegression(), X, y),
        ("linear ridge", adm.RidgeCV(), X, y),
        ("linear logistic", adm.LogisticRegression(), X, y > 0),
    ):
        file = io.BytesIO()
        adm.save(model.fit(rows, targets), file)
        file.seek(0)
        model = adm.load(file)
        # A boosted model's probabilities pass through the platform's `exp`; its scores do not.
        methods = (
            getattr(model, n, None) for n in ("decision_function", "predict_proba", "predict")
        )
        yield name, next(filter(None, methods))(rows)
    for name, n_columns in ("few columns", 3), ("many columns", 64):
        rows = table(20_000, n_columns, 2).astype(np.float32)
        search = adm.NearestNeighbors(n_neighbors=5).fit(rows)
        distances, indices = search.kneighbors(rows[:300] + np.float32(0.125))
        yield f"distances in {name}", distances
        yield f"neighbours in {name}", indices
    yield "linear batch", adm.lstsq(X.reshape(100, 30, 12), y.reshape(100, 30)).solution


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "compare"])
    parser.add_argument("file")
    arguments = parser.parse_args()
    if arguments.action == "write":
        with adm.config_context(engine="portable"):
            np.savez(arguments.file, **dict(answers()))
        return
    expected = np.load(arguments.file)
    for engine in "portable", "numba":
        with adm.config_context(engine=engine):
            for name, found in answers():
                tolerance = 1e-11 * name.startswith("linear")
                np.testing.assert_allclose(found, expected[name], 0, tolerance, err_msg=name)
        print(
            f"{platform.system()} on {platform.machine()}: the {engine} engine agrees", flush=True
        )


if __name__ == "__main__":
    main()
