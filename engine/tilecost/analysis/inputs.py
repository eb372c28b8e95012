"""Reading the results that analyses and plots are given, with a clear error for one that does not suit."""

from collections.abc import Collection, Sequence

import xarray as xr

from tilecost.errors import InputError, unknown_name
from tilecost.machine.loading import hardware_from_json
from tilecost.machine.spec import Hardware
from tilecost.workloads.table import COLUMNS


def as_names(given: str | Sequence[str] | None) -> list[str]:
    """No name, one or several, as a list without repeats."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(() if given is None else given))


def with_feasible(result: xr.Dataset, caller: str) -> xr.Dataset:
    """`result`, which must say which rows can run. `where` makes that flag a float, so it is made boolean again."""
    if not isinstance(result, xr.Dataset) or "feasible" not in result:
        raise InputError(f'{caller} needs to know which rows can run. Give it a Dataset that has kept "feasible".')
    return result.assign(feasible=feasible_mask(result))


def per_gemm(result: xr.Dataset, caller: str) -> xr.Dataset:
    """A result of `evaluate` or `optimize`, with its dimension `gemm` put back if one row was selected."""
    if not isinstance(result, xr.Dataset) or not {"gemm", "m", "repeats"} <= set(result.coords):
        raise InputError(f"{caller} was given no costs per GEMM. Give it a result of tc.optimize or tc.evaluate.")
    result = with_feasible(result, caller)
    if "gemm" in result.dims:
        return result
    names = (*COLUMNS, "layer", "tokens", "phase")
    columns = {name: result[name].variable.set_dims("gemm") for name in names if name in result.coords}
    return result.expand_dims("gemm").assign_coords(columns)


def numeric(result: xr.Dataset, name: str, kind: str = "output") -> xr.DataArray:
    """The variable or coordinate `name`, which must hold numbers."""
    if not isinstance(result, xr.Dataset):
        raise InputError(f"{name} cannot be read from a {type(result).__name__}. Give the whole Dataset.")
    known = [str(key) for key, variable in result.variables.items() if variable.dtype.kind in "iuf"]
    if name not in known:
        raise unknown_name(f"numeric {kind}", name, known)
    return result[name]


def made_by(dataset: xr.Dataset, name: str, analysis: str) -> xr.DataArray:
    """The variable `name`, which a result of that analysis has."""
    if not isinstance(dataset, xr.Dataset) or name not in dataset:
        raise InputError(f"The dataset has no {name!r}. Give a result of tc.analysis.{analysis}.")
    return dataset[name]


def feasible_mask(result: xr.Dataset) -> xr.DataArray:
    """Which candidates can run; all of them, for a dataset that does not say."""
    return result["feasible"] == 1 if "feasible" in result else xr.DataArray(True)


def only_dims(result: xr.Dataset, dims: Collection[str], caller: str) -> xr.Dataset:
    """`result` on `dims` alone: an optimum's first place is taken, and any other dimension must hold one value."""
    if "place" in result.dims and "place" not in dims:
        result = result.isel(place=0)
    others = [str(dim) for dim in result["feasible"].dims if dim not in dims]
    for dim in others:
        if result.sizes[dim] != 1:
            raise InputError(
                f"{caller} takes one value of {dim!r}, not {result.sizes[dim]}. Select one, as in .isel({dim}=0)."
            )
    return result.squeeze(others)


def axis_names(result: xr.Dataset) -> list[str]:
    """The variables and coordinates that are the model's axes."""
    return [str(name) for name, variable in result.variables.items() if variable.attrs.get("role") == "axis"]


def varied_fields(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """The values of each spec field that was varied, by dotted name."""
    return {coord.attrs["field"]: coord for coord in result.coords.values() if "field" in coord.attrs}


def hardware_of(result: xr.Dataset) -> Hardware:
    """The spec that the result was computed for, before any `vary`."""
    if "hardware_spec" not in result.attrs:
        raise InputError(
            "The dataset has no attribute hardware_spec. Give a result of tc.optimize or tc.evaluate. One loaded from "
            "CSV has lost its spec: pass it to tc.evaluate as space= first."
        )
    return hardware_from_json(result.attrs["hardware_spec"])
