"""How much does the order of a kernel's blocks change what it reads from DRAM?

Blocks that run together share their rows of A and columns of B through L2, so a wave that covers a square of C reads
less than one that covers a strip. The figure shows the four orders on a small grid, with waves of 16 blocks.
"""

import matplotlib.pyplot as plt
from _study import Study

import tilecost as tc

study = Study(__doc__)

tile = {"block_m": 128, "block_n": 128, "block_k": 64, "num_stages": 4, "num_warps": 4, "kernel": "triton-tma"}
orders = {"raster": list(tc.grid.RASTERS), "group_m": [1, 4, 8, 16]}
costs = tc.evaluate(tc.gemms(4000, 28672, 4096), "h100-sxm", model="gpu", space=tile | orders, backend="numpy")
costs = costs.isel(gemm=0)
print("4000 × 28672 × 4096 in bf16, in 128 × 128 tiles on an H100.\n\nDRAM reads in MB:")
print((costs.dram_read_bytes / 1e6).to_pandas().round().astype(int).T)
print("\nTime in µs:")
print((costs.time * 1e6).to_pandas().round().astype(int).T)

figure, axes = plt.subplots(2, 2, figsize=(11, 10))
for ax, raster in zip(axes.flat, tc.grid.RASTERS, strict=True):
    small = {"m": 1220, "n": 840, "block_m": 128, "block_n": 128, "raster": raster, "group_m": 4}
    tc.plots.launch_grid(small, ax, wave_size=16)
study.save(figure, "launch_order")
