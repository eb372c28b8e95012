"""Weight-, output- or input-stationary: which suits which shapes?

The machine is one 128 × 128 array whose folds do not overlap, so each fold pays to load, fill and drain.
"""

import matplotlib.pyplot as plt
import xarray as xr
from _designs import NPU, random_gemms
from _study import Study

import tilecost as tc

NAMED = {
    "decode": (1, 4096, 4096),
    "small batch": (32, 4096, 4096),
    "prefill": (2048, 4096, 4096),
    "attention scores": (2048, 2048, 128),
    "attention values": (2048, 128, 2048),
    "convolution": (50176, 64, 576),
    "weight gradient": (64, 576, 50176),
}

study = Study(__doc__)
hardware = tc.load_hardware(NPU, {"cores": 1, "array.overlap_folds": False})
named = tc.gemms(
    *zip(*NAMED.values(), strict=True), label=[f"{name}, {m} × {n} × {k}" for name, (m, n, k) in NAMED.items()]
)
few = tc.optimize(named, hardware, keep=["dataflow"], progress=False)
many = tc.optimize(random_gemms(study.size(5000, 40)), hardware, keep=["dataflow"], progress=False)

slowdown = many.time / many.time.min("dataflow")
longest = xr.concat([many.m, many.n, many.k], "side", coords="minimal", compat="override").argmax("side")
for dataflow in many.dataflow.values:
    ratios = slowdown.sel(dataflow=dataflow)
    wins = [
        f"{(ratios[longest == at] < 1.001).mean().item():4.0%} where {side} is longest" for at, side in enumerate("mnk")
    ]
    print(f"{dataflow}: best on {', '.join(wins)}; at worst {ratios.max().item():.1f}× the best")

figure, (top, bottom) = plt.subplots(2, 1, figsize=(9, 7.4))
tc.plots.dataflows(few, top).set_title("Dataflows on one 128 × 128 array: familiar shapes")
tc.plots.dataflows(many, bottom).set_title("Random shapes, sides from 16 to 16,384")
study.save(figure, "dataflows")
