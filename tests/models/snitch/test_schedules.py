import numpy as np
import pytest

import tilecost as tc


def divisors(side):
    return [factor for factor in range(1, side + 1) if side % factor == 0]


def test_the_choice_equals_xdsl(xdsl_vectors):
    rows = xdsl_vectors("xdsl_interleave_choice.csv")
    np.testing.assert_array_equal(tc.snitch.interleave_factor(rows.N, pipeline_depth=rows.pipeline_depth), rows.factor)


def test_the_space_equals_xdsl(xdsl_vectors):
    rows = xdsl_vectors("xdsl_schedule_space.csv")
    shapes = rows[rows.position == 0]
    space = tc.snitch.schedule_space(shapes.M, shapes.N, shapes.K)
    np.testing.assert_array_equal(space.gemm, (rows.position == 0).cumsum() - 1)
    np.testing.assert_array_equal(np.transpose(space[1:4]), rows[["position", "iterator_index", "factor"]])
    # A factor of 1 leaves the op with its three bounds.
    assert [" ".join(map(str, row if row[3] > 1 else row[:3])) for row in space.bounds] == list(rows.bounds_after)


def test_random_sides_equal_a_plain_loop():
    random = np.random.default_rng(0)
    m, n = random.integers(1, 3000, (2, 200))
    depths = [1, 4, 9, 700, 2**63 - 1]
    chosen = tc.snitch.interleave_factor(n[:, None], pipeline_depth=depths)
    assert chosen.tolist() == [[max(f for f in divisors(side) if f < 2 * depth) for depth in depths] for side in n]
    space = tc.snitch.schedule_space(m, n, 5)
    expected = [(at, axis, f) for at in range(200) for axis in (0, 1) for f in divisors((m, n)[axis][at])]
    assert list(zip(space.gemm, space.iterator, space.factor, strict=True)) == expected


def test_huge_and_empty_input():
    assert tc.snitch.interleave_factor(7 * 2**60) == 7
    assert len(tc.snitch.schedule_space(1, 2**40, 1).factor) == 42
    assert tc.snitch.interleave_factor([]).shape == (0,)
    assert tc.snitch.schedule_space([], [], []).bounds.shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.snitch.interleave_factor(0), "n is 0"),
        (lambda: tc.snitch.interleave_factor(8, pipeline_depth=0.5), "pipeline_depth"),
        (lambda: tc.snitch.schedule_space([1, 2], [1, 2, 3], 1), "do not line up"),
        (lambda: tc.snitch.schedule_space(1, 2**60, 1), "too large"),
        (lambda: tc.snitch.Snitch(pipeline_depth=[2, 4]), "one whole number"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tc.InputError, match=message):
        call()
