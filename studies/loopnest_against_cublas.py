"""How close is the best time of `loopnest` to cuBLAS on an H100?

Four figures of h100-sxm are fitted: the launch overhead, the achievable parts of the peak and of DRAM bandwidth, and
an effective L2 rate. This repeats the fit on a grid of machines, in one call. It then scores the shipped specs, over
the default space, on the shapes of the fit and on shapes that the fit never saw.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from _study import ROOT, Study

import tilecost as tc

study = Study(__doc__, public=ROOT.parent / "shared" / "measurements" / "public")
DATA = ROOT / "studies" / "data"

MACHINES = {
    "array.achievable_fraction": [0.75, 0.8, 0.85],  # no higher: the fastest GEMM measured reached 0.84
    "dram.achievable_fraction": [0.8, 0.85, 0.9],
    "l2.bandwidth_bytes_per_second": ["6 TB/s", "9 TB/s", "12 TB/s", "15 TB/s"],
}
LAUNCH = xr.DataArray(np.arange(2.0, 4.0, 0.05) * 1e-6, dims="launch")
# The tiles that matter for time, which keep the fit quick.
FIT_SPACE = {"l2_m": [1024, 16384], "l2_n": [1024, 16384], "l2_order": "mnk", "l1_k": 64}


def timed(rows, seconds, most=None):
    rows = rows.assign(seconds=seconds)
    rows = rows.sample(min(len(rows), study.size(most or len(rows), 6)), random_state=0)
    return tc.gemms(
        rows.m, rows.n, rows.k, batch=rows.get("batch", 1), dtype=rows.get("dtype", "bf16"), measured_time=rows.seconds
    )


def cublas_column(name):
    rows = pd.read_csv(DATA / name, usecols=["m", "n", "k", "cublas"])
    return timed(rows, rows.cublas * 1e-6)


def cublas_rows(name, query):
    rows = pd.read_csv(DATA / name).query(query)
    return timed(rows, rows.microseconds * 1e-6, most=300)


def mean_error(predicted, gemms):
    return abs(predicted / gemms.measured_time - 1).mean("gemm")


fitted_on = cublas_column("h100_tma_times.csv")
grid = tc.optimize(fitted_on, "h100-sxm", space=FIT_SPACE, vary=MACHINES, backend=study.size("jax", "numpy"))
errors = mean_error(grid.time - grid.launch_time + LAUNCH, fitted_on).assign_coords(launch=LAUNCH)
best = errors.isel(errors.argmin(...))
print("The best machine of the grid:", ", ".join(f"{name} {float(best[name]):.3g}" for name in errors.dims))

cases = [
    ("h100-sxm", "bf16, the shapes of the fit", fitted_on),
    ("h100-sxm", "bf16, held out", cublas_column("h100_more_tma_times.csv")),
    ("h100-sxm", "bf16, batched, held out", cublas_rows("h100_cublas.csv", "batch > 1")),
    ("h100-sxm", "fp8, held out", cublas_rows("h100_cublas.csv", "dtype == 'fp8'")),
    ("h100-sxm", "bf16, unaligned sides, held out", cublas_rows("h100_cublas.csv", "name == 'unaligned'")),
    ("h200", "bf16, held out", cublas_rows("h200_cublas.csv", "dtype == 'bf16' and name == 'random'")),
]
for device, hardware in {"a100": "a100-80gb", "h200": "h200", "b200": "b200", "l40s": "l40s"}.items():
    if (path := study.args.public / f"aiconfigurator_{device}.csv").exists():
        rows = pd.read_csv(path).query("dtype == 'bf16'")
        rows = rows.drop(rows.sample(300, random_state=0).index)  # the rows behind these specs' own fitted figures
        cases.append((hardware, "bf16, AIConfigurator, held out", timed(rows, rows.seconds, most=300)))

_, ax = plt.subplots(figsize=(6, 5))
print(f"\n{'hardware':10} {'GEMMs':32} {'rows':>4}  mean error  median ratio")
for position, (hardware, kind, gemms) in enumerate(cases):
    time = tc.optimize(gemms, hardware, space=study.size(None, FIT_SPACE), backend=study.size("jax", "numpy")).time
    ratio = float((time / gemms.measured_time).median())
    print(f"{hardware:10} {kind:32} {time.size:4}  {float(mean_error(time, gemms)):10.1%}  {ratio:12.2f}")
    if position < 2:
        ax.scatter(gemms.measured_time * 1e6, time * 1e6, s=10, marker="ox"[position], label=kind)
ax.axline((10, 10), (100, 100), color="grey", linewidth=0.8, zorder=0)
ax.set(xscale="log", yscale="log", xlabel="cuBLAS on an H100 (µs)", ylabel="best time of loopnest (µs)")
ax.legend()
study.save(ax, "loopnest_against_cublas")
