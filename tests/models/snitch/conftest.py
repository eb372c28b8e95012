from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(params=["sample", "whole"])
def xdsl_vectors(request, shared):
    """Read one of xDSL's outputs: the project's sample of it, and then all of it where that is at hand."""
    samples = Path(__file__).parents[2] / "data/snitch"
    return lambda name: pd.read_csv(samples / name if request.param == "sample" else shared(f"snitch/{name}"))
