"""How many GEMMs a second does `optimize` solve, and how does that compare with another release?

Every figure is the public call on distinct random shapes, minimising time. Each tool has a process of its own, and
they take turns, so that a machine whose speed drifts slows all alike. A rate is the best of several runs on new shapes,
after a first that compiles. One GEMM is the median of 41 calls with default settings. It runs on a GPU when JAX has
one, and then leaves out all outputs but the time.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack
from itertools import product
from math import prod
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

from _tools import HERE, print_table
from _workloads import WORKLOADS, optimize, random_shapes, table_of

from tilecost.sweep.search import winners
from tilecost.sweep.search.bounded.block import Block
from tilecost.sweep.search.chains import distinct_candidates

LONE_CALLS = 41


def timer_in(stack, python):
    """A function that times a search in a process of that Python."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(subprocess.Popen([python, HERE / "run_speed.py"], **pipes))

    def seconds(name, count, seed, **options):
        print(json.dumps([name, count, seed, options]), file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return seconds


def rates(name, runs, rounds):
    """GEMMs a second for each (timer, GEMMs, options)."""
    seconds = [[timer(name, count, seed, **options) for timer, count, options in runs] for seed in range(rounds + 1)]
    return [count / min(times[1:]) for (_, count, _), times in zip(runs, zip(*seconds, strict=True), strict=True)]


def lone_calls(name, timers):
    seconds = [[timer(name, 1, seed) for timer in timers] for seed in range(LONE_CALLS)]
    return [median(times) for times in zip(*seconds, strict=True)]


def candidates(name, count):
    """The means for a GEMM: nominal and distinct candidates, sets that were bounded, and candidates costed."""
    with ExitStack() as stack:
        chosen = stack.enter_context(patch.object(winners, "strategy_for", wraps=winners.strategy_for))
        spies = [
            stack.enter_context(patch.object(Block, method, autospec=True, side_effect=getattr(Block, method)))
            for method in ("bounded", "costs")
        ]
        optimize(name, table_of(name, count, 1), backend="numpy")
    problem, goal, _ = chosen.call_args.args
    distinct = distinct_candidates(problem, goal).mean()
    sets, costed = (sum(len(call.args[1]) for call in spy.call_args_list) / count for spy in spies)
    return prod(problem.shape(goal.reduced_dims(problem))), distinct, sets, costed or distinct


def reference_rate(path, shapes):
    """Candidates a second: each is built as DeepFlow's script builds it, with its caches as they fall."""
    tiled_gemm = runpy.run_path(path)["TiledGEMM"]
    core = SimpleNamespace(num_bundle=108, FMA_dims=(8, 4), dataflow="best")
    layers = [SimpleNamespace(size_per_bundle=size) for size in (2**16, 192 * 2**10, 40 * 2**20, 80 * 2**30)]
    l2_tiles, l1_tiles = (product([2**power for power in powers], repeat=3) for powers in (range(7, 14), range(4, 9)))
    listed = list(product(l2_tiles, l1_tiles, range(3)))
    started = time.perf_counter()
    for m, n, k in shapes.tolist():
        for l2, l1, inner_loop in listed:
            tiled_gemm(inner_loop, ((16, 16, 16), l1, l2, (m, k, n)), core, layers, 2)
    return len(shapes) / (time.perf_counter() - started)


def three_digits(number):
    return f"{float(f'{number:.3g}'):,.{0 if number >= 100 else 1}f}" if number < 1e9 else f"{number:.1e}"


def row_of(name, ours, theirs, arguments, *, on_a_gpu):
    workload, rounds = WORKLOADS[name], 1 if arguments.small else 4
    count = 32 if arguments.small else workload.gemms_on_a_gpu if on_a_gpu else workload.gemms
    runs = [
        (ours, count, {"backend": "jax"}),
        (ours, count, {"backend": "jax", "outputs": []} if on_a_gpu else {"backend": "numpy"}),
    ]
    is_compared = theirs and workload.gemms_if_visited >= 0
    runs += [(theirs, count if on_a_gpu else min(workload.gemms_if_visited or count, count), {})] if is_compared else []
    first, second, *other = rates(name, runs, rounds)
    timers = [ours, theirs] if is_compared and not workload.gemms_if_visited else [ours]
    lone, *other_lone = lone_calls(name, timers)
    return [
        name,
        f"{count:,}",
        *map(three_digits, (first, second)),
        *(
            [three_digits(other[0]), f"{three_digits((second if on_a_gpu else first) / other[0])} ×"]
            if other
            else ["", ""]
        ),
        f"{lone * 1e3:.1f} ms",
        f"{other_lone[0] / lone:.1f} ×" if other_lone else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", metavar="PYTHON", help="a Python that has another release installed")
    parser.add_argument("--reference", metavar="PATH", help="DeepFlow's tile.py")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="time the searches with such a name")
    parser.add_argument("--small", action="store_true", help="run at a quick size")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # two processes may share a GPU
    import jax

    device = jax.local_devices()[0]
    on_a_gpu = device.platform != "cpu"
    names = [name for name in WORKLOADS if any(word in name for word in arguments.only)]
    names = [name for name in names if WORKLOADS[name].gemms_on_a_gpu or not on_a_gpu]
    print(f"JAX {jax.__version__} on {device.device_kind}\n")
    with ExitStack() as stack:
        ours, theirs = (python and timer_in(stack, python) for python in (sys.executable, arguments.against))
        rows = [row_of(name, ours, theirs, arguments, on_a_gpu=on_a_gpu) for name in names]
    second = "With `outputs=[]`" if on_a_gpu else "On NumPy"
    print_table(["Search", "GEMMs", "GEMMs/s on JAX", second, "The other", "Ratio", "One GEMM", "Ratio"], rows)
    if not on_a_gpu:
        counts = [[name, *map(three_digits, candidates(name, 32 if arguments.small else 512))] for name in names]
        print_table(["Search", "Nominal", "Distinct", "Sets bounded", "Candidates costed"], counts)
    if arguments.reference:
        rate = reference_rate(arguments.reference, random_shapes(512, 1)[: 1 if arguments.small else 6])
        print(f"DeepFlow's script solves {rate:.2f} GEMMs a second on the space of `deepflow`.")


if __name__ == "__main__":
    main()
