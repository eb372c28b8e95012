"""Suggestions for a name that is not known."""

import pytest

from tilecost.errors import unknown_name

KNOWN = ["h100-sxm", "h200", "tpu-v5e", "tpu-v5p", "v100"]


@pytest.mark.parametrize(("typed", "meant"), [("h100", "h100-sxm"), ("H100", "h100-sxm"), ("tpuv5p", "tpu-v5p")])
def test_a_completion_is_offered_before_a_respelling(typed, meant):
    assert f"Did you mean {meant!r}? Choose from: {', '.join(KNOWN)}." in str(unknown_name("hardware", typed, KNOWN))


@pytest.mark.parametrize("typed", ["", "cerebras", None])
def test_nothing_is_offered_when_nothing_is_near(typed):
    assert "Did you mean" not in str(unknown_name("hardware", typed, KNOWN))
