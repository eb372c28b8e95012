"""An optimum as `tilecost optimize` prints it: a table, what stands out, and totals."""

import numpy as np
import xarray as xr

from tilecost import analysis
from tilecost.cli.cells import (
    Columns,
    as_rows,
    as_table,
    cells,
    choice_columns,
    dtype_cells,
    rates,
    shapes,
    values_of,
)
from tilecost.cli.terminal import counted, fits, percent, print_table, say, seconds, shortened
from tilecost.machine.quantities import MISSING
from tilecost.machine.spec import Hardware

_MOST_ROWS = 200
_ROWS_AT_EACH_END = 10
_MOST_NOTES = 10
_LABEL_WIDTH = 24


def print_optimum(best: xr.Dataset, machine: Hardware, *, transformer: str | None, show_all: bool) -> None:
    """Print the result of `optimize`. Unless `show_all`, a long table shows only its two ends."""
    if best["time"].size == 0:
        say("The input holds no GEMMs.")
        return
    _print_rows(best, machine, show_all)
    winners = best.isel(place=0, drop=True) if "place" in best.dims else best
    if winners["time"].size > 1:
        say()
        _print_limits(winners)
    _print_misfits(winners)
    if "measured_time" in best.coords:
        _print_impossible_times(winners)
    if transformer:
        _print_totals(winners, transformer)
    elif winners["time"].dims == ("gemm",) and winners["feasible"].sum() > 1:
        time = winners["time"]
        least, most, total = (
            seconds(float(part)) for part in (time.min(), time.max(), (time * winners["repeats"]).sum())
        )
        say(f"Times run from {least} to {most}, and all runs add up to {total}.")


def _print_rows(best: xr.Dataset, machine: Hardware, show_all: bool) -> None:
    count = best["time"].size
    is_cut = count > _MOST_ROWS and not show_all
    rows = as_rows(best, np.r_[:_ROWS_AT_EACH_END, count - _ROWS_AT_EACH_END : count] if is_cut else None)
    keys, gemms = _key_columns(rows, best), _gemm_columns(rows, best)
    choices, pinned = choice_columns(rows, machine)
    costs, extras = _cost_columns(rows, machine)
    choices, costs = (_where_feasible(rows, columns) for columns in (choices, costs | extras))
    choices = {name: column for name, column in choices.items() if name not in keys}
    optional = [*extras, "tokens", "phase"]
    tables = [keys | gemms | choices | costs]
    if not fits(*as_table(tables[0]), optional=optional):
        tables = [keys | gemms | costs, (keys or gemms) | choices]

    say(_title(best, rows, pinned), wrap=True)
    for table in tables:
        if is_cut:
            table = {name: [*row[:_ROWS_AT_EACH_END], "…", *row[_ROWS_AT_EACH_END:]] for name, row in table.items()}
        say()
        print_table(*as_table(table), keys=max(len(keys), 1), optional=optional)
    if is_cut:
        say(f"Showing {2 * _ROWS_AT_EACH_END} of {count:,} rows. Print the rest with --all, or save them with -o FILE.")


def _title(best: xr.Dataset, rows: xr.Dataset, pinned: list[str]) -> str:
    gemms = counted(best.sizes["gemm"], "GEMM" if _mixes_dtypes(best) else f"{dtype_cells(rows)[0]} GEMM")
    goal = f"{'most' if best.attrs['maximize'] else 'least'} {best.attrs['objective']}"
    fixed = [name for name, coord in best.coords.items() if "field" in coord.attrs and not coord.dims]
    settings = [*pinned, *(f"{best[name].attrs['field']} {cells(rows, str(name))[0]}" for name in fixed)]
    title = f"{gemms} on {best.attrs['hardware']}: {goal} by {best.attrs['model']}"
    return f"{title} ({', '.join(settings)})" if settings else title


def _key_columns(rows: xr.Dataset, best: xr.Dataset) -> Columns:
    keys = {"#": cells(rows, "gemm")} if best.sizes["gemm"] > 1 else {}
    if any(labels := values_of(rows, "label")):
        keys["label"] = [shortened(label, _LABEL_WIDTH) for label in labels]
    return keys | _dimension_columns(rows, best)


def _mixes_dtypes(best: xr.Dataset) -> bool:
    return _varies(best["dtype_a"]) or _varies(best["dtype_b"])


def _varies(column: xr.DataArray) -> bool:
    return bool((column.values != column.values[0]).any())


def _dimension_columns(rows: xr.Dataset, result: xr.Dataset) -> Columns:
    """What tells a GEMM's rows apart: varied fields, kept axes and places."""
    dims = [str(dim) for dim in result["time"].dims if dim != "gemm"]
    return {rows[dim].attrs.get("field", dim): cells(rows, dim) for dim in dims}


