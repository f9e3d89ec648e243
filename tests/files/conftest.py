"""The kept table has a city that the kept models never saw, and they warn of it."""

from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path == Path(__file__).with_name("test_model_file.py"):
            item.add_marker(pytest.mark.filterwarnings("ignore:Rows whose 'city' is new"))
