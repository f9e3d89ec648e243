"""The pictures that the commands save."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from thalweg.cli.report import effect_label, effects_title
from thalweg.cli.terminal import printable
from thalweg.files.writing import replacing

RISES, FALLS = "#0072B2", "#D55E00"
POINTS = 3000
SHOWN_CLASSES = 12


def save_picture(figure: Any, path: str) -> None:
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the font lacks shows as boxes
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=130)


def save_race(comparison: Any, against: str, path: str) -> None:
    matplotlib.use("agg")  # no window
    from matplotlib.pyplot import close

    figure = comparison.plot(against)
    save_picture(figure, path)
    close(figure)


def draw_fit(report: dict[str, Any], actual: np.ndarray, predicted: np.ndarray | None) -> Figure:
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _effects(left, report)
    if predicted is None:
        right.set_axis_off()
    elif report["classes"]:
        _confusion(right, report["classes"], actual.astype(np.intp), predicted.astype(np.intp))
    else:
        _scatter(right, actual, predicted)
    for panel in (left, right):
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _text(text: object, most: int = 45) -> str:
    """The user's words, which must not be taken for a formula."""
    shown = printable(text)
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def _effects(panel: Any, report: dict[str, Any]) -> None:
    effects = report["effects"][::-1]
    sizes = [effect["coefficient"] for effect in effects]
    panel.barh(range(len(sizes)), sizes, color=[RISES if size > 0 else FALLS for size in sizes])
    panel.set_yticks(range(len(sizes)), [_text(effect_label(report, effect)) for effect in effects])
    panel.axvline(0, color="0.3", linewidth=0.8)
    panel.set_title(_text(effects_title(report), 75), fontsize=11)


def _scatter(panel: Any, actual: np.ndarray, predicted: np.ndarray) -> None:
    step = 1 + len(actual) // POINTS
    panel.scatter(predicted[::step], actual[::step], s=10, alpha=0.4, color=RISES, linewidths=0)
    panel.axline((actual.mean(), actual.mean()), slope=1, color="0.3", linewidth=0.8)
    panel.set(xlabel="predicted", ylabel="actual")
    panel.set_title("Held-out rows", fontsize=11)


def _confusion(panel: Any, labels: list[Any], actual: np.ndarray, predicted: np.ndarray) -> None:
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (actual, predicted), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:SHOWN_CLASSES])
    counts, names = counts[np.ix_(shown, shown)], [_text(labels[k], 16) for k in shown]
    panel.imshow(counts, cmap="Blues", vmin=0)
    for (i, j), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        panel.text(j, i, f"{count:,}", ha="center", va="center", color=colour, fontsize=9)
    panel.set_xticks(range(len(names)), names, rotation=45 * (len(names) > 4))
    panel.set_yticks(range(len(names)), names)
    panel.set(xlabel="predicted", ylabel="actual")
    panel.set_title("Held-out rows" + ", commonest classes" * (len(shown) < len(labels)), fontsize=11)
