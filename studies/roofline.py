"""Where do Llama-3-8B's GEMMs sit on an A100's roofline, from one token to a long prompt?"""

from _study import Study

import tilecost as tc

study = Study(__doc__)
gemms = tc.transformer_gemms("llama-3-8b", tokens=[1, 16, 128, 2048])
best = tc.optimize(gemms, "a100-80gb", backend="numpy", progress=False)

passes = tc.analysis.totals(best)
by_limit = tc.analysis.totals(best, by="bound")
for tokens in passes.tokens.values:
    one, share = passes.sel(tokens=tokens), by_limit.time_share.sel(tokens=tokens)
    print(
        f"{tokens:5} tokens: {one.time.item() * 1e3:6.1f} ms at {(one.flops / one.time).item() / 1e12:5.1f} TFLOP/s, "
        f"{share.max().item():.0%} of it limited by {share.idxmax().item()}"
    )
print(passes.note)

ax = tc.plots.roofline(best)
ax.set_title("Llama-3-8B on an A100 80GB: each weight GEMM at its best tiling")
study.save(ax, "roofline")
