"""Writing to a terminal. Text from a file stays text: no markup is read, and control codes are spelt out."""

import json
import sys
from math import isfinite
from typing import IO, Any


def printable(text: object) -> str:
    if (shown := str(text)).isprintable():
        return shown
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in shown)


def say(*lines: str, file: IO[str] | None = None) -> None:
    stream = file or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def as_json(report: dict[str, Any]) -> list[str]:
    return json.dumps(_strict(report), indent=2, allow_nan=False).splitlines()


def _strict(value: Any) -> Any:
    """JSON has no infinity, so it becomes null."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not isfinite(value) else value
