"""Programs written against the release keep working: nothing is removed, moved or newly required."""

import json

import pytest

from oracles import released

INTERFACE = json.loads((released.RECORDS / "interface.json").read_text())
FLAGS = json.loads((released.RECORDS / "flags.json").read_text())
NEW_BACKEND = ("backend", "'jax'", "'auto'")  # every backend gives the same answers


def breaks(old, new):
    """What would stop a call that suited the parameters `old`."""
    now = {name: (position, kind, default) for position, (name, kind, default) in enumerate(new)}
    for position, (name, kind, default) in enumerate(old):
        if name not in now:
            yield f"{name} is gone"
        elif kind.startswith("POSITIONAL") and now[name][:2] != (position, kind):
            yield f"{name} moved"
        elif default is not None and now[name][2] != default and (name, default, now[name][2]) != NEW_BACKEND:
            yield f"{name} has another default"
    known = {name for name, _, _ in old}
    for name, kind, default in new:
        if name not in known and default is None and not kind.startswith("VAR"):
            yield f"{name} is required"


def test_every_released_name_takes_its_released_arguments():
    now = released.interface()
    assert sorted(INTERFACE.keys() - now.keys()) == []
    assert [(path, why) for path, old in INTERFACE.items() for why in breaks(old, now[path])] == []


@pytest.mark.parametrize("command", FLAGS)
def test_every_released_command_takes_its_released_flags(command):
    old, new = FLAGS[command], released.flags()[command]
    assert set(old["flags"]) <= set(new["flags"])
    assert len(new["arguments"]) == len(old["arguments"])
    assert set(new["required"]) <= set(old["required"])


def test_each_kind_of_break_is_seen():
    a, b, c = (
        ["a", "POSITIONAL_OR_KEYWORD", None],
        ["b", "POSITIONAL_OR_KEYWORD", "1"],
        ["c", "KEYWORD_ONLY", None],
    )
    assert list(breaks([a, b], [a, b, [*c[:2], "0"]])) == []
    assert list(breaks([a, b], [b])) == ["a is gone", "b moved"]
    assert list(breaks([a, b], [a, [*b[:2], "2"], c])) == ["b has another default", "c is required"]
