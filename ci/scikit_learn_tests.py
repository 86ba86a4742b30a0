"""Run the installed scikit-learn's own tests, with our estimators in the place of its own.

usage: python ci/scikit_learn_tests.py [pytest arguments]

It prints the failures by test, and fails if under 80% of the cases pass. Boosting's module is
counted apart: most of it inspects scikit-learn's private parts.
"""

import os
import sys
from abc import ABCMeta
from collections import Counter
from pathlib import Path

import pytest
import sklearn
from sklearn import ensemble, linear_model, neighbors, tree

import agnostic_dm as adm

MODULES = (
    "tree/tests/test_tree.py",
    "tree/tests/test_monotonic_tree.py",
    "ensemble/tests/test_forest.py",
    "neighbors/tests/test_neighbors.py",
    "linear_model/tests/test_base.py",
)
BOOSTING = "ensemble/_hist_gradient_boosting/tests/test_gradient_boosting.py"
LEAST_SHARE = 0.80


def pytest_configure() -> None:
    """pytest loads this file as a plugin too, in each of its processes."""
    for package in ensemble, linear_model, neighbors, tree:
        for name in set(package.__all__) & set(adm.__all__) - {"metrics"}:
            setattr(package, name, getattr(adm, name))
    # Tests ask for this base class to choose between passing a count of neighbours and a radius.
    takes_a_count = ABCMeta("KNeighborsMixin", (), {})
    for kind in neighbors._base.KNeighborsMixin, adm.KNeighborsClassifier, adm.KNeighborsRegressor:
        takes_a_count.register(kind)
    neighbors._base.KNeighborsMixin = takes_a_count


class Tally:
    def __init__(self) -> None:
        self.passed: Counter[str] = Counter()
        self.failed: Counter[tuple[str, str, str]] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        module, test = report.nodeid.split("[")[0].split("::")
        if report.failed:
            message = getattr(report.longrepr, "reprcrash", None)
            cause = " ".join(message.message.split())[:150] if message else ""
            self.failed[module, test, cause] += 1
        elif report.passed and report.when == "call":
            self.passed[module] += 1

    def share(self, modules: tuple[str, ...]) -> float:
        passed = sum(self.passed[module] for module in modules)
        ran = passed + sum(n for (module, *_), n in self.failed.items() if module in modules)
        print(f"{passed:,} of {ran:,} cases pass in {', '.join(Path(m).stem for m in modules)}")
        return passed / max(ran, 1)


def main() -> int:
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    os.chdir(Path(sklearn.__file__).parent)
    quiet = ["-qq", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider", "--rootdir=."]
    tally = Tally()
    pytest.main([*quiet, "-p", Path(__file__).stem, *MODULES, BOOSTING, *sys.argv[1:]], [tally])
    for (module, test, cause), count in sorted(tally.failed.items()):
        print(f"{count:4} {Path(module).stem}::{test}: {cause}")
    tally.share((BOOSTING,))
    return tally.share(MODULES) < LEAST_SHARE


if __name__ == "__main__":
    sys.exit(main())
