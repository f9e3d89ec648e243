"""What a user can say about a file, to settle what it leaves open."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """None leaves the matter to be found from the file. docs/command-line.md describes each."""

    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int = 0
    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] = ()


def folded(name: str) -> str:
    """A name without what people do not mean as a difference: letter case, spacing, composed accents."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that `name` means."""
    if name in names:
        return name
    alike = [each for each in names if folded(each) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def listed(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def quoted(text: object, most: int = 60) -> str:
    return repr(text[:most] + "..." if isinstance(text, str) and len(text) > most else text)
