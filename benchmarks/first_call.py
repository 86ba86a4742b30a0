"""The first forest of an installation, with its predictions, beside scikit-learn's.

Run `python -m benchmarks.first_call`. Each is a new process with an empty kernel cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile

_PROGRAM = """
import time
from sklearn.datasets import make_classification
from {module} import RandomForestClassifier
X, y = make_classification(30_000, 20, n_informative=10, random_state=0)
start = time.perf_counter()
RandomForestClassifier(n_jobs=-1, random_state=0).fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def seconds(module: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _PROGRAM.format(module=module)]
        return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


if __name__ == "__main__":
    rounds = [(seconds("agnostic_dm"), seconds("sklearn.ensemble")) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(peer / own for own, peer in rounds)
    print(f"100 trees on 30,000 x 20: {ours:.1f} s; scikit-learn {theirs:.1f} s, {ratio:.2f} x")
