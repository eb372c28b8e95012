"""Slightly larger shapes that run faster than the ones given."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tilecost.analysis.inputs import one_spec, require_gemms
from tilecost.analysis.kept_elements import kept_lengths
from tilecost.checks import whole_numbers
from tilecost.errors import InputError
from tilecost.machine.loading import HardwareLike
from tilecost.models.base import TIE_TOLERANCE
from tilecost.models.registry import DEFAULT_MODEL, best_predictor, find_model
from tilecost.sweep.api import optimize
from tilecost.workloads.edited_tables import checked_table
from tilecost.workloads.operation import GEMM
from tilecost.workloads.windows import is_window, parse_window, taps

_SIDES = "mnk"
_MULTIPLES = (8, 16, 32, 64, 128, 256)


def shape_advice(
    gemms: xr.Dataset,
    hardware: HardwareLike,
    *,
    sides: str = "mnk",
    multiples: Sequence[int] = _MULTIPLES,
    max_growth: float = 0.125,
    **options: Any,
) -> xr.Dataset:
    """Find a slightly larger shape that runs faster than each GEMM.

    Of equally fast shapes the smallest wins. The copy that would pad the operands is not counted. A row with a
    `window` keeps its m, and its k grows by rounding up its channels.

    Parameters
    ----------
    gemms : xarray.Dataset
        A table of GEMMs.
    hardware : str, path, dict or Hardware
        One machine, as `load_hardware` takes it.
    sides : str
        The letters of the sides that may grow.
    multiples : sequence of int
        What to round those sides up to, in every combination.
    max_growth : float
        The fraction by which a side may grow. It may always reach the smallest multiple.
    **options
        Further arguments of `optimize`. On a GPU the model defaults to `gpu`, which knows about alignment.

    Returns
    -------
    xarray.Dataset
        For each GEMM, `padded_m`, `padded_n`, `padded_k`, `time`, `padded_time`, `speedup` and `extra_work`. One that
        padding cannot help keeps its shape, with a speedup of 1.

    Examples
    --------
    >>> import tilecost as tc
    >>> advice = tc.analysis.shape_advice(tc.gemms(2048, 50257, 768), "h100-sxm", sides="n")
    >>> advice.padded_n.item() % 8
    0
    """
    require_gemms(gemms, "shape_advice")
    _check(sides, max_growth)
    hardware = one_spec(hardware, "shape_advice")
    columns = checked_table(gemms, GEMM)[0]
    texts = {column.name for column in GEMM.columns if column.is_text and column.name in columns}
    reads_all = texts <= set(find_model(best_predictor(hardware)).reads_texts)
    options.setdefault("model", best_predictor(hardware) if reads_all else DEFAULT_MODEL)
    gemms = xr.Dataset(columns, attrs=gemms.attrs)
    steps = np.unique(whole_numbers(multiples, "multiples"))
    row, shapes = _nearby_shapes(gemms, sides, steps, max_growth)
    nearby = gemms.isel(gemm=row).drop_vars("measured_time", errors="ignore").assign_coords(gemm=np.arange(len(row)))
    nearby = nearby.assign({side: nearby[side].copy(data=shapes[:, at]) for at, side in enumerate(_SIDES)})
    best = optimize(nearby, hardware, **options)
    if best["time"].ndim > 1:
        raise InputError(f"shape_advice needs one time per shape, not one per {best['time'].dims[1]}. Pin that axis.")

    times, work = best["time"].values, shapes[:, :2].prod(axis=1, dtype=np.float64) * kept_lengths(best).values
    given = np.searchsorted(row, np.arange(gemms.sizes["gemm"]))
    fastest = np.fmin.reduceat(times, given)
    slower = ~(times <= fastest[row] * (1 + TIE_TOLERANCE))
    winner = np.lexsort([shapes[:, 2], work, slower, row])[given]
    advice = {
        **{f"padded_{side}": (shapes[winner, at], {"long_name": f"advised {side}"}) for at, side in enumerate(_SIDES)},
        "time": (times[given], {"long_name": "time as given", "units": "seconds"}),
        "padded_time": (times[winner], {"long_name": "time when padded", "units": "seconds"}),
        "speedup": (times[given] / times[winner], {"long_name": "time as given over time when padded"}),
        "extra_work": (work[winner] / work[given] - 1, {"long_name": "added multiply-adds, as a fraction"}),
        "feasible": (best["feasible"].values[winner], {"long_name": "the advised shape can run"}),
    }
    return xr.Dataset({name: ("gemm", *column) for name, column in advice.items()}, columns, best.attrs)


def _check(sides: str, max_growth: float) -> None:
    if not sides or not set(sides) <= set(_SIDES):
        raise InputError(f'sides is {sides!r}. Give the letters of those that may grow, such as "n" or "mnk".')
    if not max_growth >= 0:
        raise InputError(f"max_growth is {max_growth}. Give a fraction of 0 or more, such as 0.125.")


def _rounded_up(gemms: xr.Dataset, side: str, steps: NDArray[np.int64]) -> NDArray[np.int64]:
    """[row, step]. A convolution with a window can gain filters and channels, but not pixels."""
    size = gemms[side].values[:, None]
    if side == "n" or "window" not in gemms or not any(map(is_window, gemms["window"].values)):
        return -(-size // steps) * steps
    windows = gemms["window"].values
    if side == "m":
        return np.where(windows[:, None] == "", -(-size // steps) * steps, size)
    units = steps * np.array([taps(parse_window(text)) for text in windows], np.int64)[:, None]
    return -(-size // units) * units


def _nearby_shapes(
    gemms: xr.Dataset, sides: str, steps: NDArray[np.int64], max_growth: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct shapes to try and each one's row of the table. A row's shapes start with its own."""
    choices = []
    for side in _SIDES:
        size = gemms[side].values[:, None]
        rounded = _rounded_up(gemms, side, steps) if side in sides else size
        allowed = rounded <= np.maximum(size * (1 + max_growth), rounded[:, :1])
        sizes = np.sort(np.hstack([size, np.where(allowed, rounded, size)]), axis=1)
        choices.append((sizes.T, (np.diff(sizes, axis=1, prepend=0) > 0).T))

    found = []
    for picks in product(*(zip(*choice, strict=True) for choice in choices)):
        shape, is_new = zip(*picks, strict=True)
        rows = np.flatnonzero(np.all(is_new, axis=0))
        found.append(np.column_stack([rows, *(size[rows] for size in shape)]))
    table = np.concatenate(found)
    table = table[np.argsort(table[:, 0], kind="stable")]
    return table[:, 0], table[:, 1:]
