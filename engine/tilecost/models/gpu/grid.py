"""Launch grids: which block of a GPU kernel works on which tile of C.

Every argument that is a number may be an array, and arrays broadcast against each other. Results are int64.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecost.checks import whole_numbers
from tilecost.errors import InputError, unknown_name
from tilecost.models.gpu import grid_formulas
from tilecost.models.gpu.grid_formulas import RASTERS

__all__ = [
    "RASTERS",
    "block_index",
    "block_order",
    "extents",
    "tail_padding",
    "thread_extents",
    "tile_origin",
    "triton_order",
]

Counts: TypeAlias = NDArray[np.int64]

_DEFAULT_THREADS = 128
_LARGEST = 2**62  # sums of two counts must fit int64


def extents(
    m: ArrayLike, n: ArrayLike, block_m: ArrayLike, block_n: ArrayLike, *, x_is_n: ArrayLike = True
) -> tuple[Counts, Counts]:
    """The grid (gx, gy) that covers an m × n result. x runs along n, or along m if `x_is_n` is false."""
    tiles_m, tiles_n = grid_formulas.extents(np, *_lined_up(m=m, n=n, block_m=block_m, block_n=block_n))
    return _swapped(x_is_n, tiles_m, tiles_n)


def tail_padding(total: ArrayLike, tile: ArrayLike) -> Counts:
    """The elements by which the last tile overhangs a side of length `total`."""
    return grid_formulas.tail_padding(np, *_lined_up(total=total, tile=tile))


def thread_extents(threads: int | Sequence[ArrayLike] | None = None) -> tuple[Counts, Counts, Counts]:
    """A block's threads on three axes: (128, 1, 1) by default, and otherwise `threads` padded with ones."""
    x, y, z = _three_extents(_DEFAULT_THREADS if threads is None else threads, "threads")
    return x[()], y[()], z[()]


def block_index(pid: ArrayLike, grid: int | Sequence[ArrayLike]) -> tuple[Counts, Counts, Counts]:
    """The block (bx, by, bz) of program `pid` in a grid of one to three extents. x varies fastest."""
    gx, gy, gz = _three_extents(grid, "grid")
    pid, gx, gy, gz = _lined_up(pid=pid, gx=gx, gy=gy, gz=gz)
    _check_inside(pid, gx, gy, gz)
    return grid_formulas.block_index(np, pid, gx, gy)


def block_order(
    pid: ArrayLike, grid: int | Sequence[ArrayLike], *, raster: str = "plain", width: ArrayLike = 8
) -> tuple[Counts, Counts, Counts]:
    """The block (bx, by, bz) that program `pid` works on once `raster` has reordered each x-y plane of the grid.

    `width` is Triton's group size, with m along y, or TileLang's panel size. The plain order ignores it.
    """
    if raster not in RASTERS:
        raise unknown_name("raster", raster, RASTERS)
    gx, gy, gz = _three_extents(grid, "grid")
    pid, gx, gy, gz, width = _lined_up(pid=pid, gx=gx, gy=gy, gz=gz, width=width)
    _check_inside(pid, gx, gy, gz)
    bz, in_plane = np.divmod(pid, gx * gy)
    bx, by = grid_formulas.block_order(np, in_plane, gx, gy, RASTERS.index(raster), width)
    return bx[()], by[()], bz


def triton_order(
    pid: ArrayLike, tiles_m: ArrayLike, tiles_n: ArrayLike, group_m: ArrayLike, *, legacy: bool = False
) -> tuple[Counts, Counts]:
    """Triton's (pid_m, pid_n). `legacy` follows its older tutorial, which differs within a narrow last group."""
    pid, tiles_m, tiles_n, group_m = _lined_up(pid=pid, tiles_m=tiles_m, tiles_n=tiles_n, group_m=group_m)
    _check_inside(pid, tiles_m, tiles_n)
    pid_n, pid_m = grid_formulas.block_order(np, pid, tiles_n, tiles_m, grid_formulas.TRITON, group_m, legacy=legacy)
    return pid_m[()], pid_n[()]


def tile_origin(
    pid: ArrayLike,
    m: ArrayLike,
    n: ArrayLike,
    block_m: ArrayLike,
    block_n: ArrayLike,
    *,
    x_is_n: ArrayLike = True,
    raster: str = "plain",
    width: ArrayLike = 8,
) -> tuple[Counts, Counts]:
    """The first row and first column of the tile of an m × n result that program `pid` works on."""
    pid, m, n, block_m, block_n = _lined_up(pid=pid, m=m, n=n, block_m=block_m, block_n=block_n)
    if raster == "triton":  # its groups are rows of C, however the launch lays out its axes
        x_is_n = True
    bx, by, _ = block_order(pid, extents(m, n, block_m, block_n, x_is_n=x_is_n), raster=raster, width=width)
    tile_m, tile_n = _swapped(x_is_n, bx, by)
    return tile_m * block_m, tile_n * block_n


def _swapped(where: ArrayLike, first: Counts, second: Counts) -> tuple[Counts, Counts]:
    if not np.isin(where, (0, 1)).all():
        raise InputError(f"x_is_n is {where!r:.60}. Give True or False.")
    return np.where(where, second, first)[()], np.where(where, first, second)[()]


def _three_extents(given: int | Sequence[ArrayLike], place: str) -> list[Counts]:
    sides = list(given) if np.iterable(given) else [given]
    if not 1 <= len(sides) <= 3:
        raise InputError(f"{place} has {len(sides)} extents. Give one to three.")
    return _lined_up(**{f"{place} {axis}": side for axis, side in zip("xyz", [*sides, 1, 1], strict=False)})


def _lined_up(**named: ArrayLike) -> list[Counts]:
    """The arguments as int64 arrays of one shape. Only `pid` may be zero."""
    arrays = [whole_numbers(values, name, minimum=0 if name == "pid" else 1) for name, values in named.items()]
    for name, array in zip(named, arrays, strict=True):
        if (array > _LARGEST).any():
            raise InputError(f"{name} holds {array.max()}. Give at most 2**62.")
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in zip(named, arrays, strict=True))
        raise InputError(f"The shapes do not broadcast: {shapes}. Give each one value, or equal lengths.") from None


def _check_inside(pid: Counts, *sides: Counts) -> None:
    if (np.prod(sides, axis=0, dtype=np.float64) > _LARGEST).any():
        raise InputError("The grid has over 2**62 programs. Give smaller extents.")
    programs = np.prod(sides, axis=0)
    outside = pid >= programs
    if outside.any():
        first = int(np.argmax(outside))
        grid = " × ".join(str(side.flat[first]) for side in sides)
        raise InputError(f"pid {pid.flat[first]} is outside the {grid} grid. Give 0 to {programs.flat[first] - 1}.")
