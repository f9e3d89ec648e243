"""`--list-waiting FILE` names the tests skipped for want of PyTorch or JAX. `pytest @FILE` runs just those."""

import re
from pathlib import Path

WAITING = re.compile(r"could not import '(torch|jax)\b")  # as `pytest.importorskip` puts it


def pytest_addoption(parser):
    parser.addoption("--list-waiting", metavar="FILE", type=Path, help="list the tests that need PyTorch or JAX")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-waiting"):
        skipped = terminalreporter.stats.get("skipped", [])
        names = sorted({report.nodeid for report in skipped if WAITING.search(str(report.longrepr))})
        path.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
