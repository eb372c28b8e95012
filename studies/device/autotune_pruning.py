"""How much tuning time does the pruning function save in `triton.autotune`, and what performance does it cost?

Each shape is tuned twice, over all 374 configs and with pruning. Tuning time is the wall time of the first call:
pruning, benchmarking and the final launch. Kernels are compiled beforehand and benchmarks are short, both of which
favour the full list; with --cold, each tuning compiles from an empty cache and uses Triton's own benchmark lengths.
The picks are then timed again among all configs, as measure.py times them. No shape is in the H100's fitted data.
"""

import argparse
import csv
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import _shapes
import numpy as np
import pandas as pd
import torch
import triton
from _cases import DATA, TMA, TRITON_KERNELS, Case, Config, crossed, measured_configs
from _launching import GEMMS, launch, operands
from _timing import Bench
from triton.tools.tensor_descriptor import TensorDescriptor

import tilecost as tc

SHORT_BENCHMARK = partial(triton.testing.do_bench, warmup=2, rep=10)  # milliseconds; Triton's own are 25 and 100
GROUP_M = 8
SIDES = ("BLOCK_M", "BLOCK_N", "BLOCK_K")
COLUMNS = ("name", "m", "n", "k", "kernel", "cold", "full_seconds", "pruned_seconds", "pruning_seconds")
COLUMNS += ("full_pick", "pruned_pick", "full_microseconds", "pruned_microseconds", "best_microseconds")


def unfitted_shapes(count, seed):
    tables = (path for path in DATA.glob("h100_*.csv") if not path.stem.endswith("configs"))
    fitted = {shape for path in tables for shape in pd.read_csv(path)[["m", "n", "k"]].itertuples(index=False)}
    shapes = _shapes.mixed(random.Random(seed), count, count, kind=_shapes.unseen_layer_shape)
    return [shape for shape in shapes if shape[-3:] not in fitted][:count]


def set_descriptor_blocks(arguments):
    block_m, block_n, block_k = (arguments[side] for side in SIDES)
    for name, block in {"A": [block_m, block_k], "W": [block_n, block_k], "C": [block_m, block_n]}.items():
        arguments[name].block_shape = block


def autotune(kernel, function, tensors, **options):
    """The wall time of the first call of an autotuned kernel, and the config that it chose."""
    (m, k), n = tensors[0].shape, len(tensors[1])
    hook = set_descriptor_blocks if kernel == TMA else None
    configs = [
        triton.Config(dict(zip(SIDES, c[:3], strict=True)), c.num_warps, c.num_stages, pre_hook=hook)
        for c in measured_configs()
    ]
    if kernel == TMA:
        tensors = [TensorDescriptor.from_tensor(tensor, [1, 1]) for tensor in tensors]
    tuned = triton.autotune(configs, key=["M", "N", "K"], **options)(function)
    torch.cuda.synchronize()
    start = time.perf_counter()
    tuned[lambda meta: (triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"]),)](
        *tensors, m, n, k, GROUP_M, SPLIT=False
    )
    torch.cuda.synchronize()
    best = tuned.best_config
    return time.perf_counter() - start, Config(*best.kwargs.values(), best.num_stages, best.num_warps)


def autotune_cold(kernel, function, tensors, **options):
    with tempfile.TemporaryDirectory() as empty, triton.knobs.cache.scope():
        triton.knobs.cache.dir = empty
        uncompiled = triton.jit(function.fn, do_not_specialize=function.do_not_specialize)
        return autotune(kernel, uncompiled, tensors, **options)


def compare(shape, kernel, pruner, stopwatch, cold):
    pruning_seconds = []

    def timed_pruner(*args, **kwargs):
        start = time.perf_counter()
        kept = pruner(*args, **kwargs)
        pruning_seconds.append(time.perf_counter() - start)
        return kept

    tensors, configs = operands(shape), measured_configs()
    tune = autotune_cold if cold else partial(autotune, do_bench=SHORT_BENCHMARK)
    pruned_seconds, pruned = tune(kernel, GEMMS[kernel], tensors, prune_configs_by={"early_config_prune": timed_pruner})
    full_seconds, full = tune(kernel, GEMMS[kernel], tensors)
    durations = stopwatch.medians([partial(launch, kernel, config, *tensors) for config in configs])
    picks = [configs.index(config) for config in (full, pruned)]
    return (
        *(shape.name, *shape[-3:], kernel, int(cold)),
        *(f"{seconds:.4f}" for seconds in (full_seconds, pruned_seconds, *pruning_seconds)),
        *(f"c{pick}" for pick in picks),
        *(f"{duration:.2f}" for duration in (*(durations[pick] for pick in picks), min(durations))),
    )


def summarize(path):
    for (cold, kernel), rows in pd.read_csv(path).groupby(["cold", "kernel"]):
        speedup, kept = rows.full_seconds / rows.pruned_seconds, rows.full_microseconds / rows.pruned_microseconds
        print(
            f"{kernel}, {len(rows)} shapes{', cold' * cold}: {rows.full_seconds.sum() / rows.pruned_seconds.sum():.1f}"
            f" times less tuning time (least {speedup.min():.1f}), at {np.exp(np.log(kept).mean()):.1%} of the full"
            f" list's performance (least {kept.min():.1%}); pruning takes {1e3 * rows.pruning_seconds.median():.1f} ms"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="a new .csv file")
    parser.add_argument("--hardware", default="h100-sxm")
    parser.add_argument("--shapes", type=int, default=20, help="how many, each tuned for both kernels")
    parser.add_argument("--cold", type=int, default=0, metavar="N", help="also tune N of those cases from cold")
    arguments = parser.parse_args()
    shapes, pruner = unfitted_shapes(arguments.shapes, "autotune"), tc.export.triton_pruner(arguments.hardware)
    cases = crossed(shapes[:1], TRITON_KERNELS, measured_configs())
    runs = [Case(shape, kernel) for shape in shapes for kernel in TRITON_KERNELS]
    with Bench(cases) as bench, arguments.output.open("x", newline="", buffering=1) as file:
        if not all(map(bench.resources, cases)):
            raise SystemExit("Error: this GPU cannot run all 374 configs.")
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(COLUMNS)
        for cold, some in ((False, runs), (True, runs[: arguments.cold])):
            rows.writerows(compare(shape, kernel, pruner, bench.stopwatch, cold) for shape, kernel, _ in some)
    summarize(arguments.output)


if __name__ == "__main__":
    main()
