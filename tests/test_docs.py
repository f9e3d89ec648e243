"""Every Python example in the README and the docs runs: a page's blocks in order, in one namespace."""

import re
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = re.compile(r"^import (torch|jax)\b", re.MULTILINE)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    missing = [name for name in OPTIONAL.findall(text) if not find_spec(name)]
    for block in BLOCK.finditer(text):
        if any(re.search(rf"^import {name}\b|\b{name}\.", block[1], re.MULTILINE) for name in missing):
            continue
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback gives the page's line
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    pyplot.close("all")
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), f"{page.name} links to {target}, which does not exist"
    for name in missing:
        pytest.importorskip(name)
