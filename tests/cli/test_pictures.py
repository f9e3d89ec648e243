"""The pictures, and the times in a race."""

import sys
from itertools import combinations
from xml.etree import ElementTree

import numba
import numpy as np
import pytest
from matplotlib.figure import Figure
from tables import thalweg, write

import thalweg as tw
from thalweg.cli import pictures
from thalweg.study import comparison
from thalweg.study.ticks import readable

LONG = "How satisfied were you, all in all, with the service that you had at $our$ shop in the last year? Part "


def tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    places = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return {place: label for place, label in places if low <= place <= high}


@pytest.mark.parametrize(("low", "high"), [(0, 3e7), (1e9, 1e9 + 2), (-2e-3, 1e-3), (1e-9, 5e-9), (0, 1e20)])
def test_each_tick_reads_as_its_own_value(low, high):
    panel = Figure(figsize=(5, 3)).subplots()
    panel.set_xlim(low, high)
    readable(panel.xaxis)
    panel.figure.draw_without_rendering()
    labels = tick_labels(panel.xaxis)
    values = [float(label.get_text().replace(",", "").replace("−", "-")) for label in labels.values()]
    assert len(values) >= 2
    np.testing.assert_allclose(values, list(labels), rtol=0, atol=1e-6 * (high - low))
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(labels.values(), 2))


@pytest.mark.parametrize("classes", [False, True])
def test_a_picture_of_a_fit_has_whole_and_distinct_labels(classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = [f"{LONG}{int(value > 0)}" if classes else 1e7 * value for value in X.sum(axis=1)]
    write("data.csv", [[f"{LONG}{j}" for j in range(4)], *([*row, value] for row, value in zip(X, y, strict=True))])
    figures, save = [], pictures._save
    monkeypatch.setattr(pictures, "_save", lambda figure, out: (save(figure, out), figures.append(figure)))
    outcome = thalweg("fit", "data.csv", "-t", "last", "--plot")
    assert (outcome.status, outcome.err) == (0, "")
    (figure,) = figures
    with pictures.matplotlib.rc_context({"text.parse_math": False}):
        figure.draw_without_rendering()
    for axis in (axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)):
        texts = [axis.label, *tick_labels(axis).values()]
        assert len({text.get_text() for text in texts} - {""}) == len(texts)
        assert all(figure.bbox.contains(*corner) for text in texts for corner in text.get_window_extent().get_points())


@pytest.mark.parametrize("load", ["compile", "import"])
def test_a_run_that_loaded_code_is_not_the_one_that_is_timed(load, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late_module.py").touch()
    kernel, calls, attempts = numba.njit(lambda: 0), [], []
    kernel.typingctx.refresh()

    def f(x):
        calls.append(len(attempts))
        if len(calls) == 8:
            kernel() if load == "compile" else __import__("late_module")
        return float(x @ x)

    def recorded(*arguments, **options):
        attempts.append(tw.minimize(*arguments, **options))
        return attempts[-1]

    monkeypatch.setattr(comparison, "minimize", recorded)
    runs = tw.compare(f, {"gd": tw.GradientDescent(0.01)}, np.ones(2), grad=lambda x: 2 * x, max_iter=30)
    sys.modules.pop("late_module", None)
    timed = next(index for index, result in enumerate(attempts) if result is runs["gd"])
    assert timed > calls[7]
    assert (runs["gd"].n_iter, len(runs.paths["gd"])) == (30, 31)


def test_a_picture_in_svg_keeps_any_text_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "面積 <b>$x$ &"
    write("data.csv", [[name, "y"], *([i % 7 + 0.5, i % 7 + i / 50] for i in range(30))])
    assert thalweg("fit", "data.csv", "-t", "y", "--plot", "fit.svg").err == ""
    assert name in "".join(ElementTree.parse("fit.svg").getroot().itertext())
