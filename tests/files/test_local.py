"""How much memory the data may take."""

import psutil

from thalweg.tables import local


def test_a_container_limits_the_free_memory(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(local, "MEMORY_LIMITS", [limit, tmp_path / "absent"])
    limit.write_text(f"{psutil.Process().memory_info().rss + 2**24}\n")
    assert 0 < local.free_memory() < 2**25
    limit.write_text("max\n")
    assert local.free_memory() > 2**25
