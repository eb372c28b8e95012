"""Fixtures for every test. 64-bit mode stays off globally, so that a missing scope shows."""

import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """Find a file of outside reference data, or skip the test when it is absent."""
    folder = Path(os.environ.get("TILECOST_SHARED", ROOT.parent / "shared"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is outside data that is not in the project; set TILECOST_SHARED to its folder")
        return folder / name

    return find


@pytest.fixture(params=["sample", "whole"])
def vectors(request):
    """Read a table of reference outputs: once our sample of it, and once the whole outside file."""
    import pandas as pd

    def read(name, **options):
        path = ROOT / "tests/data" / name if request.param == "sample" else request.getfixturevalue("shared")(name)
        return pd.read_csv(path, **options)

    return read
