import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import tilecost as tc
from oracles.trace_decoder import write_buffer

SMALL = Path(__file__).parents[1] / "data/trace/trace_small.npy"
SIDE = json.loads(SMALL.with_suffix(".json").read_text())


@pytest.fixture
def exported(tmp_path):
    def export(buffer=SMALL, side=SIDE, *, phases, **options):
        tc.export.save_chrome_trace(tc.read_trace(buffer, side), tmp_path / "trace.json", **options)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return [event for event in events if event["ph"] in phases]

    return export


def test_every_event_is_there_in_microseconds(exported):
    events = exported(phases="Xi", clock_hz=1e9)
    assert sorted((e["pid"] - 1, e["name"], e["ts"], e.get("dur", 0), e["args"]["payload"]) for e in events) == sorted(
        (e["track"][0], e["name"], e["ts_cy"] / 1000, max(e.get("dur_cy", 0), 0) / 1000, e["payload"])
        for e in SIDE["events"]
    )


@pytest.mark.parametrize(("side", "microseconds"), [(SIDE, 0.267), (SIDE | {"clock_hz": 2e9}, 0.2)])
def test_the_clock_comes_from_the_side_data(exported, side, microseconds):
    assert max(event["dur"] for event in exported(side=side, phases="X")) == microseconds


def test_each_flow_end_follows_its_slice(exported):
    events, slice_of = exported(phases="Xsf"), {}
    for event in events:
        if event["ph"] == "X":
            latest = event
        else:
            assert (event["tid"], event["ts"]) == (latest["tid"], latest["ts"])
            slice_of[event["ph"], event["id"]] = latest["args"]
    for number, edge in enumerate(SIDE["flow_edges"]):
        assert slice_of["s", number]["start_cycle"] + slice_of["s", number]["cycles"] == edge["src_ts_cy"]
        assert slice_of["f", number]["start_cycle"] == edge["dst_ts_cy"]


def test_slices_on_one_thread_nest_after_rounding(exported):
    random = np.random.default_rng(0)
    cycles = random.integers(0, 4, 300).cumsum()
    records = np.transpose([cycles, *(random.integers(0, limit, 300) for limit in (4, 2, 1, 9))]).tolist()
    slices = exported(write_buffer([[records]], 300), {"max_events": 300}, phases="X")
    spans = [(e["tid"], round(e["ts"] * 1000), round(e["ts"] * 1000) + round(e["dur"] * 1000)) for e in slices]
    assert len({thread for thread, _, _ in spans}) > 1
    for (thread, start, end), (other, later_start, later_end) in combinations(spans, 2):
        assert start <= later_start
        assert thread != other or end <= later_start or later_end <= end


def test_names_stay_text(exported):
    name = '"</script>\n\\ é'
    side = SIDE | {"id_to_name": {"0": name}, "group_id_to_name": {"0": name}}
    assert name in [event["name"] for event in exported(side=side, phases="X")]
    assert f"{name} / tma" in [event["args"]["name"] for event in exported(side=side, phases="M")]


def test_an_empty_trace(exported):
    assert exported(np.zeros((5, 2, 20), np.int64), phases="MXisf") == []


@pytest.mark.parametrize("clock_hz", [0, np.nan, np.inf, "fast"])
def test_a_bad_clock(exported, clock_hz):
    with pytest.raises(tc.InputError, match="clock_hz"):
        exported(phases="X", clock_hz=clock_hz)
