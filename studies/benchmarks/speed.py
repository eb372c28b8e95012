"""How many GEMMs a second does `optimize` solve, and how does that compare with DeepFlow's script?

Every figure is the public call on distinct random shapes, sides log-uniform from 16 to 32,768, minimising time: the
best of three runs on new shapes, after compilation. R is the candidates a second of DeepFlow's `tile.py`, given as
`--reference PATH`, on the same space and a sample of the same shapes. It runs on a GPU when JAX has one.
"""

import argparse
import runpy
import time
from itertools import product
from math import prod
from types import SimpleNamespace

import jax
import numpy as np

import tilecost as tc

L2_SIDES = [2**power for power in range(7, 14)]
L1_SIDES = [2**power for power in range(4, 9)]
LADDERS = {
    "deepflow-a100": (L2_SIDES, L1_SIDES),
    "tpu-v5e": ([2**power for power in range(4, 15)],),
    "a100-80gb": ([2**power for power in range(4, 15)], [2**power for power in range(4, 10)]),
}
# model, hardware, pinned axes, candidates beside the tiles, and GEMMs on a CPU and on a GPU
CASES = [
    ("deepflow", "deepflow-a100", {}, 3, 8192, 1_000_000),
    ("loopnest", "tpu-v5e", {}, 6, 65536, 1_000_000),
    ("loopnest", "a100-80gb", {}, 36, 4096, 100_000),
    ("gpu", "h100-sxm", {"kernel": "triton-pointer"}, 374, 16384, 1_000_000),
]


def random_shapes(count, seed):
    """[shape, side], all distinct."""
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(np.log(16), np.log(32769), (count + count // 4 + 8, 3))).astype(np.int64)
    first = np.unique(sides @ [2**32, 2**16, 1], return_index=True)[1]
    return sides[np.sort(first)[:count]]


def seconds_to_optimize(shapes, hardware, **options):
    gemms = tc.gemms(*shapes.T)
    started = time.perf_counter()
    tc.optimize(gemms, hardware, progress=False, **options)
    return time.perf_counter() - started


def reference_rate(path, shapes):
    """Candidates a second: each is built as the script builds it, with its caches as they fall."""
    tiled_gemm = runpy.run_path(path)["TiledGEMM"]
    core = SimpleNamespace(num_bundle=108, FMA_dims=(8, 4), dataflow="best")
    layers = [SimpleNamespace(size_per_bundle=size) for size in (2**16, 192 * 2**10, 40 * 2**20, 80 * 2**30)]
    candidates = list(product(product(L2_SIDES, repeat=3), product(L1_SIDES, repeat=3), range(3)))
    started = time.perf_counter()
    for m, n, k in shapes.tolist():
        for l2, l1, inner_loop in candidates:
            tiled_gemm(inner_loop, ((16, 16, 16), l1, l2, (m, k, n)), core, layers, 2)
    return len(shapes) * len(candidates) / (time.perf_counter() - started)


def distinct_share(shapes, ladders):
    """The share of tilings that stay distinct once clamped to the GEMM and to each other."""
    chains = np.array(list(product(*ladders)))
    extents, where = np.unique(shapes, return_inverse=True)
    distinct = [len(set(map(tuple, np.minimum.accumulate(np.minimum(chains, side), axis=1)))) for side in extents]
    return np.mean(np.prod(np.take(distinct, where).reshape(shapes.shape) / len(chains), axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reference", metavar="PATH", help="DeepFlow's tile.py")
    parser.add_argument("--gemms", type=int, metavar="N", help="GEMMs in each run")
    parser.add_argument("--small", action="store_true", help="run at a quick size")
    arguments = parser.parse_args()
    device = jax.local_devices()[0]
    print(f"JAX {jax.__version__} on {device.device_kind}\n")
    rate = None
    if arguments.reference:
        rate = reference_rate(arguments.reference, random_shapes(CASES[0][-2], 1)[: 1 if arguments.small else 6])
        print(f"R = {rate:,.0f} candidates/s\n")

    print(
        "| Model | Hardware | GEMMs | Seconds | GEMMs/s | Nominal candidates/s | Distinct | Against R | First call |"
        " One GEMM |"
    )
    print("|---" * 10 + "|")
    for model, hardware, space, others, on_cpu, on_gpu in CASES:
        count = arguments.gemms or (32 if arguments.small else on_cpu if device.platform == "cpu" else on_gpu)
        first, *lone = (
            seconds_to_optimize(shape[None], hardware, model=model, space=space) for shape in random_shapes(32, 0)
        )
        runs = [random_shapes(count, seed) for seed in (1, 2, 3)]
        seconds = min(seconds_to_optimize(shapes, hardware, model=model, space=space) for shapes in runs)
        ladders = LADDERS.get(hardware)
        nominal = others * prod(map(len, ladders or ())) ** 3 * count / seconds
        distinct = f"{distinct_share(runs[0][:4096], ladders):.1%}" if ladders else "100%"
        against = (
            ""
            if not rate
            else f"{nominal / rate:,.0f} × R"
            if model == "deepflow"
            else f"R/{rate * seconds / count:.3g} GEMMs/s"
        )
        print(
            f"| `{model}` | `{hardware}` | {count:,} | {seconds:.2f} | {count / seconds:,.0f} | {nominal:.3g} |"
            f" {distinct} | {against} | {first:.1f} s | {np.median(lone) * 1e3:.1f} ms |",
            flush=True,
        )


if __name__ == "__main__":
    main()
