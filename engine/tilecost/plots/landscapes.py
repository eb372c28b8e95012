"""One row's cost over two axes of its candidates."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from tilecost.analysis.inputs import numeric, one_machine, per_row
from tilecost.errors import InputError, unknown_name
from tilecost.models.base import TIE_TOLERANCE
from tilecost.plots import narrow, style
from tilecost.plots.labels import described, row_names, title
from tilecost.results.declarations import HARDWARE, declared_axes, levels_of, operation_of, outputs_by_level

_MOST_TICKS = 12


@style.styled
def landscape(
    costs: xr.Dataset, ax: Axes | None = None, *, x: str | None = None, y: str | None = None, value: str = "time"
) -> Axes:
    """Draw one row's cost over two axes of its candidates, as a heat map.

    Each cell is the least over the other axes. Cells where nothing can run are hatched. A star marks the optimum, and
    dots mark the cells that tie with it.

    Parameters
    ----------
    costs : xarray.Dataset
        One row of a result of `evaluate`. It must be for one machine, unless `hardware` is one of the two axes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    x, y : str, optional
        The two axes. By default, `y` and `x` are the first two that are swept.
    value : str
        The output that colours the cells.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import tilecost as tc
    >>> space = {"vmem_m": [64, 256], "vmem_n": [64, 256], "vmem_k": 128}
    >>> costs = tc.evaluate(tc.gemms(512, 512, 512), "tpu-v5e", space=space)
    >>> tc.plots.landscape(costs).get_ylabel()
    'vmem_m (elements)'
    """
    costs = per_row(costs, "landscape")
    rows, noun = operation_of(costs).name, operation_of(costs).noun
    if costs.sizes[rows] != 1:
        raise InputError(f"A landscape shows one {noun}, not {costs.sizes[rows]}. Select one, as in .isel({rows}=0).")
    costs = costs if HARDWARE in (x, y) else one_machine(costs, "landscape")
    y, x = _two_axes(costs, y, x)
    values = numeric(costs, value).where(costs["feasible"])
    (ys, row), (xs, column) = (_cells(costs[name], values) for name in (y, x))
    grid = np.full((len(ys), len(xs)), np.nan)
    np.fmin.at(grid, (row, column), values.values.ravel())

    ax = style.axes_for(ax, (7.0, 5.4))
    ax.grid(False)
    _hatch_infeasible(ax, grid)
    if np.isfinite(grid).any():
        _colour_cells(ax, grid, *described(costs, value))
        winner = _winner(costs, values)
        _mark_optimum(ax, grid, row[winner], column[winner])
    tile_sides = [name for name, axis in declared_axes(costs).items() if axis.tiles]
    for axis, cells, name in ((ax.xaxis, xs, x), (ax.yaxis, ys, y)):
        _label_cells(axis, cells, f"{name} (elements)" if name in tile_sides else name)
    ax.set(xlim=(-0.5, len(xs) - 0.5), ylim=(-0.5, len(ys) - 0.5))
    title(ax, row_names(costs)[0], costs)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
    return ax


def _two_axes(costs: xr.Dataset, *given: str | None) -> list[str]:
    swept = [str(name) for name, coord in costs.coords.items() if coord.size > 1]
    for name in given:
        if name is not None and name not in swept:
            raise unknown_name("swept axis", name, swept)
    spare = [name for name in (*declared_axes(costs), *costs["feasible"].dims) if name in swept and name not in given]
    spare = list(dict.fromkeys(spare))
    if len(spare) < given.count(None):
        raise InputError("A landscape needs two swept axes. Give it a result of tc.evaluate, not of tc.optimize.")
    return [str(name or spare.pop(0)) for name in given]


def _cells(axis: xr.DataArray, values: xr.DataArray) -> tuple[NDArray[np.generic], NDArray[np.intp]]:
    """The axis's distinct values, and each candidate's position among them."""
    distinct, position = np.unique(axis.values, return_inverse=True)
    return distinct, xr.Variable(axis.dims, position.reshape(axis.shape)).set_dims(dict(values.sizes)).values.ravel()


def _winner(costs: xr.Dataset, values: xr.DataArray) -> int:
    """The candidate that `optimize` picks: of those that tie, the one with least traffic, outermost level first."""
    flat = values.values.ravel()
    tied = np.flatnonzero(_ties(flat))
    by_level = outputs_by_level(costs, "traffic")
    levels = [by_level[level] for level in levels_of(costs) if level in by_level]
    traffic = [costs[name].variable.set_dims(dict(values.sizes)).values.flat[tied] for name in levels]
    return int(tied[np.lexsort([tied, *reversed(traffic)])[0]])


def _ties(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.isclose(values, np.nanmin(values), rtol=TIE_TOLERANCE, atol=0)


def _hatch_infeasible(ax: Axes, grid: NDArray[np.float64]) -> None:
    if np.isnan(grid).any():
        look: style.Look = {"facecolor": "white", "edgecolor": "#AAAAAA", "hatch": "////", "linewidth": 0, "zorder": 0}
        ax.fill_between([-0.5, grid.shape[1] - 0.5], -0.5, len(grid) - 0.5, label="cannot run", **look)


def _colour_cells(ax: Axes, grid: NDArray[np.float64], name: str, units: str) -> None:
    low, high = np.nanmin(grid), np.nanmax(grid)
    norm = LogNorm(low, high) if 0 < 2 * low < high else Normalize(low, high)
    edges = (np.arange(count + 1) - 0.5 for count in grid.shape[::-1])
    mesh = ax.pcolormesh(*edges, grid, norm=norm, cmap=f"{style.COLORMAP}_r", rasterized=grid.size > 2000)
    beside: style.Look = {"cax": ax.inset_axes((1.03, 0, 0.05, 1))} if narrow.is_narrow(ax) else {"pad": 0.02}
    style.label_axis(ax.figure.colorbar(mesh, ax=ax, **beside).ax.yaxis, f"least {name}", units)


def _mark_optimum(ax: Axes, grid: NDArray[np.float64], row: int, column: int) -> None:
    outline = [withStroke(linewidth=2.5, foreground="white")]
    size: float = 8 if narrow.is_narrow(ax) else 13
    ax.plot(column, row, "*", color=style.INK, markersize=size, path_effects=outline, label="optimum", clip_on=False)
    tied = _ties(grid)
    tied[row, column] = False
    if tied.any():
        rows, columns = np.nonzero(tied)
        size = min(3.5, 90 / max(grid.shape))
        ax.plot(columns, rows, "o", color=style.INK, markersize=size, markeredgewidth=0, label="ties with it", zorder=1)


def _label_cells(axis: Axis, values: NDArray[Any], name: str) -> None:
    shown = np.arange(0, len(values), -(-len(values) // _MOST_TICKS))
    if values.dtype.kind == "i" and len(values) > _MOST_TICKS:
        powers_of_two = np.flatnonzero(np.bitwise_count(values) == 1)
        evenly_spread = len(powers_of_two) > 4 and np.diff(powers_of_two).max() <= len(values) / 5
        powers_of_two = powers_of_two[np.diff(powers_of_two, append=2 * len(values)) > len(values) / 20]
        shown = powers_of_two if evenly_spread else shown
    words = [f"{value:.3g}" if values.dtype.kind == "f" else style.plain(value, 12) for value in values[shown]]
    axis.set_ticks(shown, words)
    axis.set_label_text(style.plain(name))
