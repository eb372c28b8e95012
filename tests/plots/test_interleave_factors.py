import pytest

import tilecost as tc


def costs(**space):
    return tc.evaluate(tc.gemms(4, 12, 8), "snitch", model="snitch", space=space, backend="numpy")


def test_each_feasible_factor_has_a_bar_as_tall_as_its_cycles():
    result = costs(interleave=[1, 2, 4, 5])
    ax = tc.plots.interleaving(result)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2*", "4"]
    assert [bar.get_y() + bar.get_height() for bar in ax.containers[-1]] == result.cycles.values[0, :3].tolist()


def test_nothing_to_draw():
    assert "None of these" in tc.plots.interleaving(costs(interleave=[5, 7])).texts[0].get_text()
    with pytest.raises(tc.InputError, match="list of factors"):
        tc.plots.interleaving(costs())
