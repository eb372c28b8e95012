"""How long does read_gemms take on a million plain rows?

The yardstick is pandas.read_csv on the same file, which checks nothing and builds no table.
"""

import gc
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import tilecost as tc

sys.path.insert(0, str(Path(__file__).parents[1]))
from _study import Study


def compare(title, frame):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shapes.csv")
        frame.to_csv(path, index=False)
        if not np.array_equal(tc.read_gemms(path).k, frame.k):
            raise SystemExit("The table differs from the file.")
        ours, theirs = (
            min(timeit.repeat(lambda read=read: read(path), gc.enable, number=1, repeat=2))
            for read in (tc.read_gemms, pd.read_csv)
        )
    print(f"{title}: {len(frame):,} rows in {ours:.2f} s, {ours / theirs:.1f}× the {theirs:.2f} s of pandas.read_csv")


count = Study(__doc__).size(1_000_000, 1000)
random = np.random.default_rng(0)
shapes = pd.DataFrame(random.integers(1, 32768, (count, 3)), columns=["m", "n", "k"])
compare("m, n and k", shapes)
compare(
    "with a distinct name and time on every row",
    shapes.assign(name=[f"layer{row}" for row in range(count)], dtype="bf16", time_us=random.lognormal(4, 2, count)),
)
