"""Launch-grid arithmetic for models: unchecked, and exact on int64 or float64 under NumPy or JAX."""

from types import ModuleType

from tilecost.models.arithmetic import ceil_div, floor_div, pick
from tilecost.models.base import Array

RASTERS = ("triton", "plain", "tilelang-row", "tilelang-column")
TRITON, PLAIN, TILELANG_ROW, TILELANG_COLUMN = range(len(RASTERS))


def extents(xp: ModuleType, m: Array, n: Array, block_m: Array, block_n: Array) -> tuple[Array, Array]:
    """The number of tiles along m and along n."""
    return ceil_div(xp, m, block_m), ceil_div(xp, n, block_n)


def tail_padding(xp: ModuleType, total: Array, tile: Array) -> Array:
    """The elements by which the last tile overhangs `total`."""
    return tile - 1 - _divide(xp, total - 1, tile)[1]


def block_index(xp: ModuleType, pid: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    """A program's block (bx, by, bz), with x varying fastest."""
    line, bx = _divide(xp, pid, gx)
    bz, by = _divide(xp, line, gy)
    return bx, by, bz


def panels(xp: ModuleType, raster: Array, width: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    """Every order as panels: the tiles on the axis that is cut, the tiles on the axis swept, and a panel's width.

    `raster` is a position in `RASTERS`. Only TileLang's column order cuts x, and the plain order has panels one wide.
    """
    cut = pick(xp, raster, [lambda: gy, lambda: gy, lambda: gy, lambda: gx])
    swept = pick(xp, raster, [lambda: gx, lambda: gx, lambda: gx, lambda: gy])
    return cut, swept, xp.minimum(xp.where(raster == PLAIN, 1, width), cut)


def block_order(
    xp: ModuleType, pid: Array, gx: Array, gy: Array, raster: Array, width: Array, *, legacy: bool = False
) -> tuple[Array, Array]:
    """The block (bx, by) that program `pid` of a gx × gy grid works on."""
    cut, swept, width = panels(xp, raster, width, gx, gy)
    panel, position = _divide(xp, pid, width * swept)
    this_width = xp.minimum(width, cut - panel * width)  # only the last panel can be narrower
    step, offset = _divide(xp, position, this_width)
    if legacy:
        offset = _divide(xp, pid, this_width)[1]
    on_cut = panel * width + offset
    turned = (raster >= TILELANG_ROW) & (_divide(xp, panel, 2)[1] == 1)
    on_swept = xp.where(turned, swept - 1 - step, step)
    cuts_x = raster == TILELANG_COLUMN
    return xp.where(cuts_x, on_cut, on_swept), xp.where(cuts_x, on_swept, on_cut)


def _divide(xp: ModuleType, a: Array, b: Array) -> tuple[Array, Array]:
    quotient = floor_div(xp, a, b)
    return quotient, a - quotient * b
