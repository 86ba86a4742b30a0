"""From the results of `python -m benchmarks --json FILE`: a chart, and a table in Markdown."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from .harness import OURS

COLOURS = {"scikit-learn": "#9aa5b1", "others": "#1f6fb2"}
PEERS = ("scikit-learn", "oneDAL", "YDF", "XGBoost", "LightGBM", "FAISS", "cKDTree", "NumPy")
PEERS += ("torch gels", "torch.cdist", "shap", "pandas", "polars-ols", "statsmodels")


def peers_of(job: dict[str, Any]) -> dict[str, Any]:
    return {name: result for name, result in job["results"].items() if name in PEERS}


def draw(jobs: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(9, 0.42 * len(jobs) + 0.9), layout="constrained")
    ax = figure.subplots()
    for row, job in enumerate(jobs):
        ratios = {name: result["ratio"] for name, result in peers_of(job).items()}
        others = [name for name in ratios if name != "scikit-learn"]
        shown = [name for name in ratios if name not in others]
        shown += [min(others, key=ratios.__getitem__)] if others else []
        for lane, name in enumerate(shown):
            ratio, at = ratios[name], row + 0.4 * (lane - (len(shown) - 1) / 2)
            ax.barh(at, ratio - 1, 0.36, left=1, color=COLOURS.get(name, COLOURS["others"]))
            ax.text(max(ratio, 1) * 1.04, at, f"{ratio:.1f} x {name}", va="center", size=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.15, 1000), ylim=(len(jobs) - 0.5, -0.5))
    ax.set_xlabel("times as fast as scikit-learn, and as the fastest other peer")
    ax.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20, 50], list(map(str, ticks)))
    ax.set_yticks(range(len(jobs)), [job["title"] for job in jobs], size=9)
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})


def print_table(jobs: list[dict[str, Any]]) -> None:
    print("| job | contender | seconds | ours is faster by | target | peak MB | answer |")
    print("| --- " * 7 + "|")
    for job in jobs:
        for name, result in ({OURS: job["results"][OURS]} | peers_of(job)).items():
            target, ratio = job["targets"].get(name, ""), f"{result['ratio']:.2f} x"
            if result["ratio"] < max(1, target or 0):
                ratio = f"**{ratio}**"
            title, ratio = (job["title"], "") if name == OURS else ("", ratio)
            seconds, peak = f"{result['seconds']:.3g}", f"{result['peak_bytes'] / 1e6:.0f}"
            cells = title, name, seconds, ratio, target, peak, result["answer"]
            print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    compared = list(filter(peers_of, json.loads(arguments.results.read_text()).values()))
    draw(compared, arguments.picture)
    print_table(compared)
