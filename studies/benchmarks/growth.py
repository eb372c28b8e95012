"""From 10,000 to 1,000,000 GEMMs, does time grow linearly, and memory only by the result?

Each size runs in a new process, after compilation. Memory is the process's peak resident size, imports included.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from _workloads import random_shapes

import tilecost as tc


def measure(count, hardware):
    tc.optimize(tc.gemms(*random_shapes(4096, 0).T), hardware, backend="jax")
    gemms = tc.gemms(*random_shapes(count, 1).T)
    started = time.perf_counter()
    best = tc.optimize(gemms, hardware, backend="jax", progress=False)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak, best.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hardware", default="tpu-v5e")
    parser.add_argument("--gemms", type=int, nargs="+", default=[10_000, 100_000, 1_000_000], metavar="N")
    arguments = parser.parse_args()
    print("| Hardware | GEMMs | Seconds | µs a GEMM | Peak memory | Result | Peak less result |\n" + "|---" * 7 + "|")
    for count in arguments.gemms:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, peak, result = process.submit(measure, count, arguments.hardware).result()
        sizes = " | ".join(f"{size / 1e6:,.0f} MB" for size in (peak, result, peak - result))
        print(f"| `{arguments.hardware}` | {count:,} | {seconds:.2f} | {seconds / count * 1e6:.1f} | {sizes} |")


if __name__ == "__main__":
    main()
