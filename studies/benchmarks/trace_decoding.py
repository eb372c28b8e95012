"""How much faster does read_trace decode a million records than a plain loop?

The plain loop is the tests' oracle, which works on Python lists and builds one tuple an event. Each decoder is timed
at its best of several runs, on a pipelined kernel's trace and on records drawn at random.
"""

import gc
import runpy
import sys
import timeit
from pathlib import Path

import numpy as np

import tilecost as tc

sys.path.insert(0, str(Path(__file__).parents[1]))
from _study import ROOT, Study

CAPACITY, GROUPS = 1000, 2
NAMES = {0: "tile", 1: "load", 2: "mma", 3: "barrier"}
oracle = runpy.run_path(str(ROOT / "tests/oracles/trace_decoder.py"))
random = np.random.default_rng(0)


def buffer_of(ctas, event_id, kind, lane):
    shape = (ctas, GROUPS, CAPACITY)
    buffer = np.full((ctas, GROUPS, 2 * (CAPACITY + 2)), CAPACITY)
    buffer[..., 2:-2:2] = random.integers(1, 200, shape).cumsum(axis=-1)
    buffer[..., 3:-2:2] = tc.trace.pack(event_id, kind, lane, random.integers(0, 2**32, shape))
    return buffer


def compare(title, buffer):
    def vectorized():
        return tc.read_trace(buffer, {"max_events": CAPACITY, "id_to_name": NAMES})

    def looped():
        return oracle["decode"](buffer, CAPACITY, NAMES)[0]

    trace = vectorized()
    if list(zip(*(trace[column].values.tolist() for column in oracle["COLUMNS"]), strict=True)) != looped():
        raise SystemExit("The decoders disagree.")
    records = buffer[..., 0].sum()
    fast, slow = (min(timeit.repeat(decoder, gc.enable, number=1, repeat=5)) for decoder in (vectorized, looped))
    print(f"{title}: {records:,} records in {fast * 1e3:.1f} ms against {slow * 1e3:.0f} ms, {slow / fast:.1f}×")


ctas = Study(__doc__).size(500, 5)
# Each tile holds two steps of a load and an mma.
event_ids = np.resize([0, 1, 1, 2, 2, 1, 1, 2, 2, 0], CAPACITY)
kinds = np.resize([0, 0, 1, 0, 1, 0, 1, 0, 1, 1], CAPACITY)
compare("Pipelined kernel", buffer_of(ctas, event_ids, kinds, lane=event_ids % 2))
compare(
    "Random records", buffer_of(ctas, *(random.integers(0, limit, (ctas, GROUPS, CAPACITY)) for limit in (4, 3, 2)))
)
