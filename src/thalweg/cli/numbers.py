"""Numbers as people read them."""

from math import floor, isfinite, isnan, log10

PLAIN_FROM = 1e-5
PLAIN_BELOW = 1e15  # outside these, a power of ten is easier to read than the zeros


def number(value: float, digits: int = 4, sign: str = "") -> str:
    """To that many significant digits or to the nearest whole, with its thousands marked."""
    if not PLAIN_FROM <= abs(value) < PLAIN_BELOW:
        return f"{value:{sign}.{digits}g}" if value else "0"
    text = f"{value:{sign},.{_places(value, digits)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def with_error(value: float, error: float) -> str:
    """Both to the error's second digit."""
    if not isfinite(value):
        return "undefined" if isnan(value) else number(value)
    if not PLAIN_FROM <= error < PLAIN_BELOW:
        return f"{number(value, 7)} ± {number(error, 2)}" if isfinite(error) else number(value)
    places = _places(error, 2)
    return f"{value:,.{places}f} ± {error:,.{places}f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _places(value: float, digits: int) -> int:
    return max(0, digits - 1 - floor(log10(abs(value))))
