"""How much do the tiles of one GEMM matter, and what does each byte of buffer buy it?"""

import numpy as np
from _designs import NPU
from _study import Study

import tilecost as tc

study = Study(__doc__)
gemm = tc.gemms(2048, 14336, 4096)
sides = np.unique(16 * np.geomspace(1, 256, study.size(33, 5)).round())
space = {"sram_m": sides, "sram_n": sides, "sram_k": [128, 512, 4096], "dataflow": "ws"}
costs = tc.evaluate(
    gemm, NPU, space=space, outputs=["time", "dram_bytes", "sram_needed_bytes"], backend="numpy", progress=False
)

times = costs.time.values[costs.feasible.values]
print(f"{len(times):,} of {costs.time.size:,} mappings fit. The best takes {times.min() * 1e3:.2f} ms.")
slowdown = times / times.min()
print(f"{np.mean(slowdown < 1.1):.1%} are within 10% of it, and the median takes {np.median(slowdown):.1f}× as long.")
study.save(tc.plots.landscape(costs), "tile_landscape")

front = tc.analysis.pareto_front(costs, ["sram_needed_bytes", "dram_bytes"])
print(f"{front.sizes['point']} mappings trade SRAM against DRAM traffic, among them:")
for point in np.linspace(0, front.sizes["point"] - 1, 5).astype(int):
    one = front.isel(point=point)
    print(
        f"  tile {one.sram_m.item():4} × {one.sram_n.item():4} × {one.sram_k.item():4}: "
        f"{one.sram_needed_bytes.item() / 1024:6,.0f} KiB, {one.dram_bytes.item() / 1e9:5.2f} GB"
    )
study.save(tc.plots.pareto(costs, x="sram_needed_bytes", y="dram_bytes"), "mapping_front")
