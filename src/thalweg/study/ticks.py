"""Numbers on the axes of pictures."""

from decimal import Decimal
from typing import Any

from matplotlib.ticker import Formatter, MaxNLocator

# Ticks within these are written in full. Matplotlib would put a power of ten, or an offset, in a corner.
PLAIN_FROM = 1e-4
PLAIN_BELOW = 1e12
MOST_DIGITS = 12
AXIS_CHARACTERS = 56  # that fit side by side under a panel


class FullNumbers(Formatter):
    """Each tick can be read alone: 1,250,000 or 0.25."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        largest = max(map(abs, self.axis.get_view_interval()))  # type: ignore[union-attr]
        if abs(x) < largest * 10.0**-MOST_DIGITS:
            return "0"
        rounded = Decimal(f"{x:.{MOST_DIGITS}g}")
        return self.fix_minus(f"{rounded:,f}" if PLAIN_FROM <= largest < PLAIN_BELOW else f"{rounded.normalize():e}")


def readable(axis: Any, whole: bool = False) -> None:
    """Give an axis, once its data are drawn, numbers in full and no more of them than fit."""
    formatter = FullNumbers()
    axis.set_major_formatter(formatter)
    longest = max(map(len, formatter.format_ticks(axis.get_majorticklocs())))
    bins = min(8, AXIS_CHARACTERS // (longest + 3)) if axis.axis_name == "x" else 8
    axis.set_major_locator(MaxNLocator(max(bins, 2), steps=[1, 2, 2.5, 5, 10], integer=whole))
