import matplotlib.pyplot as plt
import numpy as np
import pytest

import tilecost as tc

SMALL = {"m": 50, "n": 30, "block_m": 10, "block_n": 12}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def best():
    return tc.optimize(tc.gemms([4000, 64], 7000, 512), "h100-sxm", model="gpu", top=2, backend="numpy")


def test_order_waves_and_padding_are_drawn():
    ax = tc.plots.launch_grid(SMALL | {"raster": "tilelang-row", "group_m": 2}, wave_size=4)
    assert ax.images[0].get_array().tolist() == [[1, 1, 2], [1, 1, 2], [3, 3, 2], [3, 3, 2], [4, 4, 4]]
    assert ax.lines[0].get_xydata()[5:8].tolist() == [[30, 15], [30, 25], [30, 35]]
    assert [text.get_text() for text in ax.texts] == [str(pid) for pid in range(15)]
    assert "16.7%" in ax.patches[0].get_label()


def test_x_along_m_runs_down_the_columns_and_whole_tiles_have_no_padding():
    ax = tc.plots.launch_grid(SMALL | {"n": 24}, wave_size=5, x_is_n=False)
    assert ax.images[0].get_array().tolist() == [[1, 2]] * 5
    assert not ax.patches


def test_a_result_gives_its_own_waves(best):
    first = best.isel(gemm=0, place=0)
    waves = np.asarray(tc.plots.launch_grid(best.isel(gemm=0)).images[0].get_array())
    assert waves.max() == first.waves
    assert np.count_nonzero(waves == 1) == 132 * first.blocks_per_sm


def test_bad_input_is_named(best):
    with pytest.raises(tc.InputError, match=r"m has 2 values.*isel"):
        tc.plots.launch_grid(best)
    with pytest.raises(tc.InputError, match="no block_m"):
        tc.plots.launch_grid(tc.gemms(8, 8, 8))
    with pytest.raises(tc.InputError, match="Draw one of at most"):
        tc.plots.launch_grid(SMALL | {"m": 10**12})
