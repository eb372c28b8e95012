"""One GEMM's optimum as `tilecost explain` prints it."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from tilecost.cli.cells import (
    as_rows,
    cells,
    choice_columns,
    clamped_axes,
    dtype_cells,
    values_of,
)
from tilecost.cli.terminal import counted, percent, print_table, say, seconds, size
from tilecost.errors import InputError
from tilecost.machine.quantities import MISSING, capacity, digits, si
from tilecost.machine.spec import Hardware
from tilecost.models.loopnest.nest import item_level
from tilecost.models.registry import find_model

_DATAFLOWS = {"ws": "weight-stationary", "os": "output-stationary", "is": "input-stationary"}
_TIME_PARTS = {
    "ideal_time": ("useful work", "multiply-adds at the achievable rate"),
    "padding_time": ("padding", "idle cells of part-filled folds"),
    "fill_time": ("fill and drain", "loading the array, and the skew across it"),
    "wave_time": ("waves", "idle cores in part-filled waves"),
    "stall_time": ("bandwidth", "waiting for memory"),
    "launch_time": ("launch", "fixed overhead"),
}
_TRANSFERS = {"A read": "a_read", "B read": "b_read", "C read": "c_read", "C written": "c_write"}


def print_explanation(best: xr.Dataset, machine: Hardware) -> None:
    """Print the winner in full, and compare it term by term with any runners-up."""
    rows = as_rows(best)
    shape = " × ".join(str(values_of(rows, side)[0]) for side in "mnk")
    batch = values_of(rows, "batch")[0]
    title = f"{shape}{f', batch {batch}' if batch > 1 else ''}, {dtype_cells(rows)[0]}, on {machine.name}"
    if not any(values_of(rows, "feasible")):
        raise InputError(f"nothing fits {title}: {values_of(rows, 'reason')[0]}. Allow smaller tiles with --space.")
    rows = rows.isel(row=np.flatnonzero(rows["feasible"]))
    if set(best["time"].dims) - {"gemm", "place"}:  # a kept axis, such as the kernel, has its own places
        rows = rows.sortby(best.attrs["objective"], ascending=not best.attrs["maximize"])
    winner = rows.isel(row=[0])
    say(f"{title}, by {best.attrs['model']}", bold=True)
    say(_verdict(winner.isel(row=0)), wrap=True)
    if best.attrs["model"] == "loopnest":
        say("\n" + "\n".join(_loop_nest(winner, machine)) + "\n")
        _print_time(winner.isel(row=0))
        _print_levels(winner.isel(row=0), machine)
    if "place" in best.dims:
        say()
        _print_comparison(rows, machine)


def _verdict(winner: xr.Dataset) -> str:
    time = float(winner["time"])
    verdict = f"{seconds(time)}, limited by {winner['bound'].item()}: {si(int(winner['flops']) / time, 'FLOP/s')}"
    share = f", {percent(float(winner['peak_fraction']))} of the dense peak" if "peak_fraction" in winner else ""
    return f"{verdict}{share}."


def _loop_nest(winner: xr.Dataset, machine: Hardware) -> Iterator[str]:
    """The loops that run more than once, outermost first. Each level's tile steps through its parent's."""
    axes = {name: values[0] for name, values in clamped_axes(winner, machine).items()}
    parent = {side: values_of(winner, side)[0] for side in "mnk"}
    dealt_at = item_level([level.per_core for level in machine.levels.values()]) if machine.cores > 1 else None
    depth = 0
    for position, level in enumerate(list(machine.levels)[1:], start=1):
        tile, order = {side: axes[f"{level}_{side}"] for side in "mnk"}, axes[f"{level}_order"]
        dealt = f"; each run of the {order[-1]} loop goes to one core" if position == dealt_at else ""
        yield f"{'  ' * depth}# {level} holds {' × '.join(map(str, tile.values()))}, order {order}{dealt}"
        for side in order:
            if (trips := -(-parent[side] // tile[side])) > 1:
                yield f"{'  ' * depth}for {side}{position} in range(0, {parent[side]}, {tile[side]}):  # {trips} trips"
                depth += 1
        parent = tile
    array = f"{machine.array.rows} × {machine.array.columns} array"
    yield f"{'  ' * depth}C += A · B  # on the {array}, {_DATAFLOWS[axes['dataflow']]}"


def _print_time(winner: xr.Dataset) -> None:
    time = float(winner["time"])
    parts = [(label, float(winner[name]), meaning) for name, (label, meaning) in _TIME_PARTS.items()]
    print_table(
        ("where the time goes", "time", "share", ""),
        [
            (label, seconds(part), percent(part / time), meaning)
            for label, part, meaning in [*parts, ("total", time, "")]
        ],
    )
    if (limit := winner["bound"].item()) != "compute":
        alone = seconds(float(winner[f"{limit}_time"]))
        say(
            f"\n{limit} alone takes {alone}, so with this traffic less padding, fill or waves gains nothing.", wrap=True
        )
    work = f"{counted(int(winner['work_items']), 'work item')} in {counted(int(winner['waves']), 'wave')}"
    say(
        f"\nThe array is busy for {seconds(float(winner['compute_time']))}, at {percent(float(winner['utilization']))} "
        f"utilisation: {int(winner['macs']):,} useful multiply-adds of {int(winner['issued_macs']):,} issued, as "
        f"{work}.\n",
        wrap=True,
    )


def _print_levels(winner: xr.Dataset, machine: Hardware) -> None:
    def room(name: str) -> str:
        if name == "dram":
            return MISSING
        return (
            f"{capacity(int(winner[f'{name}_needed_bytes']))} of {capacity(machine.levels[name].capacity_bytes or 0)}"
        )

    print_table(
        ("level", *_TRANSFERS, "traffic", "busy for", "tiles take"),
        [
            (
                name,
                *(size(int(winner[f"{name}_{transfer}_bytes"])) for transfer in _TRANSFERS.values()),
                size(int(winner[f"{name}_bytes"])),
                seconds(float(winner[f"{name}_time"])),
                room(name),
            )
            for name in machine.levels
        ],
    )
    say(f"\nDRAM traffic is {digits(float(winner['lower_bound_ratio']))} × its lower bound.")
    if math.isfinite(energy := float(winner["energy"])):
        parts = ", ".join(f"{name} {si(float(winner[f'{name}_energy']), 'J')}" for name in ("compute", *machine.levels))
        say(f"Energy is {si(energy, 'J')}: {parts}.", wrap=True)


def _print_comparison(rows: xr.Dataset, machine: Hardware) -> None:
    """A column for each candidate, and a line for each choice and output."""
    lines, pinned = choice_columns(rows, machine)
    time = rows["time"].values
    lines |= {"time": cells(rows, "time"), "against the first": [f"{ratio - 1:+.1%}" for ratio in time / time[0]]}
    lines["limit"] = cells(rows, "bound")
    for name in find_model(rows.attrs["model"]).outputs(machine):
        if name in rows and name not in ("time", "feasible", "reason", "bound"):
            lines |= _output_lines(rows, name)
    header = ["", *(f"#{place + 1}" for place in range(rows.sizes["row"]))]
    print_table(header, ([name, *line] for name, line in lines.items()))
    if pinned:
        say(f"All have {', '.join(pinned)}.")


def _output_lines(rows: xr.Dataset, name: str) -> dict[str, list[str]]:
    """One line, or for an output such as `op_count` a line for each entry that is ever used."""
    extra = [dim for dim in rows[name].dims if dim != "row"]
    if not extra:
        return {name: cells(rows, name)}
    entries = {str(entry): rows.sel({extra[0]: entry}) for entry in rows[extra[0]].values}
    return {entry: cells(selected, name) for entry, selected in entries.items() if selected[name].any()}
