"""A spec in words and tables, for the terminal and for notebooks."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from tilecost.machine.quantities import MISSING, base_unit, capacity, si
from tilecost.machine.schema import leaves
from tilecost.machine.spec import Hardware

Table = list[tuple[str, ...]]  # the header first


def usual_dtype(hardware: Hardware) -> str:
    """The type whose peak stands for the machine: 16-bit floats, if it has them."""
    rates = hardware.array.macs_per_cycle
    return next(dtype for dtype in ("bf16", "fp16", *rates) if dtype in rates)


def on_chip_sizes(hardware: Hardware) -> str:
    """Each on-chip level with its capacity."""
    return ", ".join(
        f"{name} {capacity(level.capacity_bytes or 0)}{' a core' if level.per_core else ''}"
        for name, level in list(hardware.levels.items())[1:]
    )


def one_line(hardware: Hardware) -> str:
    """The roofline's two figures, and the memories."""
    dtype = usual_dtype(hardware)
    peak, bandwidth = si(hardware.peak(dtype), "FLOP/s"), si(hardware.bandwidth(), "B/s")
    return f"{peak} {dtype}, dram {bandwidth}, {on_chip_sizes(hardware)}"


def headline(hardware: Hardware) -> str:
    """The description, cores and array."""
    array = hardware.array
    cores = "1 core" if hardware.cores == 1 else f"{hardware.cores} cores"
    sentences = (
        hardware.description.rstrip("."),
        f"{cores} at {si(hardware.clock_hz, 'Hz')}, with a launch overhead of {si(hardware.launch_seconds, 's')}",
        f"Each has a {array.rows} × {array.columns} array ({', '.join(array.dataflows)}), whose folds "
        f"{'overlap' if array.overlap_folds else 'do not overlap'}",
    )
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def tables(hardware: Hardware) -> list[Table]:
    """The rates, the levels, and the figures of any model's own section."""
    found = [_rates(hardware), _levels(hardware), _model_figures(hardware)]
    return [table for table in found if len(table) > 1]


def grouped_notes(notes: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each distinct source or estimate, after the fields that it covers."""
    fields: dict[str, list[str]] = {}
    for field, note in notes.items():
        fields.setdefault(note, []).append(field)
    return [(", ".join(names), note) for note, names in fields.items()]


def as_html(hardware: Hardware) -> str:
    """The spec for a notebook, with sources and estimates folded away."""
    parts = [f"<p><strong>{escape(hardware.name)}</strong><br>{escape(headline(hardware))}</p>"]
    parts += map(_html_table, tables(hardware))
    for title, notes in (("Sources", hardware.sources), ("Estimates", hardware.estimates)):
        if notes:
            table = _html_table([("fields", title.lower()), *grouped_notes(notes)])
            parts.append(f"<details><summary>{title}</summary>{table}</details>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _rates(hardware: Hardware) -> Table:
    array = hardware.array
    return [
        ("dtype", "MACs a core and cycle", "dense peak", "achievable", "FLOP a dram byte", "energy a MAC"),
        *(
            (
                dtype,
                f"{rate:.7g}",
                si(hardware.peak(dtype), "FLOP/s"),
                si(hardware.peak(dtype, achievable=True), "FLOP/s"),
                f"{hardware.peak(dtype) / hardware.bandwidth():.1f}",
                _figure("joules_per_mac", array.joules_per_mac.get(dtype)),
            )
            for dtype, rate in array.macs_per_cycle.items()
        ),
    ]


def _levels(hardware: Hardware) -> Table:
    return [
        ("level", "scope", "capacity", "buffers", "bandwidth", "achievable", "energy a byte"),
        *(
            (
                name,
                "per core" if level.per_core else "shared",
                _figure("capacity_bytes", level.capacity_bytes),
                str(level.buffers),
                si(level.bandwidth_bytes_per_second, "B/s"),
                si(level.bandwidth_bytes_per_second * level.achievable_fraction, "B/s"),
                _figure("joules_per_byte", level.joules_per_byte),
            )
            for name, level in hardware.levels.items()
        ),
    ]


def _model_figures(hardware: Hardware) -> Table:
    """Single figures only: the fitted constants that lie deeper are for the model, not the reader."""
    shown_above = {"array", *hardware.levels}
    rows = [
        (dotted, _figure(dotted, value))
        for dotted, value, _ in leaves(hardware)
        if dotted.count(".") == 1 and dotted.partition(".")[0] not in shown_above and isinstance(value, int | float)
    ]
    return [("field", "value"), *rows]


def _figure(field: str, value: Any) -> str:
    unit = base_unit(field)
    if value is None:
        return MISSING
    if unit is None:
        return str(value).lower()
    return capacity(value) if unit == "B" else si(value, unit)


def _html_table(table: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row(cells, "td") for cells in table[1:])
    return f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
