"""Refit the GPU model's constants with `tilecost.calibrate`, and write them into the shipped specs.

The H100 is fitted to our own timings and counters. Other GPUs start from its physical constants, and those with a
public set of timings then fit their library to it. Run this after changing the model or a GPU's figures.
"""

import re
import textwrap
from argparse import ArgumentParser
from pathlib import Path

import msgspec
import tomli_w
from _gpu_data import (
    COUNTERS,
    KERNEL_TABLES,
    PUBLIC,
    PUBLIC_CREDIT,
    PUBLIC_SETS,
    borrowed_tables,
    fitted_tables,
    public_timings,
    timing_files,
    unfitted,
)
from _study import ROOT

import tilecost as tc

MARK = "# From here on, studies/_refit_gpu_specs.py writes this file.\n"
BORROWERS = ("a100-80gb", "b200", "l40s", "mi300x", "rtx-4090", "v100")


def table_text(name, table):
    """One table, with its dtype tables inline and its weights wrapped."""
    lines = [f"[gpu.{name}]"]
    for key, value in table.items():
        if isinstance(value, dict):
            lines.append(f"{key} = {{ {', '.join(f'{dtype} = {entry}' for dtype, entry in value.items())} }}")
        elif isinstance(value, tuple):
            weights = textwrap.fill(", ".join(map(str, value)), 118, break_on_hyphens=False)
            lines.append(f"{key} = [\n{textwrap.indent(weights, '  ')}\n]")
        else:
            lines.append(tomli_w.dumps({key: value}).strip())
    return "\n".join(lines) + "\n"


def rewrite(path, tables, notes):
    """Replace a spec's fitted tables and their lines in [estimates], and keep the rest as it was written."""
    text = path.read_text(encoding="utf-8").partition(MARK)[0].rstrip() + "\n"
    text = re.sub(rf'^"gpu\.({"|".join(tables)})" = .*\n', "", text, flags=re.MULTILINE)
    if "[estimates]\n" not in text:
        text += "\n[estimates]\n"
    lines = tomli_w.dumps({f"gpu.{name}": note for name, note in notes.items()})
    text = text.replace("[estimates]\n", f"[estimates]\n{lines}")
    path.write_text("\n".join([text, MARK, *(table_text(*table) for table in tables.items())]), encoding="utf-8")
    print(f"Wrote {path}")


def fitted_library(timings, start, credit):
    tables, notes = fitted_tables(tc.calibrate(timings, start, kernel="library", folds=0).hardware, ["library"])
    return tables, {"library": f"{notes['library']}: {credit}"}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--public", type=Path, default=PUBLIC, metavar="DIR", help="holds aiconfigurator_*.csv")
    public = parser.parse_args().public
    if not public.is_dir():
        parser.error(f"{public} is not a folder. Give that of the public timings.")
    specs = ROOT / "hw_specs"

    h100 = tc.calibrate(timing_files("h100"), unfitted("h100-sxm"), counters=COUNTERS, folds=0).hardware
    rewrite(specs / "h100-sxm.toml", *fitted_tables(h100, ("reuse", *KERNEL_TABLES)))

    # The H200 inherits the Triton kernels unchanged, so that its timings of them remain a test of the model.
    start = tc.load_hardware("h200", {"gpu.library": msgspec.to_builtins(h100.gpu.library)})
    timings = [*timing_files("h200"), public_timings(public, "h200")]
    rewrite(specs / "h200.toml", *fitted_library(timings, start, f"our own, and {PUBLIC_CREDIT}"))

    for name in BORROWERS:
        tables, notes = borrowed_tables(h100)
        if name in PUBLIC_SETS:
            start = tc.load_hardware(unfitted(name), {"gpu": tables})
            library, note = fitted_library(public_timings(public, name), start, PUBLIC_CREDIT)
            tables, notes = tables | library, notes | note
        rewrite(specs / f"{name}.toml", tables, notes)


if __name__ == "__main__":
    main()
