"""The timings that the GPU model is fitted to and scored on, and specs with no fit in them."""

import os
from pathlib import Path

import msgspec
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


def fitted_tables(hardware, names):
    """The named tables under [gpu], and the note on where each came from."""
    tables = {name: msgspec.to_builtins(getattr(hardware.gpu, name)) for name in names}
    return tables, {name: hardware.estimates[f"gpu.{name}"] for name in names}


def borrowed_tables(h100):
    """The H100's physical constants. Its int8 entries stay behind: they describe an older GPU's kernels run on it."""
    tables, notes = fitted_tables(h100, ("reuse", *KERNEL_TABLES))
    for table in tables.values():
        for name in ("calibrated", "correction"):
            table.pop(name, None)
        for entry in table.values():
            if isinstance(entry, dict):
                entry.pop("int8", None)
    return tables, dict.fromkeys(notes, "As fitted for h100-sxm, without its correction")
