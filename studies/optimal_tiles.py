"""Which tiles are best on an A100, over 10,000 shapes?

The shapes are a grid of m and n from 16 to 16,384, with k = 4,096.
"""

import matplotlib.pyplot as plt
import numpy as np
from _study import Study

import tilecost as tc

study = Study(__doc__)
sides = np.geomspace(16, 16384, study.size(100, 6)).round()
m, n = np.meshgrid(sides, sides, indexing="ij")
best = tc.optimize(tc.gemms(m.ravel(), n.ravel(), 4096), "a100-80gb", progress=False)

tiles = best.to_dataframe()[["l1_m", "l1_n"]].value_counts(normalize=True)
print(f"{len(tiles)} different l1 tiles win over {m.size:,} shapes. The commonest, m × n:")
for (tile_m, tile_n), share in tiles.head(5).items():
    print(f"  {tile_m:3} × {tile_n:3}: {share:.0%}")
for resource, share in best.bound.to_series().value_counts(normalize=True).items():
    print(f"{resource} limits {share:.0%} of the shapes")

figure, axes = plt.subplots(2, 2, figsize=(10, 8), sharex=True, sharey=True)
panels = {
    "Best l1 tile along m (elements)": best.l1_m,
    "Best l1 tile along n (elements)": best.l1_n,
    "Limit": best.bound,
}
for ax, (name, values) in zip(axes.flat, panels.items(), strict=False):
    kinds, codes = np.unique(values, return_inverse=True)
    colours = plt.get_cmap("viridis", len(kinds))
    mesh = ax.pcolormesh(sides, sides, codes.reshape(m.shape), cmap=colours, vmin=-0.5, vmax=len(kinds) - 0.5)
    figure.colorbar(mesh, ax=ax).set_ticks(range(len(kinds)), labels=kinds)
    ax.set_title(name)
mesh = axes[1, 1].pcolormesh(sides, sides, 100 * best.peak_fraction.values.reshape(m.shape), vmin=0, vmax=100)
figure.colorbar(mesh, ax=axes[1, 1])
axes[1, 1].set_title("Share of the datasheet peak (%)")
ticks = [16, 64, 256, 1024, 4096, 16384]
for ax in axes.flat:
    ax.set(xscale="log", yscale="log", xlim=(16, 16384), ylim=(16, 16384), xlabel="n (elements)", ylabel="m (elements)")
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.grid(False)
    ax.label_outer()
figure.suptitle(f"{m.size:,} bf16 GEMMs with k = 4,096 on a100-80gb (loopnest)")
study.save(figure, "optimal_tiles")
