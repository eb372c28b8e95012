"""Text, tables and figures for a terminal. Nothing that is printed is ever read as markup or a control sequence."""

import math
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from tilecost.machine.quantities import MISSING, si

WIDTH = 100


def say(text: str = "", *, bold: bool = False, wrap: bool = False, indent: str = "") -> None:
    """Print `text`. With `wrap` it is prose, and is broken between words to fit the width."""
    lines = [printable(line) for line in text.split("\n")]
    if wrap:
        wrapper = textwrap.TextWrapper(_width(), subsequent_indent=indent, break_on_hyphens=False)
        lines = list(map(wrapper.fill, lines))
    Console(soft_wrap=True).print(Text("\n".join(lines), style="bold" if bold else ""))


def complain(text: str) -> None:
    """Print an error or a warning to standard error."""
    Console(soft_wrap=True, stderr=True).print(Text("\n".join(map(printable, text.split("\n")))))


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shortened(text: str, width: int) -> str:
    """`text` within `width` columns. The middle goes, since names often differ only at an end."""
    text = printable(text)
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width // 2) + "…" + set_cell_size(text[::-1], (width - 1) // 2)[::-1]


def seconds(value: float) -> str:
    """A time, as in "24.7 µs"."""
    return f"{value:.0f} s" if 999.5 <= value < math.inf else si(value, "s")


def size(value: float) -> str:
    """Bytes moved, in the decimal units that bandwidths use."""
    return f"{value:.0f} B" if abs(value) < 1000 else si(value, "B")


def percent(fraction: float) -> str:
    """A fraction, as in "12.5%"."""
    return f"{fraction:.1%}" if math.isfinite(fraction) else MISSING


def counted(count: int, noun: str) -> str:
    """A number of things, as in "1 GEMM" or "4,096 GEMMs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, keys: int = 1, optional: Collection[str] = ()
) -> None:
    """Print a table within the width, and never cut a cell.

    Columns named in `optional` go first, from the last. If it is still too wide, it continues below as further
    tables that repeat the first `keys` columns.
    """
    columns = _as_columns(header, rows)
    needed = [column for column in columns if column.cells[0] not in optional]
    if _span(needed, gap=1) > _width():
        for number, panel in enumerate(_panels(needed[:keys], needed[keys:])):
            if number:
                say()
            _print_columns(panel)
        return
    for spare in reversed([column for column in columns if column.cells[0] in optional]):
        if _span(columns, gap=2) > _width():
            columns.remove(spare)
    _print_columns(columns)


def fits(header: Sequence[str], rows: Iterable[Sequence[str]], *, optional: Collection[str] = ()) -> bool:
    """Whether `print_table` would print this as one table."""
    return _span([column for column in _as_columns(header, rows) if column.cells[0] not in optional], gap=1) <= _width()


@dataclass(eq=False)
class _Column:
    cells: list[str]  # the heading first

    def __post_init__(self) -> None:
        self.width = max(map(cell_len, self.cells))

    def padded(self) -> list[str]:
        """Figures line up on the right, and words on the left."""
        figures = all(re.fullmatch(r"[-+]?[\d.,×e+-]*(%| ?[^\s\d]+)?", cell) for cell in self.cells[1:])
        on_right = figures and all(re.match(r"[-+\d…]|$", cell) for cell in self.cells[1:])
        blanks = [" " * (self.width - cell_len(cell)) for cell in self.cells]
        return [blank + cell if on_right else cell + blank for cell, blank in zip(self.cells, blanks, strict=True)]


def _as_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[_Column]:
    return [_Column(list(map(printable, cells))) for cells in zip(header, *rows, strict=True)]


def _width() -> int:
    console = Console()
    return min(WIDTH, console.width) if console.is_terminal and not console.is_dumb_terminal else WIDTH


def _span(columns: Sequence[_Column], gap: int) -> int:
    return sum(column.width + gap for column in columns) - gap


def _panels(keys: list[_Column], others: list[_Column]) -> list[list[_Column]]:
    panels = [list(keys)]
    for column in others:
        if len(panels[-1]) > len(keys) and _span([*panels[-1], column], gap=2) > _width():
            panels.append(list(keys))
        panels[-1].append(column)
    return panels


def _print_columns(columns: Sequence[_Column]) -> None:
    gap = "  " if _span(columns, gap=2) <= _width() else " "
    heading, *lines = (gap.join(row).rstrip() for row in zip(*(column.padded() for column in columns), strict=True))
    say(heading, bold=True)
    if lines:
        say("\n".join(lines))
