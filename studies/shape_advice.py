"""Which sizes fall off a cliff, and which shapes run faster when padded?"""

import matplotlib.pyplot as plt
import numpy as np
from _study import Study

import tilecost as tc

AWKWARD = {
    "GPT-2's vocabulary head": (2048, 50257, 768),
    "its gradient": (2048, 768, 50257),
    "an MLP of 8/3 the width": (2048, 10923, 4096),
    "a prime cube": (4099, 4099, 4099),
    "an aligned cube": (4096, 4096, 4096),
}

study = Study(__doc__)
sweep = tc.gemms(np.arange(16, 4097, study.size(16, 64)), 4096, 4096)
one_kernel = {"block_m": 128, "block_n": 256, "block_k": 64, "num_stages": 3, "num_warps": 8}
figure, axes = plt.subplots(2, 1, figsize=(8.5, 7.4), sharey=True)
for ax, (name, block) in zip(axes, {"one 128 × 256 block": one_kernel, "the best block": {}}.items(), strict=True):
    space = {"kernel": "triton-tma", **block}
    best = tc.optimize(sweep, "h100-sxm", model="gpu", space=space, backend="numpy", progress=False)
    found = tc.analysis.cliffs(best, threshold=0.1)
    steps = [f"{before} (+{jump - 1:.0%})" for before, jump in zip(found.before.values, found.jump.values, strict=True)]
    print(f"With {name}, m × 4096 × 4096 has cliffs after m = {', '.join(steps) or 'none'}")
    tc.plots.staircase(best, ax, threshold=0.1).set_title(f"m × 4096 × 4096 on h100-sxm: a Triton kernel with {name}")
study.save(figure, "wave_staircase")

gemms = tc.gemms(*zip(*AWKWARD.values(), strict=True), label=list(AWKWARD))
for row in tc.analysis.shape_advice(gemms, "h100-sxm", backend="numpy", progress=False).to_dataframe().itertuples():
    padded = f"pad to {row.padded_m} × {row.padded_n} × {row.padded_k} for {row.speedup:.2f}× the speed"
    print(f"{row.label}, {row.m} × {row.n} × {row.k}: {padded if row.speedup > 1 else 'leave it'}")
