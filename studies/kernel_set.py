"""How much time is lost by serving 5,000 shapes with eight Triton kernels, instead of tuning each shape?"""

import matplotlib.pyplot as plt
from _designs import random_gemms
from _study import Study

import tilecost as tc

MARKERS = "os^Dv<P*"

study = Study(__doc__)
gemms = random_gemms(study.size(5000, 30), multiple=16)
space = {"kernel": "triton-tma"}
costs = tc.evaluate(gemms, "h100-sxm", model="gpu", space=space, outputs=["time"], progress=False)
kernels = tc.analysis.kernel_set(costs, study.size(8, 3), relative=True)

print(f"Mean slowdown against the best of {costs.time[0].size} configs, and the least that any set could have:")
for size, loss, floor in zip(kernels.set_size.values, kernels.loss.values, kernels.loss_floor.values, strict=True):
    print(f"  {size} kernels: {loss:6.1%} ({floor:.1%})")
columns = ["block_m", "block_n", "block_k", "num_stages", "num_warps", "split_k", "gemms_served"]
table = kernels[columns].to_dataframe()[columns]
print(table.to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(12.5, 4.8), width_ratios=(2, 3))
tc.plots.kernel_set(kernels, left).set_title(f"{gemms.sizes['gemm']:,} random shapes on h100-sxm")
for config, row in table.iterrows():
    served = kernels.isel(gemm=kernels.assigned == config)
    name = f"{row.block_m} × {row.block_n} × {row.block_k}, {row.num_stages} stages"
    name += f", split {row.split_k}" if row.split_k > 1 else ""
    right.scatter(served.m * served.n, served.k, s=9, marker=MARKERS[config], ec="black", lw=0.1, label=name)
right.set(xscale="log", yscale="log", xlabel="m × n (elements)", ylabel="k (elements)", title="Which shape takes which")
right.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=2)
study.save(figure, "kernel_set")
