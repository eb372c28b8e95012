"""What do finer ladders of tile sides gain over the default powers of two?

Each row is the default ladder's optimum over the finer one's, on random shapes. A finer ladder also has every default
side, so it never loses.
"""

import warnings
from time import perf_counter

import numpy as np
from _tools import print_table
from _workloads import random_shapes
from scipy.stats import gmean

import tilecost as tc

GEMMS = 512
# The machine, its type, the level whose ladder is refined, the longest added side, and the objective.
CASES = [
    ("tpu-v5e", "bf16", "vmem", 4096, "time"),
    ("a100-80gb", "bf16", "l1", 512, "time"),
    ("a100-80gb", "bf16", "l1", 512, "energy"),
    ("gemmini", "int8", "scratchpad", 1024, "time"),
    ("gemmini", "int8", "scratchpad", 1024, "dram_bytes"),
]


def main():
    warnings.simplefilter("ignore")
    rows = []
    for name, dtype, level, longest, objective in CASES:
        gemms, axes = (
            tc.gemms(*random_shapes(GEMMS, 0).T, dtype=dtype),
            tc.models.Loopnest().axes(tc.load_hardware(name)),
        )
        default = tc.optimize(gemms, name, objective=objective)[objective].values
        for step in (16, 1):
            space = {
                axis: np.union1d(axes[axis].default, np.arange(step, longest + 1, step))
                for axis in (f"{level}_{side}" for side in "mnk")
            }
            started = perf_counter()
            finer = tc.optimize(gemms, name, space=space, objective=objective, backend="numpy", progress=False)
            seconds, gain = perf_counter() - started, default / finer[objective].values
            figures = [
                f"{gmean(gain):.3f}",
                f"{gain.max():.2f}",
                f"{np.mean(gain > 1.01):.0%}",
                f"{GEMMS / seconds:,.0f}",
            ]
            rows.append([f"`{name}`", f"`{objective}`", f"`{level}`, steps of {step} to {longest:,}", *figures])
    print_table(["Machine", "Objective", "Sides added", "Mean gain", "Most", "Gain over 1%", "GEMMs/s"], rows)


if __name__ == "__main__":
    main()