def _gemm_columns(rows: xr.Dataset, best: xr.Dataset) -> Columns:
    columns = {name: cells(rows, name) for name in ("tokens", "phase") if name in best.coords and _varies(best[name])}
    columns["m×n×k"] = shapes(*(values_of(rows, side) for side in "mnk"))
    counts = {"batch": "batch", "runs": "repeats"}
    columns |= {heading: cells(rows, name) for heading, name in counts.items() if (rows[name] != 1).any()}
    return columns | ({"dtype": dtype_cells(rows)} if _mixes_dtypes(best) else {})


def _cost_columns(rows: xr.Dataset, machine: Hardware) -> tuple[Columns, Columns]:
    """The columns that are always shown, and those that are shown if there is room."""
    traffic = {level: cells(rows, f"{level}_bytes") for level in machine.levels if f"{level}_bytes" in rows}
    costs = {"dram": traffic.pop("dram")} if "dram" in traffic else {"cycles": cells(rows, "cycles")}
    objective = rows.attrs["objective"]
    if objective not in ("time", "dram_bytes"):
        costs[objective] = cells(rows, objective)
        traffic.pop(objective.removesuffix("_bytes"), None)
    costs["time"] = cells(rows, "time")
    if "measured_time" in rows.coords:
        costs["measured"] = cells(rows, "measured_time")
    costs["limit"] = cells(rows, "bound")
    return costs, {"TFLOP/s": rates(rows), **traffic}


def _where_feasible(rows: xr.Dataset, columns: Columns) -> Columns:
    feasible = values_of(rows, "feasible")
    return {name: np.where(feasible, column, MISSING).tolist() for name, column in columns.items()}


def _print_limits(winners: xr.Dataset) -> None:
    bound, feasible = xr.broadcast(winners["bound"], winners["feasible"])
    limits, counts = np.unique(bound.values[feasible.values], return_counts=True)
    if limits.size:
        ranked = sorted(zip(counts.tolist(), limits.tolist(), strict=True), reverse=True)
        say("Limits: " + ", ".join(f"{limit} in {counted(count, 'row')}" for count, limit in ranked) + ".", wrap=True)


def _flagged_rows(result: xr.Dataset, flags: xr.DataArray) -> tuple[xr.Dataset, list[str], int]:
    """The first few rows where `flags` holds, a name for each, and how many more there are."""
    positions = np.flatnonzero(flags.broadcast_like(result["time"]).transpose("gemm", ...))
    rows = as_rows(result, positions[:_MOST_NOTES])
    sides = shapes(*(values_of(rows, side) for side in "mnk"))
    names = [f"GEMM {number} ({shape})" for number, shape in zip(values_of(rows, "gemm"), sides, strict=True)]
    for dim, column in _dimension_columns(rows, result).items():
        names = [f"{name}, {dim} {cell}" for name, cell in zip(names, column, strict=True)]
    return rows, names, max(len(positions) - _MOST_NOTES, 0)


def _print_misfits(winners: xr.Dataset) -> None:
    rows, names, more = _flagged_rows(winners, ~winners["feasible"])
    for name, reason in zip(names, values_of(rows, "reason"), strict=True):
        say(f"Nothing fits {name}: {reason}.", wrap=True)
    if more:
        say(f"Nothing fits {counted(more, 'more row')}.")


def _print_impossible_times(winners: xr.Dataset) -> None:
    points = analysis.roofline(winners)
    floor = winners["measured_time"] * points["measured_flops_per_second"] / points["roof_flops_per_second"]
    rows, names, more = _flagged_rows(winners.assign(floor=floor), points["above_roof"])
    for name, measured, least in zip(names, cells(rows, "measured_time"), values_of(rows, "floor"), strict=True):
        say(f"Above the roof: {name} was measured at {measured}, but needs at least {seconds(least)}.", wrap=True)
    if more:
        say(f"Above the roof: {counted(more, 'more row')}.")
    if names:
        say("Check the times' unit, the dtype and the hardware, and whether caches were warm.")


def _print_totals(winners: xr.Dataset, transformer: str) -> None:
    by_layer = analysis.totals(winners, by="layer")
    whole = analysis.totals(winners).assign(time_share=1.0).expand_dims(layer=["total"])
    names = [name for name in ("gemms", "time", "time_share", "energy", "dram_bytes") if name in by_layer]
    totals = xr.concat([by_layer[names], whole[names]], "layer", coords="minimal", compat="override")
    totals = totals.transpose(..., "layer")
    rows = as_rows(totals, np.flatnonzero(totals["gemms"].broadcast_like(totals["time"])))
    keys = _dimension_columns(rows, totals)
    figures = {"time": cells(rows, "time"), "share": list(map(percent, values_of(rows, "time_share")))}
    figures |= {name.removesuffix("_bytes"): cells(rows, name) for name in ("energy", "dram_bytes") if name in rows}
    say(f"\nTotals for {transformer}, with repeats\n")
    print_table(*as_table(keys | figures), keys=len(keys))
    say(by_layer.attrs["note"], wrap=True)
