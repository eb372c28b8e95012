"""How close are the snitch model's cycles and FPU utilisation to RTL simulation?

The runs are those of github.com/opencompl/riscv-paper-experiments at efc57379, which accompanies Lopoukhine et al.,
CGO 2025. They state no licence, so they are not in the project. --data names a CSV of them with the columns dataset,
stage, M, N, K, interleave_factor, cycles and fpu_utilisation.
"""

import pandas as pd
import xarray as xr
from _study import ROOT, Study

import tilecost as tc

path = Study(__doc__, data=ROOT.parent / "shared/snitch/snitch_matmul_cycles.csv").args.data
if not path.exists():
    print(f"Skipped: the RTL runs are other people's data, and {path} is absent. Give their file with --data.")
    raise SystemExit

runs = pd.read_csv(path)
runs = runs[(runs.dataset == "2026-03") & runs.stage.str.match("full|[2-5]")]
space = {"interleave": xr.DataArray(runs.interleave_factor.to_numpy(), dims="gemm")}
gemms = tc.gemms(runs.M, runs.N, runs.K, dtype="fp64")
costs = tc.evaluate(gemms, "snitch", model="snitch", space=space, backend="numpy")
ratios = {
    "cycles": costs.cycles.values / runs.cycles,
    "FPU utilisation": costs.fpu_utilization.values / runs.fpu_utilisation,
    "cycles taken as m·n·k": runs.M * runs.N * runs.K / runs.cycles,
}
print(f"Absolute error in percent, over {len(runs)} runs:")
print((100 * (pd.DataFrame(ratios) - 1).abs()).agg(["mean", "max"]).T.round(2))
