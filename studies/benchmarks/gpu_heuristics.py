"""How many shapes a second does `optimize` tune over the 374 Triton configs, beside nvidia-matmul-heuristics?

The peer runs in its own environment, made with `python -m venv DIR && DIR/bin/pip install nvidia-matmul-heuristics`
and given as `--peer DIR/bin/python`. Both sides tune distinct bf16 shapes for an H100, are warmed up first, and
report their best of three runs, each on new shapes. Both give `--top` configs a shape. The peer runs with
each of its targets in two modes: ranking candidates by its performance model, as tilecost does, and by its rules alone.
"""

import argparse
import json
import os
import subprocess
import sys
import timeit
from functools import partial
from itertools import product

RUNS = 4  # the first warms up
PEER_SHAPES = 4000
PEER_TARGETS = ("GENERIC", "NVFUSER", "CUTLASS", "TRITON", "CUTLASS3")
PEER_MODES = {"model": "PERF_MODEL_BASED_AUTO_TUNING", "rules": "NONE"}


def rate(run, shapes):
    """Shapes a second. No shape is given twice, so that no side gains by remembering."""
    seconds = [timeit.timeit(partial(run, shapes[start::RUNS]), number=1) for start in range(RUNS)]
    return len(shapes) / RUNS / min(seconds[1:])


def peer_rate(python, mode, target, shapes, top):
    command = [python, __file__, "--as-peer", mode, target, "--top", str(top)]
    return float(subprocess.check_output(command, input=json.dumps(shapes.tolist()), text=True).split()[-1])


def answer_as_peer(mode, target, shapes, top):
    import nvMatmulHeuristics as peer

    flags = peer.NvMatmulHeuristicsFlags[PEER_MODES[mode]]
    heuristics = peer.NvMatmulHeuristicsInterface(peer.NvMatmulHeuristicsTarget[target], precision="TST", flags=flags)
    gpu, layout = heuristics.createHardwareDescriptor(), peer.NvMatmulHeuristicsMatmulLayout.TN_ROW_MAJOR
    heuristics.setHardwarePredefinedGpu(gpu, peer.NvMatmulHeuristicsNvidiaGpu.H100_SXM)
    heuristics.loadInternalDiscoverySet(layout, gpu)

    def run(some):
        return [heuristics.get_with_mnk(*shape, layout, top, gpu) for shape in some]

    print(rate(run, shapes) if all(run([(128, 128, 128)])) else 0, flush=True)
    os._exit(0)  # version 0.1.0.27 crashes in its destructor


def own_rate(shapes, kernel, backend, top):
    import tilecost as tc

    options = {"model": "gpu", "space": {"kernel": kernel}, "backend": backend, "top": top, "progress": False}
    return rate(lambda some: tc.optimize(tc.gemms(*some.T), "h100-sxm", **options), shapes)


def random_shapes(count):
    import numpy as np

    rng = np.random.default_rng(0)
    sides = np.exp(rng.uniform(np.log([1, 8, 8]), np.log([16384, 1024, 1024]), (2 * count, 3))).astype(int)
    return rng.permutation(np.unique(sides * [1, 16, 16], axis=0))[:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has nvidia-matmul-heuristics")
    parser.add_argument("--top", type=int, default=1, metavar="K", help="configs for each shape (default: 1)")
    parser.add_argument("--small", action="store_true", help="run at a quick size")
    parser.add_argument("--as-peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        answer_as_peer(*arguments.as_peer, json.load(sys.stdin), arguments.top)

    shapes, fastest = random_shapes(100 if arguments.small else 80_000), {}
    for mode, target in product(PEER_MODES if arguments.peer else (), PEER_TARGETS):
        theirs = peer_rate(arguments.peer, mode, target, shapes[:PEER_SHAPES], arguments.top)
        fastest[mode] = max(theirs, fastest.get(mode, 0))
        print(f"{f'peer by {mode}, {target}':32}{theirs:10,.0f} shapes/s")
    for kernel in ("triton-pointer", "triton-tma"):
        for backend, count in (("jax", None), ("numpy", PEER_SHAPES)):
            own = own_rate(shapes[:count], kernel, backend, arguments.top)
            ratios = "".join(f"{own / theirs:8.1f} × its fastest by {mode}" for mode, theirs in fastest.items())
            print(f"{f'tilecost, {kernel}, {backend}':32}{own:10,.0f} shapes/s{ratios}")


if __name__ == "__main__":
    main()
