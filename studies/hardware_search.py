"""What is the fastest accelerator for Llama-3-8B within 100 mm², by gradient-free search?

SciPy's differential evolution proposes a population of machines, and one call costs them all, each with its best
mappings.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from _designs import NPU, describe
from _study import Study
from scipy.optimize import differential_evolution

import tilecost as tc

BUDGET_MM2 = 100
FIELDS = {  # least, most, step
    "cores": (1, 64, 1),
    "array.rows": (16, 512, 16),
    "array.columns": (16, 512, 16),
    "sram.capacity_bytes": (2**17, 2**25, 2**17),
}

study = Study(__doc__)
gemms = tc.transformer_gemms("llama-3-8b", tokens=512)
generations = []


def cost(population):
    """The log of each machine's time; one over budget loses to all that are within it. Rows are logs of FIELDS."""
    vary = {
        field: xr.DataArray(step * np.round(np.exp(logs) / step), dims="machine")
        for logs, (field, (_, _, step)) in zip(population, FIELDS.items(), strict=True)
    }
    machines = tc.analysis.totals(tc.optimize(gemms, NPU, vary=vary, progress=False))
    generations.append(machines[["time", "area"]])
    return xr.where(machines.area <= BUDGET_MM2, np.log(machines.time), machines.area).values


bounds = np.log([limits[:2] for limits in FIELDS.values()])
settings = {"maxiter": study.size(39, 3), "popsize": study.size(20, 4), "tol": 0, "polish": False}
differential_evolution(cost, bounds, vectorized=True, updating="deferred", seed=0, **settings)

tried = xr.concat(generations, "generation", coords="all")
allowed = tried.time.where(tried.area <= BUDGET_MM2)
print(
    f"{tried.time.size:,} machines in {len(generations)} calls. The best: {describe(tried.isel(allowed.argmin(...)))}"
)

figure, ax = plt.subplots()
calls = np.arange(1, len(generations) + 1)
ax.scatter(
    np.repeat(calls, tried.sizes["machine"]), allowed * 1e3, s=6, c="#A0A0A0", lw=0, label="a machine within budget"
)
ax.step(calls, np.fmin.accumulate(allowed.min("machine").values) * 1e3, where="post", label="best so far")
ax.set(xlabel=f"generation (one call for {tried.sizes['machine']} machines)", ylabel="time (ms)", yscale="log")
ax.yaxis.set_major_formatter("{x:,.0f}")
ax.set_title(f"Searching for the fastest accelerator within {BUDGET_MM2} mm²")
ax.legend()
study.save(figure, "hardware_search")
