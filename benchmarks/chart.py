"""From the results of `python -m benchmarks --json FILE`: a chart, and a table in Markdown."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from .harness import OURS

COLOURS = ("#9aa5b1", "#1f6fb2")  # of the usual peer, and of the fastest other
# A job's usual peer is the first of these that it has.
PEERS = ("scikit-learn", "NumPy", "statsmodels", "pandas", "shap", "torch gels", "torch.cdist")
PEERS += ("oneDAL", "YDF", "XGBoost", "LightGBM", "FAISS", "cKDTree", "polars-ols")
PEERS += ("scikit-learn, newton-cg", "scikit-learn, lbfgs", "a loop over scikit-learn")
PEERS += ("statsmodels, GLM", "statsmodels, Logit")


def peers_of(job: dict[str, Any]) -> dict[str, Any]:
    """The results of the job's usual peer, and of the fastest of its other peers."""
    results = job["results"]
    names = [name for name in PEERS if name in results]
    others = sorted(names[1:], key=lambda name: results[name]["ratio"])
    return {name: results[name] for name in names[:1] + others[:1]}


def draw(jobs: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(9, 0.42 * len(jobs) + 0.9), layout="constrained")
    ax = figure.subplots()
    for row, job in enumerate(jobs):
        ratios = {name: result["ratio"] for name, result in peers_of(job).items()}
        for lane, name in enumerate(ratios):
            ratio, at = ratios[name], row + 0.4 * (lane - (len(ratios) - 1) / 2)
            ax.barh(at, ratio - 1, 0.36, left=1, color=COLOURS[lane])
            ax.text(max(ratio, 1) * 1.04, at, f"{ratio:.1f} x {name}", va="center", size=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.3, 1000), ylim=(len(jobs) - 0.5, -0.5))
    ax.set_xlabel("times as fast as the usual peer, and as the fastest other")
    ax.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], list(map(str, ticks)))
    ax.set_yticks(range(len(jobs)), [job["title"] for job in jobs], size=9)
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})


def print_table(jobs: list[dict[str, Any]]) -> None:
    """Where a cell has several values, they are ours and then the peers'. A loss is bold."""
    print("| job | seconds | times as fast as | peak MB | answer |")
    print("| --- " * 5 + "|")
    for job in jobs:
        peers = peers_of(job)
        results = [job["results"][OURS], *peers.values()]
        ratios = [
            f"{name} {found['ratio']:.1f}"
            if found["ratio"] >= 1
            else f"**{name} {found['ratio']:.2f}**"
            for name, found in peers.items()
        ]
        peaks = " / ".join(f"{found['peak_bytes'] / 1e6:,.0f}" for found in results)
        answers = " / ".join(dict.fromkeys(found["answer"] for found in results))
        seconds = f"{results[0]['seconds']:.2g}"
        print(f"| {job['title']} | {seconds} | {', '.join(ratios)} | {peaks} | {answers} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    compared = list(filter(peers_of, json.loads(arguments.results.read_text()).values()))
    draw(compared, arguments.picture)
    print_table(compared)
