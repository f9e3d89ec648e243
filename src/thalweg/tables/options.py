"""What a user can say about a file, to settle what it leaves open."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

YEARS_AHEAD = 10  # a year of two digits is taken to lie no further in the future


@dataclass(frozen=True)
class Options:
    """None leaves the matter to be found from the file. docs/tables.md describes each."""

    separator: str | None = None
    quote: str | None = None  # "" if there is none
    encoding: str | None = None
    sheet: str | None = None
    member: str | None = None
    header: bool | None = None
    skip: int = 0
    footer: int | None = None
    shift: int | None = None
    decimal: str | None = None  # one of STYLES["number"]
    dates: str | None = None  # one of STYLES["date"]
    last_year: int | None = None
    missing: Sequence[str] = ()
    likely_decimal: str = "point"  # by which a cell such as 9.000 is compared with the numbers in `missing`
    own: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # `decimal`, `dates` and `missing`, by column

    @property
    def century_end(self) -> int:
        return self.last_year or date.today().year + YEARS_AHEAD

    def of(self, column: str) -> "Options":
        if not (own := self.own.get(column)):
            return self
        return replace(self, **{**own, "missing": [*self.missing, *own.get("missing", ())]})

    def renamed(self, name_of: Callable[[str], str]) -> "Options":
        return replace(self, own={name_of(name): own for name, own in self.own.items()})


class Expected(NamedTuple):
    """What the command line, or a model, says of a file before it is opened."""

    names: Collection[str] = ()  # that a header would hold
    decimals: Collection[str] = ()  # the marks that the model has learnt
    lone_separator: str | None = None  # the model's, if one column is all that it needs
    units: bool = True  # whether a row of units may lie below the header


class Request(NamedTuple):
    """What to read of a table."""

    columns: Sequence[str]
    options: Options
    text: Collection[str] = ()  # to be kept as they are written
    counted: Collection[str] = ()  # to be counted by value, even if they hold numbers
    zones: Mapping[str, str] = {}  # the columns that are known to hold dates, each with its time zone or ""
    labelled: bool = False  # whether the rows are fitted or scored, so that empty rows and summaries do not belong


def folded(name: str) -> str:
    """A name without what people do not mean as a difference: letter case, spacing, composed accents, a leading #."""
    return re.sub(r"[\s_]|^#(?= )", "", unicodedata.normalize("NFKC", name).casefold())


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
