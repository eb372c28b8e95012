"""How far is DeepFlow's traffic from the exact count?

Both models cost the same random shapes, each under one random tiling that fits an A100 and one loop order at both
levels, on one core and with 2-byte partial sums, as DeepFlow assumes.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from _study import Study

import tilecost as tc

study = Study(__doc__)
rng, count = np.random.default_rng(0), study.size(20_000, 400)
gemms = tc.gemms(*np.exp(rng.uniform(np.log(128), np.log(32768), (3, count))).astype(int), dtype_acc="bf16")
tiles = {
    f"{level}_{side}": xr.DataArray(2 ** rng.integers(*powers, count), dims="gemm")
    for level, powers in {"l2": (7, 14), "l1": (4, 9)}.items()
    for side in "mnk"
}
order = xr.DataArray(rng.choice(["mnk", "mkn", "nmk", "nkm", "kmn", "knm"], count), dims="gemm")
theirs = tc.evaluate(gemms, "deepflow-a100", model="deepflow", space=tiles | {"order": order})
exact = tc.evaluate(
    gemms, "deepflow-a100", space=tiles | {"l2_order": order, "l1_order": order, "dataflow": "os"}, vary={"cores": 1}
)
theirs, exact = (costs.isel(gemm=theirs.feasible) for costs in (theirs, exact))

compulsory = 2 * (exact.m * exact.k + exact.k * exact.n + exact.m * exact.n)
print(
    f"Of {exact.sizes['gemm']:,} tilings that fit, DeepFlow's DRAM traffic is below the compulsory traffic in", end=" "
)
print(f"{(theirs.dram_bytes < compulsory).mean().item():.0%}.")

figure, panels = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True)
for ax, level in zip(panels, ("dram", "l2"), strict=True):
    ratio = theirs[f"{level}_bytes"] / exact[f"{level}_bytes"]
    low, median, high = np.percentile(ratio, [5, 50, 95])
    print(f"{level}: DeepFlow / exact is {low:.2f}, {median:.2f} and {high:.2f} at the 5th, 50th and 95th percentile")
    ax.scatter(exact[f"{level}_bytes"], ratio, s=4, alpha=0.25, linewidths=0)
    ax.axhline(1, color="black", linewidth=1)
    ax.set(xscale="log", yscale="log", xlabel=f"exact {level.upper()} traffic (bytes)")
    ax.set_title(f"{level.upper()}: median ratio {median:.2f}")
panels[0].set_ylabel("DeepFlow's traffic / exact traffic")
study.save(figure, "deepflow_errors")
