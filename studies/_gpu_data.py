"""The timings that the GPU model is fitted to and scored on, and specs with no fit in them."""

import os
from pathlib import Path

import pandas as pd
from _study import ROOT

import tilecost as tc

DATA = ROOT / "studies" / "data"
PUBLIC = Path(os.environ.get("TILECOST_SHARED", ROOT.parent / "shared")) / "measurements" / "public"
PUBLIC_SETS = {"a100-80gb": "a100", "h200": "h200", "b200": "b200", "l40s": "l40s"}
PUBLIC_CREDIT = "bf16 times from ai-dynamo/aiconfigurator (Apache-2.0)"
KERNEL_TABLES = ("library", "triton_pointer", "triton_tma")
COUNTERS = DATA / "h100_counters.csv"


def timing_files(device):
    """Our own files of times on the H100 or the H200."""
    return [path for path in sorted(DATA.glob(f"{device}_*.csv")) if not path.stem.endswith(("configs", "counters"))]


def public_timings(folder, name):
    """A public set's bf16 rows. Its fp8 rows also time a quantisation, so they are not those of a GEMM."""
    rows = pd.read_csv(folder / f"aiconfigurator_{PUBLIC_SETS[name]}.csv")
    return rows[rows.dtype == "bf16"]


def unfitted(name):
    """A shipped GPU with nominal constants."""
    return tc.load_hardware(name, {f"gpu.{table}": None for table in ("reuse", *KERNEL_TABLES)})
