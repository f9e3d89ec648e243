"""The pictures of a comparison."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D

from thalweg.core.arrays import TINY, flat, shaped
from thalweg.study.runs import Runs
from thalweg.study.ticks import readable

AXES = {"ifo_calls": "IFO calls (gradients of one term)", "iterations": "iterations", "time": "seconds"}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
GRID = 90  # points along each side of the level sets
LEVELS = np.linspace(0.1, 0.97, 13) ** 1.6  # as quantiles of the heights


def draw(runs: Runs, against: str) -> Any:
    if against not in AXES:
        raise ValueError(f"against must be one of {', '.join(AXES)}, not {against!r}.")
    size = (11, 4.6) if runs.paths else (7, 4.6)
    figure, panels = plt.subplots(1, 2 if runs.paths else 1, figsize=size, layout="constrained", squeeze=False)
    colours = {label: COLOURS[i % len(COLOURS)] for i, label in enumerate(runs)}
    _errors(panels[0, -1], runs, against, colours)
    if runs.paths:
        _paths(panels[0, 0], runs, colours)
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
    labels = list(map(str, runs))
    if runs.bounds:
        handles.append(Line2D([], [], color="0.4", linestyle="--", linewidth=1))
        labels.append("proven bound")
    columns = max(1, min(len(labels), int(size[0] * 11 / (max(map(len, labels)) + 7))))
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # labels are the user's text
    return figure


def _errors(panel: Any, runs: Runs, against: str, colours: dict[str, str]) -> None:
    first = max(max(runs.error(label)[0] for label in runs), TINY)
    floor = max(2e-16 * abs(runs.optimum), 1e-16 * first)  # nothing below rounding means anything
    lowest = first
    highest = first
    for label, result in runs.items():
        error = np.clip(runs.error(label), floor, 1e6 * first)
        cost = np.arange(len(error)) if against == "iterations" else getattr(result.trace, against)
        panel.plot(cost, error, color=colours[label], linewidth=1.8, marker="o", markevery=[-1], markersize=4)
        if label in runs.bounds:
            panel.plot(cost, np.maximum(runs.bounds[label], floor / 100), "--", color=colours[label], linewidth=1)
        lowest = min(lowest, error.min())
        highest = max(highest, error.max())
    panel.set(yscale="log", ylim=(lowest / 5, min(30 * highest, 1e5 * first)))
    panel.set(xlabel=AXES[against], ylabel="objective above its least value, $f(x) - f^*$")
    readable(panel.xaxis, whole=against != "time")
    panel.grid(color="0.92")
    panel.spines[["top", "right"]].set_visible(False)


def _paths(panel: Any, runs: Runs, colours: dict[str, str]) -> None:
    start = flat(runs.start)
    best = flat(runs.minimiser)
    points = np.vstack([best, *runs.paths.values()])
    reach = float(np.linalg.norm(start - best)) or 1.0
    points = points[np.abs(points - best).max(axis=1) <= 4 * reach]  # a diverging path leaves the picture
    low = points.min(axis=0)
    high = points.max(axis=0)
    half = 0.58 * np.maximum(high - low, 0.5 * (high - low).max() or 1.0)
    across, up = np.linspace((low + high) / 2 - half, (low + high) / 2 + half, GRID).T
    _level_sets(panel, runs, across, up)
    for label, path in runs.paths.items():
        shown = np.clip(path, best - 1e3 * reach, best + 1e3 * reach)
        panel.plot(*shown.T, ".-", color=colours[label], linewidth=1, markersize=3, alpha=0.85)
    panel.plot(*start, "o", color="black", markerfacecolor="white")
    panel.plot(*best, "*", color="black", markersize=11)
    panel.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel="$x_1$", ylabel="$x_2$")
    readable(panel.xaxis)
    readable(panel.yaxis)


def _level_sets(panel: Any, runs: Runs, across: np.ndarray, up: np.ndarray) -> None:
    """They are left blank outside the constraints, where f is not evaluated."""
    problem = runs.problem.for_run()
    problem.start(runs.start)

    def height(point: np.ndarray) -> float:
        x = shaped(point, runs.start)
        try:
            return problem.value(x) if np.allclose(flat(problem.prox(x, 0.0)), point, rtol=0, atol=0) else np.nan
        except (ArithmeticError, ValueError):  # outside f's own domain
            return np.nan

    with np.errstate(all="ignore"):
        heights = np.ma.masked_invalid([[height(np.array([a, b])) for a in across] for b in up])
    if heights.count() and len(levels := np.unique(np.quantile(heights.compressed(), LEVELS))) > 1:
        panel.contour(across, up, heights, levels=levels, colors="0.78", linewidths=0.7, linestyles="solid")
