"""How peers.py talks to a runner: a job as JSON on standard input, and the answers on the last line of output."""

import json
import sys
from time import perf_counter


def serve(solve):
    """Time `solve(shapes, **settings)` on each batch of (m, n, k). It imports its tool, so the first batch is cold."""
    job, answers = json.load(sys.stdin), []
    for shapes in job["batches"]:
        start = perf_counter()
        answer = solve(shapes, **job["settings"])
        answers.append(answer | {"seconds_per_gemm": (perf_counter() - start) / len(shapes)})
    print("\n" + json.dumps(answers), flush=True)
