import numpy as np
import pytest
from matplotlib.colors import to_rgb

import tilecost as tc
from oracles.drawings import labelled_points, overlapping, words
from oracles.small_runs import evaluate, one_row_infeasible, optimize, random_gemms


def slopes_and_flats(ax, style):
    lines = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) and line.get_linestyle() == style]
    slopes = sorted(ends[0, 1] / ends[0, 0] for ends in lines if ends[0, 1] != ends[1, 1])
    return slopes, sorted(ends[0, 1] for ends in lines if ends[0, 1] == ends[1, 1])


def test_a_roof_for_each_level_and_dtype_on_the_datasheet_and_achievable():
    gemms = tc.gemms(512, 512, 512, dtype=["bf16", "fp16", "int8"])
    ax = tc.plots.roofline(tc.optimize(gemms, "a100-80gb", model="gpu", backend="numpy"))
    hardware = tc.load_hardware("a100-80gb")
    for style, achievable in (("-", False), ("--", True)):
        slopes, flats = slopes_and_flats(ax, style)
        assert slopes == pytest.approx([hardware.bandwidth(level, achievable=achievable) for level in hardware.levels])
        assert flats == pytest.approx([hardware.peak(dtype, achievable=achievable) for dtype in ("bf16", "int8")])
    assert {"bf16, fp16 312 TFLOP/s", "dram 2.04 TB/s"} <= words(ax)


def test_points_stand_at_their_intensity_and_rate():
    best = optimize(random_gemms(50))
    points = labelled_points(tc.plots.roofline(best))
    assert set(points) == {f"limited by {bound}" for bound in best.bound.values}
    chosen = best.isel(gemm=best.bound == "dram")
    expected = np.column_stack([chosen.flops / chosen.dram_bytes, chosen.flops / chosen.time])
    np.testing.assert_allclose(points["limited by dram"], expected)


def test_a_measurement_above_the_roof_is_flagged_where_it_was_measured():
    ax = tc.plots.roofline(optimize(tc.gemms(8192, 8192, 8192, measured_time=[0.5e-3, 9e-3, np.nan]), top=2))
    points = labelled_points(ax)
    assert points["measured above the roof (1)"][:, 1] == pytest.approx([2 * 8192**3 / 0.5e-3])
    assert points["measured"][:, 1] == pytest.approx([2 * 8192**3 / 9e-3])
    assert ax.get_ylim()[1] > 2 * 8192**3 / 0.5e-3


def test_infeasible_rows_are_counted_and_an_empty_result_has_roofs():
    best = one_row_infeasible()
    assert "1 infeasible, not drawn" in words(tc.plots.roofline(best))
    assert {"No GEMM to draw", "dram 819 GB/s"} <= words(tc.plots.roofline(best.isel(gemm=[])))
    assert "No GEMM to draw" in words(tc.plots.roofline(best.isel(gemm=1)))


@pytest.mark.parametrize(
    ("model", "hardware", "dtype"), [("deepflow", "deepflow-a100", "fp16"), ("snitch", "snitch", "fp64")]
)
def test_other_models(model, hardware, dtype):
    best = tc.optimize(tc.gemms([8, 16], 32, 16, dtype=dtype), hardware, model=model, backend="numpy")
    rates = np.concatenate(list(labelled_points(tc.plots.roofline(best)).values()))[:, 1]
    assert sorted(rates) == pytest.approx(sorted((2 * best.m * best.n * best.k / best.time).values))


def test_a_landscape_at_another_level_and_any_grouping():
    costs = evaluate(tc.gemms(512, 512, 512))
    ax = tc.plots.roofline(costs, level="vmem", by="vmem_k")
    assert set(labelled_points(ax)) == {"16", "512"}
    assert "at vmem" in ax.get_xlabel()
    with pytest.raises(tc.InputError, match="Did you mean 'label'"):
        tc.plots.roofline(costs, by="lable")


def test_each_varied_machine_has_a_roof_in_the_colour_of_its_points():
    ax = tc.plots.roofline(optimize(random_gemms(3), vary={"cores": [4, 1]}))
    peak = tc.load_hardware("tpu-v5e").peak()
    assert slopes_and_flats(ax, "-")[1] == pytest.approx([peak, 4 * peak])
    assert list(labelled_points(ax)) == ["cores = 1", "cores = 4"]
    highest = max((line for line in ax.lines if len(line.get_ydata())), key=lambda line: min(line.get_ydata()))
    assert to_rgb(highest.get_color()) == tuple(ax.collections[1].get_facecolor()[0, :3])


def test_rare_groups_share_a_marker_and_no_point_is_lost():
    points = labelled_points(tc.plots.roofline(optimize(random_gemms(12, label=list("abcdefghijkl"))), by="label"))
    assert (len(points), len(points["other"])) == (9, 4)


def test_labels_do_not_overlap():
    ax = tc.plots.roofline(optimize(tc.transformer_gemms("llama-3-8b", tokens=[1, 64, 2048])))
    assert len(ax.texts) > 6
    assert not overlapping(ax)
