"""Quick results for the tests of analyses and plots: few candidates, on NumPy."""

import numpy as np

import tilecost as tc

SPACE = {"vmem_m": [16, 256, 4096], "vmem_n": [16, 256, 4096], "vmem_k": [16, 512], "vmem_order": ["mnk", "nmk"]}
OPTIONS = {"space": SPACE, "backend": "numpy", "progress": False}


def optimize(gemms, hardware="tpu-v5e", **options):
    return tc.optimize(gemms, hardware, **(OPTIONS | options))


def evaluate(gemms, hardware="tpu-v5e", **options):
    return tc.evaluate(gemms, hardware, **(OPTIONS | options))


def random_gemms(count, seed=0, **columns):
    sides = np.exp(np.random.default_rng(seed).uniform(np.log(8), np.log(8192), (3, count))).round()
    return tc.gemms(*sides, **columns)


def one_row_infeasible(**columns):
    """Three GEMMs, of which the second fits no candidate."""
    gemms = tc.gemms([4, 4096, 8], [4, 4096, 4], [4, 4096, 4], **columns)
    return optimize(gemms, tc.load_hardware("tpu-v5e", {"vmem.capacity_bytes": 1024}))
