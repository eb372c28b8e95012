"""The imaginary accelerator that the design studies share, a price for its variants, and random shapes."""

import numpy as np
from _study import ROOT

import tilecost as tc

NPU = ROOT / "examples" / "npu.toml"

# Round figures for illustration, not those of any process.
MM2_PER_CELL = 0.0006
MM2_PER_MIB = 1.0
MM2_PER_CORE = 1.5
MM2_PER_TB_PER_SECOND = 40.0


def area(machines):
    """Square millimetres, for a dataset in which cores, array sides, SRAM and DRAM bandwidth were varied."""
    array = MM2_PER_CELL * machines.array_rows * machines.array_columns
    sram = MM2_PER_MIB * machines.sram_capacity_bytes / 2**20
    interface = MM2_PER_TB_PER_SECOND * machines.dram_bandwidth_bytes_per_second / 1e12
    total = machines.cores * (array + sram + MM2_PER_CORE) + interface
    return total.drop_attrs(deep=False).assign_attrs(long_name="area", units="mm²")


def describe(machine):
    """One machine of such a dataset, in a line."""
    return (
        f"{machine.cores.item():2} cores of {machine.array_rows.item():3} × {machine.array_columns.item():3} "
        f"and {machine.sram_capacity_bytes.item() / 2**20:5.2f} MiB, "
        f"{machine.dram_bandwidth_bytes_per_second.item() / 1e9:4.0f} GB/s: "
        f"{machine.area.item():4.0f} mm², {machine.time.item() * 1e3:6.1f} ms"
    )


def random_gemms(count, *, smallest=16, largest=16384, multiple=1):
    """GEMMs with log-uniform sides, the same on every run."""
    sides = np.exp(np.random.default_rng(0).uniform(np.log(smallest), np.log(largest), (3, count)))
    return tc.gemms(*np.ceil(sides / multiple).astype(int) * multiple)
