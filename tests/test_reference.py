import re
from pathlib import Path

import thalweg as tw


def test_every_public_name_exists_and_is_in_the_reference():
    listed = set(re.findall(r"`(\w+)", (Path(__file__).parent.parent / "docs" / "reference.md").read_text("utf-8")))
    assert [name for name in tw.__all__ if name not in listed or getattr(tw, name) is None] == []
