import io
import json
from pathlib import Path

import numpy as np
import pytest

import tilecost as tc
from oracles.trace_decoder import write_buffer

SMALL = Path(__file__).parents[1] / "data/trace/trace_small.npy"
SIDE = json.loads(SMALL.with_suffix(".json").read_text())


def bars(ax):
    """The left edge, right edge and row of each bar, by name."""
    boxes = {bars.get_label(): [path.get_extents() for path in bars.get_paths()] for bars in ax.collections}
    return {name: [(box.x0, box.x1, round(box.intervaly.mean())) for box in boxes[name]] for name in boxes}


def test_the_first_cta_is_drawn_with_its_flows():
    ax = tc.plots.timeline(tc.read_trace(SMALL, SIDE))
    assert bars(ax) == {
        "load": [(10, 70, 0), (110, 170, 0), (210, 270, 0)],
        "tile": [(0, 400, 1)],
        "mma": [(80, 160, 2), (180, 260, 2), (280, 360, 2)],
    }
    assert [label.get_text() for label in ax.get_yticklabels()] == ["producer / tma", "consumer / main"]
    assert [(arrow.xyann[0], arrow.xy[0]) for arrow in ax.texts] == [(70, 80), (170, 180), (270, 280)]


def test_crossing_slices_get_rows_of_their_own_and_instants_are_marks():
    ax = tc.plots.timeline(tc.read_trace(SMALL, SIDE), cta=[1, 2])
    assert bars(ax)["tile"] == [(50, 70, 0)]
    assert (60, 80, 2) in bars(ax)["mma"]
    assert list(ax.lines[0].get_xdata()) == list(range(5, 13))


def test_names_stay_text():
    side = SIDE | {"id_to_name": {"0": r"$\oops{$", "1": "_load"}, "lane_id_to_name": {"1": "$x^$"}}
    ax = tc.plots.timeline(tc.read_trace(SMALL, side))
    ax.figure.savefig(io.BytesIO())
    assert any(text.get_text().endswith("_load") for text in ax.get_legend().get_texts())


def test_rare_names_share_a_legend_entry():
    records = [(at, at // 2, at % 2, 0, 0) for at in range(200)]
    ax = tc.plots.timeline(tc.read_trace(write_buffer([[records]], 200), {"max_events": 200}))
    assert len(bars(ax)) == 17
    assert sum(map(len, bars(ax).values())) == 100


def test_nothing_to_draw():
    ax = tc.plots.timeline(tc.read_trace(np.zeros((5, 2, 20), np.int64), SIDE))
    assert "no events" in ax.texts[0].get_text()
    with pytest.raises(tc.InputError, match=r"CTA 3 has no events.*0, 1, 2, 4"):
        tc.plots.timeline(tc.read_trace(SMALL, SIDE), cta=3)
