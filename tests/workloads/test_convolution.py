import numpy as np
import pytest

import tilecost as tc

LAYER = {"input_size": 8, "kernel_size": 3, "in_channels": 4, "out_channels": 6}


def window_positions(size, kernel, stride, padding, dilation):
    starts = range(-padding, size + padding, stride)
    return sum(all(start + tap * dilation < size + padding for tap in range(kernel)) for start in starts)


@pytest.mark.parametrize("seed", range(20))
def test_against_sliding_the_window(rows, seed):
    random = np.random.default_rng(seed)
    ranges = {"input_size": (9, 30), "kernel_size": (1, 5), "stride": (1, 4), "padding": (0, 3), "dilation": (1, 3)}
    sides = {name: tuple(random.integers(*bounds, seed % 3 + 1).tolist()) for name, bounds in ranges.items()}
    pixels = np.prod([window_positions(*side) for side in zip(*sides.values(), strict=True)])
    table = tc.conv_gemms(**sides, in_channels=6, out_channels=10, groups=2, images=3)
    assert rows(table, "m n k batch") == [(3 * pixels, 5, 3 * np.prod(sides["kernel_size"]), 2)]


def test_a_list_gives_layers_and_a_number_a_square(rows):
    table = tc.conv_gemms(
        input_size=[224, 56],
        kernel_size=[(7, 7), (1, 3)],
        stride=[2, 1],
        padding=[3, 0],
        in_channels=[3, 64],
        out_channels=64,
        dtype="int8",
    )
    assert rows(table, "m n k dtype_a") == [(112 * 112, 64, 147, "int8"), (56 * 54, 64, 192, "int8")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel_size": [3, 9]}, "Convolution 1: the kernel is larger"),
        ({"groups": 4}, "groups does not divide"),
        ({"stride": 0}, "stride is 0"),
        ({"stride": ()}, "stride is"),
        ({"input_size": (8, 8, 8), "kernel_size": (3, 3)}, "numbers of sides differ"),
        ({"input_size": [8, 8, 8], "in_channels": [1, 2]}, "differ in length"),
        ({"input_size": 2**40}, "fits int64"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(tc.InputError, match=message):
        tc.conv_gemms(**LAYER | change)
