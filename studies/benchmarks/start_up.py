"""How soon does a new process answer, and does the default backend choose well?

Each figure is the wall time of a whole process, the least of several that take turns with the others.
"""

import argparse
import subprocess
import sys
from time import perf_counter

from _tools import HERE, print_table

MODEL = "import tilecost as tc; tc.optimize(tc.transformer_gemms('llama-3-8b', tokens=[1, 2048]), 'a100-80gb')"
TABLE = "from _workloads import *; optimize({0!r}, table_of({0!r}, {1}, 0), backend={2!r})"
SEARCHES = ("`tpu-v5e`", "`a100-80gb`", "`gpu`, 374 configs")
BACKENDS = ("auto", "jax", "numpy")


def least_seconds(programs, rounds):
    """For each (Python, code)."""

    def seconds(python, code):
        started = perf_counter()
        subprocess.run([python, "-W", "ignore", "-c", code], cwd=HERE, check=True)
        return perf_counter() - started

    return list(map(min, zip(*([seconds(*one) for one in programs] for _ in range(rounds)), strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", metavar="PYTHON", help="a Python that has another release installed")
    parser.add_argument("--gemms", type=int, nargs="*", default=[1, 1000, 10_000, 100_000], metavar="N")
    parser.add_argument("--rounds", type=int, default=2, metavar="N")
    arguments = parser.parse_args()

    programs = {"Importing xarray": (sys.executable, "import xarray"), "A model's 16 GEMMs": (sys.executable, MODEL)}
    programs |= {"The same in the other release": (arguments.against, MODEL)} if arguments.against else {}
    times = least_seconds(programs.values(), 2 * arguments.rounds)
    rows = [[name, f"{time:.2f}", f"{time / times[0]:.2f}"] for name, time in zip(programs, times, strict=True)]
    print_table(["A new process", "Seconds", "Over that import"], rows)

    rows = []
    for name in SEARCHES:
        for count in arguments.gemms:
            programs = [(sys.executable, TABLE.format(name, count, backend)) for backend in BACKENDS]
            auto, *fixed = times = least_seconds(programs, arguments.rounds)
            rows.append([name, f"{count:,}", *(f"{time:.2f}" for time in times), f"{auto / min(fixed):.2f}"])
    print_table(["Search", "GEMMs", *(f"`{backend}`" for backend in BACKENDS), "`auto` over the better"], rows)


if __name__ == "__main__":
    main()
