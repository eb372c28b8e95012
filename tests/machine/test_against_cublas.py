"""The fitted figures of h100-sxm bring the best time of `loopnest` close to cuBLAS."""

from pathlib import Path

import numpy as np
import pandas as pd

import tilecost as tc

DATA = Path(__file__).parents[2] / "studies" / "data"


def test_the_mean_error_is_within_15_percent_on_fitted_and_held_out_shapes():
    tables = [
        pd.read_csv(DATA / name, usecols=["m", "n", "k", "cublas"]).sample(40, random_state=0)
        for name in ("h100_tma_times.csv", "h100_more_tma_times.csv")
    ]
    rows = pd.concat(tables)
    best = tc.optimize(tc.gemms(rows.m, rows.n, rows.k), "h100-sxm", progress=False)
    fitted, held_out = np.abs(best["time"].values / (rows.cublas.to_numpy() * 1e-6) - 1).reshape(2, -1).mean(axis=1)
    assert max(fitted, held_out) < 0.15
