"""Times searches for speed.py, under whichever release this Python has. Each line of input is a job, in JSON."""

import json
import sys
import warnings
from time import perf_counter

from _workloads import optimize, table_of


def seconds(name, count, seed, options):
    gemms = table_of(name, count, seed)
    started = perf_counter()
    optimize(name, gemms, **options)
    return perf_counter() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        print(seconds(*json.loads(line)), flush=True)
