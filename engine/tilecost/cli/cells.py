"""A result's variables as columns of text."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tilecost.cli import terminal
from tilecost.machine.quantities import base_unit, capacity, digits, si
from tilecost.machine.spec import Hardware
from tilecost.models.registry import find_model

Columns = dict[str, list[str]]

_BY_UNITS: Mapping[str, Callable[[float], str]] = {
    "seconds": terminal.seconds,
    "bytes": terminal.size,
    "joules": lambda value: si(value, "J"),
    "joule seconds": lambda value: si(value, "J·s"),
    "flops": lambda value: si(value, "FLOP"),
}
_SHORT_HEADINGS = {"num_stages": "stages", "num_warps": "warps", "group_m": "group", "split_k": "split"}


def as_rows(result: xr.Dataset, positions: NDArray[np.intp] | None = None) -> xr.Dataset:
    """The entries of `time`, or those at the flat `positions`, on one dimension `row`. GEMMs change slowest."""
    time = result["time"].transpose("gemm", ..., missing_dims="ignore")
    if not time.dims:
        return result.expand_dims("row")
    indices = np.unravel_index(np.arange(time.size) if positions is None else positions, time.shape)
    numbered = result.assign_coords({dim: result[dim] for dim in time.dims})
    return numbered.isel({dim: xr.Variable("row", index) for dim, index in zip(time.dims, indices, strict=True)})


def values_of(rows: xr.Dataset, name: str) -> list[Any]:
    """A variable's value on each row, even if it has only one."""
    return rows[name].variable.set_dims({"row": rows.sizes["row"]}).values.tolist()


def cells(rows: xr.Dataset, name: str) -> list[str]:
    """A variable's values, in units that suit each."""
    return [formatted(value, name, rows[name].attrs.get("units", "")) for value in values_of(rows, name)]


def formatted(value: Any, name: str, units: str = "") -> str:
    """One value of the output or hardware field `name`."""
    if isinstance(value, str | bool):
        return str(value)
    if name.endswith(("capacity_bytes", "needed_bytes", "shared_bytes")):
        return capacity(value)
    if units in _BY_UNITS:
        return _BY_UNITS[units](value)
    if unit := base_unit(name):
        return si(value, unit)
    return str(value) if isinstance(value, int) else digits(value)


def shapes(*sides: Any) -> list[str]:
    """Sides joined as m×n×k."""
    return ["×".join(map(str, shape)) for shape in zip(*sides, strict=True)]


def rates(rows: xr.Dataset) -> list[str]:
    """Useful TFLOP/s."""
    pairs = zip(values_of(rows, "flops"), values_of(rows, "time"), strict=True)
    return [digits(flops / time / 1e12 if time else math.nan) for flops, time in pairs]


def clamped_axes(rows: xr.Dataset, machine: Hardware) -> dict[str, list[Any]]:
    """The value of each axis on each row, with every tile cut to its parent and to the GEMM."""
    model = find_model(rows.attrs["model"])
    values = {name: values_of(rows, name) for name in model.axes(machine)}
    for side, chain in model.tile_chains(machine).items():
        parent = values_of(rows, side)
        for name in chain:
            parent = values[name] = list(map(min, parent, values[name]))
    return values


def choice_columns(rows: xr.Dataset, machine: Hardware) -> tuple[Columns, list[str]]:
    """A column for each tile, with its order, and for each other choice; and, in words, the axes left pinned."""
    model = find_model(rows.attrs["model"])
    axes = model.axes(machine)
    pinned = [
        name for name, axis in axes.items() if np.ndim(axis.default) == 0 and len(set(values_of(rows, name))) == 1
    ]
    values = {name: column for name, column in clamped_axes(rows, machine).items() if name not in pinned}
    columns: Columns = {}
    while values:
        name = next(iter(values))
        prefix = name.rpartition("_")[0]
        if all(f"{prefix}_{side}" in values for side in "mnk"):
            tiles = shapes(*(values.pop(f"{prefix}_{side}") for side in "mnk"))
            if orders := values.pop(f"{prefix}_order", None):
                columns[f"{prefix} tile, order"] = [" ".join(pair) for pair in zip(tiles, orders, strict=True)]
            else:
                columns[prefix if prefix == "block" else f"{prefix} tile"] = tiles
        else:
            columns[_SHORT_HEADINGS.get(name, name)] = list(map(str, values.pop(name)))
    tile_sides = {name for chain in model.tile_chains(machine).values() for name in chain}
    return columns, [f"{name} {values_of(rows, name)[0]}" for name in pinned if name not in tile_sides]


def dtype_cells(rows: xr.Dataset) -> list[str]:
    """The inputs' type, or A's and B's where they differ."""
    pairs = zip(values_of(rows, "dtype_a"), values_of(rows, "dtype_b"), strict=True)
    return [a if a == b else f"{a}·{b}" for a, b in pairs]


def as_table(columns: Columns) -> tuple[list[str], list[tuple[str, ...]]]:
    """The header and the rows."""
    return list(columns), list(zip(*columns.values(), strict=True))
