"""Least traffic against buffer capacity."""

from typing import Any

import numpy as np
import xarray as xr

from tilecost.analysis.inputs import one_spec
from tilecost.errors import InputError, unknown_name
from tilecost.machine.loading import HardwareLike
from tilecost.machine.spec import Hardware
from tilecost.machine.structure import Structure
from tilecost.models.base import Model
from tilecost.models.declarations import Output, name_clash
from tilecost.models.registry import DEFAULT_MODEL, find_model
from tilecost.models.undeclared import completed
from tilecost.results.declarations import output_attrs, varied_fields
from tilecost.sweep.api import optimize

_SMALLEST = 2**14
_HEADROOM = 4
_LEAST = "traffic_bytes"


def buffer_curves(
    gemms: xr.Dataset, hardware: HardwareLike, capacities: Any = None, *, level: str | None = None, **options: Any
) -> xr.Dataset:
    """Find the least traffic that each size of a buffer allows, to see how much buffer is enough.

    Parameters
    ----------
    gemms : xarray.Dataset
        A table of GEMMs, or of another operation that the model costs.
    hardware : str, path, dict or Hardware
        One machine, as `load_hardware` takes it.
    capacities : sequence, optional
        Bytes, or sizes such as "4 MiB". By default, powers of two from 16 KiB to four times the spec's.
    level : str, optional
        The buffer to size. By default, the outermost on-chip level.
    **options
        Further arguments of `optimize`, such as `model`, `space` and `backend`.

    Returns
    -------
    xarray.Dataset
        An optimum for each row and `capacity`. `traffic_bytes` is the least traffic of the nearest level that fills
        the buffer, and is NaN where nothing fits. Only one that DRAM fills has a `lower_bound_bytes`.

    Examples
    --------
    >>> import tilecost as tc
    >>> gemm = tc.gemms(1024, 1024, 1024)
    >>> curves = tc.analysis.buffer_curves(gemm, "tpu-v5e", ["1 MiB", "64 MiB"])
    >>> curves.traffic_bytes.isel(capacity=1).item() / 2**20
    6.0
    """
    if "objective" in options:
        raise InputError("buffer_curves minimises traffic. For another objective, vary the capacity in tc.optimize.")
    hardware = one_spec(hardware, "buffer_curves")
    outer, level = _boundary(hardware, level)
    objective = _traffic_output(find_model(options.get("model", DEFAULT_MODEL)), hardware, outer)
    if capacities is None:
        largest = max(_HEADROOM * (hardware.levels[level].capacity_bytes or 2**26), _SMALLEST)
        capacities = 2 ** np.arange(_SMALLEST.bit_length() - 1, largest.bit_length())
    field, sizes = f"{level}.capacity_bytes", xr.DataArray(np.array(capacities, object, ndmin=1), dims="capacity")
    vary = {**(options.pop("vary", None) or {}), field: sizes}
    best = optimize(gemms, hardware, objective=objective, vary=vary, **options)

    least = best[objective].where(best["feasible"])
    meaning = Output("bytes", f"least {outer} traffic", total="sum")
    best[_LEAST] = xr.Variable(least.dims, least.data, output_attrs(_LEAST, meaning))
    if outer != next(iter(hardware.levels)):  # the bound is on the outermost level's traffic
        best = best.drop_vars(["lower_bound_bytes", "lower_bound_ratio"], errors="ignore")
    capacity = varied_fields(best)[field].values
    return best.assign_coords(capacity=("capacity", capacity, {"long_name": f"{level} capacity", "units": "bytes"}))


def _traffic_output(model: Model, hardware: Hardware, level: str) -> str:
    """The name of the output in which the model counts all of this level's traffic."""
    outputs = completed(model.outputs(hardware), hardware.levels)
    names = [name for name, out in outputs.items() if (out.measures, out.level, out.operand) == ("traffic", level, "")]
    if not names:
        raise InputError(
            f"The model {model.name} counts no traffic at {level}. Use one that has an Output with"
            f' measures="traffic" and level="{level}".'
        )
    if _LEAST in outputs and names[0] != _LEAST:
        raise name_clash(_LEAST, [outputs[_LEAST]])
    return names[0]


def _boundary(hardware: Hardware, level: str | None) -> tuple[str, str]:
    """The nearest level that fills the buffer, and the buffer. One that nothing fills still decides DRAM's traffic."""
    names = list(hardware.levels)
    if len(names) < 2:
        raise InputError(f"{hardware.name} has no on-chip level to size. Add one to its spec.")
    level = names[1] if level is None else level
    if level not in names[1:]:
        raise unknown_name("on-chip level", level, names[1:], place="level")
    structure = Structure.of(hardware)
    sources = [structure.outer_holder(level, operand) or names[0] for operand in structure.held(level)]
    outer = max(sources, key=names.index)
    if not structure.held(outer):
        raise InputError(f"Nothing moves between {level} and {outer} on {hardware.name}. Size a level inside it.")
    return outer, level
