"""Do the gpu model's prologue, main loop and epilogue match those traced inside a real kernel?

The captures come from `studies/device/trace_gemm.py` on an H100. Each GEMM is one wave, so its median block stands for
the kernel. The model was fitted to whole kernel times and never saw a trace. Its correction is left out.
"""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _study import ROOT, Study

import tilecost as tc
from tilecost.plots import style

TERMS = {"launch": "launch_time", "prologue": "prologue_time", "main loop": "loop_time", "epilogue": "epilogue_time"}
study = Study(__doc__, data=ROOT / "tests/data/trace/h100")


def measured(trace, side):
    """Microseconds in each phase. What the kernel took beyond its median block counts as launch."""
    phases = tc.trace.phase_statistics(trace).p50.to_pandas() / side["clock_hz"] * 1e6
    # The traced prologue runs through the first step along k, which the model counts in the loop.
    steps = trace.payload[trace.name == "main loop"].median().item()
    first_step = phases["main loop"] / (steps - 1)
    return {
        "launch": side["microseconds"]["traced"] - phases["tile"],
        "prologue": phases["prologue"] - first_step,
        "main loop": phases["main loop"] + first_step,
        "epilogue": phases["epilogue"],
    }


def modelled(side):
    costs = tc.evaluate(tc.gemms(**side["gemm"]), "h100-sxm", model="gpu", space=side["config"], backend="numpy")
    return {phase: costs[term].item() * 1e6 for phase, term in TERMS.items()}


def draw(ax, name, times):
    places = np.arange(len(times))
    for number, source in enumerate(times.columns):
        bars = ax.barh(places + 0.4 * number - 0.2, times[source], 0.38, label=source, **style.fill(number))
        ax.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    ax.set(title=name, xlabel="time (µs)", yticks=places, yticklabels=times.index, ylim=(len(times) - 0.4, -0.6))
    ax.margins(x=0.14)
    ax.grid(False, axis="y")


tables = {}
for path in sorted(study.args.data.glob("*.npy")):
    side = json.loads(path.with_suffix(".json").read_text())
    trace = tc.read_trace(path, side)
    name = "{m} × {n} × {k}".format(**side["gemm"])
    tables[name] = times = pd.DataFrame({"traced": measured(trace, side), "gpu model": modelled(side)})
    untraced, traced = side["microseconds"]["untraced"], side["microseconds"]["traced"]
    print(f"{name}: {untraced} µs, {traced - untraced:+.2f} µs when traced, at {side['clock_hz'] / 1e9:.2f} GHz.")
if not tables:
    raise SystemExit(f"{study.args.data} holds no .npy capture.")
print("\nMicroseconds in each phase:")
print(pd.concat({name: times.T for name, times in tables.items()}).round(2))

figure, axes = plt.subplots(1, len(tables), figsize=(3 * len(tables) + 0.5, 3.3), sharey=True, squeeze=False)
for ax, (name, times) in zip(axes.flat, tables.items(), strict=True):
    draw(ax, name, times)
axes[0, 0].legend(loc="lower right")
figure.suptitle("A Triton GEMM on an H100: traced phases and the model's terms", x=0.01, ha="left")
study.save(figure, "traced_gemm")
