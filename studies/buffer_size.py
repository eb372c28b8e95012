"""How much buffer does Llama-3-8B need on a TPU v5e, before more stops saving DRAM traffic?"""

import matplotlib.pyplot as plt
import numpy as np
from _study import Study

import tilecost as tc

ENOUGH = 1.1

study = Study(__doc__)
gemms = tc.transformer_gemms("llama-3-8b", tokens=[1, 128, 2048, 16384])
capacities = 2 ** np.arange(15, 31, study.size(1, 3))
curves = tc.analysis.buffer_curves(gemms, "tpu-v5e", capacities, backend="numpy", progress=False)

passes = tc.analysis.totals(curves)
for tokens in passes.tokens.values:
    traffic = passes.traffic_bytes.sel(tokens=tokens)
    enough = traffic.capacity[traffic <= ENOUGH * traffic.min()].min().item()
    print(
        f"{tokens:6} tokens: {enough / 2**20:7.2f} MiB comes within {ENOUGH - 1:.0%} "
        f"of the least traffic, {traffic.min().item() / 1e9:.1f} GB"
    )

figure, (whole, each) = plt.subplots(2, 1, figsize=(8.6, 7.6))
tc.plots.buffer_curves(passes, whole).set_title("Llama-3-8B on tpu-v5e: a whole forward pass")
prompt = curves.isel(gemm=(curves.tokens == 2048) & curves.label.isin(["q", "k", "down", "head"]))
tc.plots.buffer_curves(prompt, each).set_title("Four of its GEMMs at 2,048 tokens")
study.save(figure, "buffer_curves")
