"""Where each GEMM stands against the machine's roofs."""

import re

import numpy as np
import xarray as xr

from tilecost.analysis.inputs import hardware_of, numeric, per_gemm, varied_fields
from tilecost.dtypes import BITS, compute_dtype
from tilecost.errors import InputError
from tilecost.machine.loading import load_hardware
from tilecost.machine.spec import Hardware

_MOVES_A_ROOF = re.compile(r"cores|clock_hz|array\.(rows|columns|macs_per_cycle\..*)|.*\.(bandwidth|achievable)_\w+")
_ROUNDING = 1e-9


def roofline(result: xr.Dataset, *, level: str = "dram") -> xr.Dataset:
    """Each GEMM's intensity at `level`, its predicted and measured rates, and the datasheet roof above it.

    `above_roof` marks a measured rate that the roof does not allow; it is reported as measured, never clamped.
    For a model that counts no traffic, the intensity is that of moving each operand once.
    """
    result = per_gemm(result, "roofline")
    hardware = machine_under_roofs(result)
    bandwidth = hardware.bandwidth(level)
    flops = 2.0 * result["m"] * result["n"] * result["k"] * result["batch"]
    counted = f"{level}_bytes" in result
    traffic = result[f"{level}_bytes"] if counted else _operand_bytes(result)
    feasible = result["feasible"]
    intensity = flops / traffic.where(feasible & (traffic > 0))

    dtype = xr.apply_ufunc(np.frompyfunc(compute_dtype, 2, 1), result["dtype_a"], result["dtype_b"])
    peaks = {name: hardware.peak(name) for name in set(dtype.values)}
    peak = dtype.copy(data=np.array([peaks[name] for name in dtype.values], np.float64))
    roof = np.fmin(peak, intensity * bandwidth) if counted else peak
    measured = flops / result.get("measured_time", np.nan)
    found = {
        "intensity": (intensity, f"arithmetic intensity {f'at {level}' if counted else 'of the operands'}", "FLOP/B"),
        "predicted_flops_per_second": (
            flops / numeric(result, "time").where(feasible),
            "predicted rate",
            "flops/second",
        ),
        "measured_flops_per_second": (measured, "measured rate", "flops/second"),
        "roof_flops_per_second": (roof, "datasheet roof", "flops/second"),
        "above_roof": (measured > roof * (1 + _ROUNDING), "the measured rate is above the roof", ""),
        "compute_dtype": (dtype, "type whose peak applies", ""),
        "feasible": (feasible, "the GEMM can run", ""),
    }
    variables = {
        name: (array.dims, array.values, {"long_name": long_name, "units": units})
        for name, (array, long_name, units) in found.items()
    }
    return xr.Dataset(variables, result.coords, result.attrs)


def machine_under_roofs(result: xr.Dataset) -> Hardware:
    """The result's machine with its varied fields applied, which must leave one set of roofs."""
    changes = {}
    for field, values in varied_fields(result).items():
        if _MOVES_A_ROOF.fullmatch(field):
            distinct = np.unique(values)
            if len(distinct) > 1:
                raise InputError(
                    f"A roofline shows one machine, but {field} takes {len(distinct)} values. "
                    f"Select one, as in .isel({values.dims[0]}=0)."
                )
            changes.update(dict.fromkeys([field], distinct.item()) if len(distinct) else {})
    return load_hardware(hardware_of(result), changes or None)


def _operand_bytes(result: xr.Dataset) -> xr.DataArray:
    m, n, k = (result[side].astype(np.float64) for side in "mnk")
    bits_a, bits_b, bits_c = (np.array([BITS[name] for name in result[f"dtype_{role}"].values]) for role in "abc")
    return result["batch"] * (m * k * bits_a + k * n * bits_b + m * n * bits_c * (1 + result["accumulate"])) / 8
