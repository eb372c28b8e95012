import json
import shutil
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parents[1] / "data/trace"


@pytest.fixture(autouse=True)
def side_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "trace_small.npy", "small.npy")
    return Path(shutil.copy(DATA / "trace_small.json", "small.json"))


def test_statistics_timeline_and_chrome_json(cli):
    code, out, _ = cli("trace", "small.npy", "--plot", "t.png", "--chrome", "t.json", "--clock", "2 GHz")
    assert code == 0
    assert ["load", "9", "250", "0", "10", "28", "60", "60"] in [line.split() for line in out.splitlines()]
    assert "Ends with no begin, left out: 3" in out
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
    assert max(event.get("dur", 0) for event in json.loads(Path("t.json").read_text())["traceEvents"]) == 0.2


def test_chosen_ctas(cli, side_data):
    code, out, _ = cli("trace", "small.npy", side_data.rename("names.json"), "--cta", 0, "--cta", 1)
    assert code == 0
    assert "12 events in 2 CTAs" in out


def test_an_empty_buffer(cli):
    np.save("small.npy", np.zeros((5, 2, 20), np.int64))
    code, out, _ = cli("trace", "small.npy")
    assert code == 0
    assert "0 events" in out


def test_names_stay_text(cli, side_data):
    side_data.write_text(json.dumps({"max_events": 8, "id_to_name": {"0": "[/bold]\x1b[2J"}}), encoding="utf-8-sig")
    assert r"[/bold]\x1b[2J" in cli("trace", "small.npy")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["small.npy", "--chrome", "small.json"], "also the input"),
        (["small.npy", "--chrome", "t.json", "--clock", "1.98"], "with its unit"),
        (["small.npy", "--plot", "t.txt"], ".png"),
        (["small.npy", "--cta", 9], "CTA 9 has no events"),
        (["small.json"], "not a whole .npy array"),
        (["absent.npy"], "absent.npy: cannot be read"),
    ],
)
def test_mistakes(cli, side_data, words, message):
    before = side_data.read_bytes()
    code, _, err = cli("trace", *words)
    assert code == 1
    assert message in err
    assert side_data.read_bytes() == before
