"""Which figure of a machine is most worth raising."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from tilecost.analysis.inputs import as_names, numeric, one_spec
from tilecost.analysis.totals import totals
from tilecost.errors import InputError, unknown_name
from tilecost.machine.fields import checked_values, numeric_fields
from tilecost.machine.loading import HardwareLike
from tilecost.machine.spec import Hardware
from tilecost.results.declarations import varied_fields
from tilecost.sweep.api import optimize


def sensitivity(
    gemms: xr.Dataset,
    hardware: HardwareLike,
    fields: str | Sequence[str] | None = None,
    *,
    factor: float = 2.0,
    objective: str = "time",
    **options: Any,
) -> xr.Dataset:
    """Find which figure of a machine is most worth raising for a workload.

    Each field in turn is multiplied by `factor`, and the mappings are chosen afresh.

    Parameters
    ----------
    gemms : xarray.Dataset
        A table of GEMMs, or of another operation that the model costs.
    hardware : str, path, dict or Hardware
        One machine, as `load_hardware` takes it.
    fields : str or sequence of str, optional
        Dotted fields of the spec. By default, the cores, the clock, the array's sides, and each level's bandwidth and
        on-chip capacity.
    factor : float
        What to multiply each by. A field that holds whole numbers is then rounded.
    objective : str
        The output to minimise and add up, such as "time" or "energy".
    **options
        Further arguments of `optimize`, such as `model`, `space` and `backend`.

    Returns
    -------
    xarray.Dataset
        On `parameter`, from most gain to least: `gain`, which is the total as specified over the total after the
        change, both totals, and the field's `value` and `changed_value`.

    Examples
    --------
    >>> import tilecost as tc
    >>> gains = tc.analysis.sensitivity(tc.gemms(1, 8192, 8192), "tpu-v5e")
    >>> gains.parameter[0].item()
    'dram.bandwidth_bytes_per_second'
    """
    if not 0 < factor < np.inf or factor == 1:
        raise InputError(f"factor is {factor}. Give a positive number other than 1, such as 2.")
    if "vary" in options:
        raise InputError("sensitivity varies the machine itself. Change the base with load_hardware(..., changes=...).")
    hardware = one_spec(hardware, "sensitivity")
    before = _figures(hardware, _usual_fields(hardware) if fields is None else as_names(fields))
    after = {field: _scaled(hardware, field, value, factor) for field, value in before.items()}
    # Machine 0 is the spec itself, and each later one changes one field.
    vary = {
        field: xr.DataArray([value, *(after[field] if other == field else value for other in before)], dims="parameter")
        for field, value in before.items()
    }
    summed = totals(optimize(gemms, hardware, objective=objective, vary=vary, **options))
    total = numeric(summed, objective, "total").drop_vars([array.name for array in varied_fields(summed).values()])
    base, changed = total.isel(parameter=0, drop=True), total.isel(parameter=slice(1, None))
    gain = (
        (base / changed)
        .drop_attrs(deep=False)
        .assign_attrs(long_name=f"gain in {objective} from {factor:g}× the figure")
    )
    found = {
        "gain": gain,
        objective: changed,
        f"base_{objective}": base,
        "value": ("parameter", list(before.values()), {"long_name": "as specified"}),
        "changed_value": ("parameter", list(after.values()), {"long_name": "after the change"}),
    }
    table = xr.Dataset(found, attrs=summed.attrs).assign_coords(parameter=list(before))
    return table.sortby(-table["gain"].mean([dim for dim in gain.dims if dim != "parameter"]))


def _usual_fields(hardware: Hardware) -> list[str]:
    bandwidths = [
        f"{name}.bandwidth_bytes_per_{'cycle' if level.bandwidth_bytes_per_cycle else 'second'}"
        for name, level in hardware.levels.items()
    ]
    capacities = [f"{name}.capacity_bytes" for name, level in list(hardware.levels.items())[1:] if level.capacity_bytes]
    cores = [] if hardware.mesh else ["cores"]  # a mesh fixes their number
    return [*cores, "clock_hz", "array.rows", "array.columns", *bandwidths, *capacities]


def _figures(hardware: Hardware, fields: Sequence[str]) -> dict[str, float]:
    known: dict[str, float] = {}
    for name, figure in numeric_fields(hardware).items():
        if isinstance(figure, dict):
            known |= {f"{name}.{dtype}": entry for dtype, entry in figure.items()}
        elif isinstance(figure, float) and not np.isnan(figure):
            known[name] = figure
    for name, level in hardware.levels.items():  # a rate that the spec gives a cycle can be asked for a second
        if level.bandwidth_bytes_per_cycle:
            known[f"{name}.bandwidth_bytes_per_second"] = level.bandwidth_bytes_per_cycle * hardware.clock_hz
    for field in fields or [""]:
        if field not in known:
            raise unknown_name("figure", field, known, place=f"fields of {hardware.name}")
    return {field: known[field] for field in fields}


def _scaled(hardware: Hardware, field: str, value: float, factor: float) -> float:
    is_whole = checked_values(hardware, field, value)[1].dtype.kind == "i"
    return max(round(value * factor), 1) if is_whole else value * factor
