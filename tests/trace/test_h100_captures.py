"""Buffers that the Triton packer wrote on a real H100."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilecost as tc

CAPTURES = Path(__file__).parents[1] / "data/trace/h100"


@pytest.fixture(params=["1024x1024x1024", "1024x2048x8192", "2048x2048x256", "2048x2048x2048"])
def capture(request):
    side = json.loads((CAPTURES / f"gemm_{request.param}.json").read_text())
    trace = tc.read_trace(CAPTURES / f"gemm_{request.param}.npy", side)
    return trace, side, trace.to_pandas().set_index("name")


def test_nothing_is_lost_and_the_phases_make_up_each_tile(capture):
    trace, side, events = capture
    assert not any(trace.attrs[name] for name in ("unmatched_begins", "unmatched_ends", "unknown_kinds", "full_slots"))
    assert events.loc["tile", "cta"].tolist() == list(range(side["num_cta"]))
    phases = events.loc[["prologue", "main loop", "epilogue"]].groupby("cta")["duration"].sum()
    np.testing.assert_array_equal(phases, events.loc["tile", "duration"])


def test_a_negative_payload_did_not_spill_its_sign(capture):
    _, side, events = capture
    countdown = events.loc["countdown"]
    assert countdown["payload"].to_numpy().astype(np.int32).tolist() == list(range(-side["num_cta"], 0))
    assert countdown["instant"].all()
    assert (countdown["lane"] == 0).all()


def test_one_wave_of_tiles_takes_most_of_the_kernels_time(capture):
    _, side, events = capture
    assert events.loc["tile", "payload"].is_unique  # each ran on an SM of its own
    microseconds = events.loc["tile", "duration"].max() / side["clock_hz"] * 1e6
    assert 0.8 < microseconds / side["microseconds"]["traced"] < 1
