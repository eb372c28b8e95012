"""The configs that tilecost and nvidia-matmul-heuristics pick, scored on measured times."""

import numpy as np
import pandas as pd
from _tools import HERE, ask, print_table
from scipy.stats import gmean

import tilecost as tc

DATA = HERE.parent / "data"
BLOCK = ["block_m", "block_n", "block_k"]
CONFIG = [*BLOCK, "num_stages", "num_warps"]


def nearest_configs(picks, configs):
    """A mask [pick, config] of the configs nearest to each pick, by the ratios of their entries."""
    distance = np.abs(np.log2(np.asarray(picks)[:, None] / np.asarray(configs))).sum(axis=2)
    return np.isclose(distance, distance.min(axis=1, keepdims=True))


def efficiency(times, picked):
    """The best time over the best picked time, as a geometric mean over shapes."""
    return gmean(np.nanmin(times, axis=1) / np.nanmin(np.where(picked, times, np.nan), axis=1))


def compare_picks(python):
    rows = []
    for kernel in ("pointer", "tma"):
        table, configs = (pd.read_csv(DATA / f"h200_{kernel}_{part}.csv") for part in ("times", "configs"))
        shapes, times = table[["m", "n", "k"]].to_numpy(), table[configs.config].to_numpy()
        space = {"kernel": f"triton-{kernel}"}
        best = tc.optimize(tc.gemms(*shapes.T), "h200", model="gpu", space=space, backend="numpy", progress=False)
        ours = efficiency(times, nearest_configs(np.stack([best[axis] for axis in CONFIG], axis=1), configs[CONFIG]))
        [answer] = ask(python, "nvidia", [shapes])
        theirs, setting = max(
            (efficiency(times, nearest_configs(blocks, configs[BLOCK])), setting)
            for setting, blocks in answer["blocks"].items()
        )
        rows.append([space["kernel"], str(len(shapes)), f"{ours:.3f}", f"{theirs:.3f}", setting])
    print(
        "The best measured time over that of the first pick, as a geometric mean, on H200 timings that the model was\n"
        "not fitted to. tilecost picks one of the 374 configs. The peer's block is moved to the nearest measured one\n"
        "and given its best stages and warps; its split-K and clusters have no counterpart in these timings.\n"
    )
    print_table(["Kernel", "Shapes", "tilecost", "nvidia-matmul-heuristics", "Its best setting"], rows)
