"""The pictures that the commands save."""

import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from thalweg.cli.numbers import number
from thalweg.cli.outputs import Output
from thalweg.cli.report import approximation, effect_label, score_name, scores_text
from thalweg.cli.scores import Marks
from thalweg.cli.terminal import printable, say
from thalweg.study.ticks import readable

RISES = "#0072B2"
FALLS = "#D55E00"
POINTS = 3000
SHOWN_CLASSES = 12
FEWEST_BARS = 6  # that there is room for, so that one or two do not fill the panel
# Matplotlib's own font lacks Chinese, Japanese and Korean. These come with Linux, macOS and Windows.
SPARE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic")


def save_race(comparison: Any, against: str, title: str, out: Output) -> None:
    matplotlib.use("agg")  # no window
    from matplotlib.pyplot import close

    with _lettering():
        figure = comparison.plot(against)
        figure.axes[-1].set_title(_text(title, 70), fontsize=11, parse_math=False)
        _save(figure, out)
    close(figure)


def save_fit(report: dict[str, Any], marks: Marks | None, out: Output) -> None:
    with _lettering(), matplotlib.rc_context({"text.parse_math": False}):  # a name with $ is no formula
        _save(draw_fit(report, marks), out)


def draw_fit(report: dict[str, Any], marks: Marks | None) -> Figure:
    figure = Figure(figsize=(6.5 if marks is None else 13, 5.6), layout="constrained")
    panels = figure.subplots(1, 1 if marks is None else 2, squeeze=False)[0]
    _effects(panels[0], report)
    if marks is not None:
        draw = _confusion if report["classes"] else _scatter
        title = draw(panels[1], report, marks)
        panels[1].set_title(title, fontsize=11)
        figure.supxlabel(f"Held out: {scores_text(report['held_out'])}", fontsize=10)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


@contextmanager
def _lettering() -> Iterator[None]:
    installed = set(get_font_names())
    fonts = ["DejaVu Sans", *(name for name in SPARE_FONTS if name in installed)]
    # An SVG file keeps its text as text, for its viewer to draw in any script.
    with matplotlib.rc_context({"font.family": fonts, "text.usetex": False, "svg.fonttype": "none"}):
        yield


def _save(figure: Any, out: Output) -> None:
    with out.open() as file, warnings.catch_warnings(record=True, action="always") as caught:
        figure.savefig(file, format=out.suffix[1:] or "png", dpi=130)
    if out.suffix != ".svg" and any("Glyph" in str(warning.message) for warning in caught):
        say(f"Note: Some letters in {out} are boxes, for want of a font. An .svg picture shows them.", file=sys.stderr)


def _text(text: object, width: int, lines: int = 1) -> str:
    """The user's words, cut in the middle if need be: long names mostly differ at an end."""
    shown = printable(text)
    room = width * lines
    if len(shown) > room:
        shown = f"{shown[: room // 2 - 1]}…{shown[-(room // 2) :]}"
    wrapped = textwrap.wrap(shown, width)
    if len(wrapped) > lines:
        wrapped = [shown[start : start + width] for start in range(0, len(shown), width)]
    return "\n".join(wrapped)


def _effects(panel: Any, report: dict[str, Any]) -> None:
    effects = report["effects"][::-1]
    sizes = [effect["coefficient"] for effect in effects]
    bars = panel.barh(range(len(sizes)), sizes, 0.7, color=[RISES if size > 0 else FALLS for size in sizes])
    panel.set_yticks(range(len(sizes)), [_text(effect_label(report, each), 36, 2) for each in effects], fontsize=9)
    panel.set_ylim(min(0, len(sizes) - FEWEST_BARS) - 0.6, len(sizes) - 0.4)
    panel.axvline(0, color="0.3", linewidth=0.8)
    panel.bar_label(bars, [number(size, 3, "+").replace("-", "−") for size in sizes], padding=3, fontsize=8)
    low = min([0, *sizes])
    high = max([0, *sizes])
    room = 0.3 * (high - low) or 1.0  # for the bars' numbers
    panel.set_xlim(low - room if low else 0, high + room if high or not low else 0)
    readable(panel.xaxis)
    panel.set_xlabel(_text(f"change in {score_name(report)}", 56, 2))
    panel.set_ylabel("term")
    panel.set_title(f"Largest effects{approximation(report)}" if sizes else "Every coefficient is zero", fontsize=11)


def _scatter(panel: Any, report: dict[str, Any], marks: Marks) -> str:
    shown = np.random.default_rng(0).permutation(len(marks.y))[:POINTS]
    actual = marks.y[shown]
    predicted = marks.predicted[shown]
    panel.scatter(predicted, actual, s=12, alpha=0.45, color=RISES, linewidths=0)
    panel.axline((actual.mean(), actual.mean()), slope=1, color="0.3", linewidth=0.8, label="actual = predicted")
    panel.legend(loc="upper left", frameon=False, fontsize=9)
    _label_axes(panel, report)
    readable(panel.xaxis)
    readable(panel.yaxis)
    return "Held-out rows" if len(shown) == len(marks.y) else f"{len(shown):,} of the held-out rows"


def _confusion(panel: Any, report: dict[str, Any], marks: Marks) -> str:
    labels = report["classes"]
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (marks.y.astype(np.intp), marks.predicted.astype(np.intp)), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:SHOWN_CLASSES])
    counts = counts[np.ix_(shown, shown)]
    names = [_text(labels[k], 20) for k in shown]
    panel.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    size = min(10, 400 / (len(shown) * len(f"{counts.max():,}")))  # so that the longest count fits its square
    for (i, j), count in np.ndenumerate(counts):
        colour = "white" if count > 0.6 * counts.max() else "black"
        panel.text(j, i, f"{count:,}", ha="center", va="center", color=colour, fontsize=size)
    crowded = len(names) * max(map(len, names)) > 45
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    panel.set_xticks(range(len(names)), names, fontsize=9, **slant)
    panel.set_yticks(range(len(names)), names, fontsize=9)
    _label_axes(panel, report)
    return "Counts of held-out rows" + (f", in the {len(shown)} commonest classes" if len(shown) < len(labels) else "")


def _label_axes(panel: Any, report: dict[str, Any]) -> None:
    panel.set_xlabel(_text(f"predicted {report['target']}", 48, 2))
    panel.set_ylabel(_text(f"actual {report['target']}", 44, 2))
