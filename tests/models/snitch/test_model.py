import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tilecost as tc
from oracles.snitch_core import cycles_and_stalls

FLOWS = {"flow": ["scalar", "snitch"]}


def costs(gemms, model="snitch", **space):
    return tc.evaluate(gemms, "snitch", model=model, space=space, backend="numpy")


def per_gemm(column):
    return xr.DataArray(np.asarray(column), dims="gemm")


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_op_counts_equal_xdsl(xdsl_vectors, backend):
    rows = xdsl_vectors("xdsl_opcounts.csv")
    keys = ["flow", "M", "N", "K", "factor_source", "interleave_factor"]
    counts = rows.pivot(index=keys, columns="op", values="count").fillna(0)
    runs = counts.index.to_frame()
    space = {"interleave": per_gemm(runs.interleave_factor), "flow": per_gemm(runs.flow)}
    result = tc.evaluate(tc.gemms(runs.M, runs.N, runs.K), "snitch", model="snitch", space=space, backend=backend)
    assert list(result.op.values) == list(counts.columns)
    np.testing.assert_array_equal(result.op_count.transpose("gemm", "op"), counts)
    np.testing.assert_array_equal(result.total_ops, counts.sum(axis="columns"))


def test_evaluate_defaults_to_xdsls_choice():
    gemms = tc.gemms(2, [12, 11, 20], 3)
    assert costs(gemms).interleave.values.tolist() == [6, 1, 5]
    assert costs(gemms, tc.snitch.Snitch(pipeline_depth=6)).interleave.values.tolist() == [6, 11, 10]


def test_cycles_and_utilization_match_rtl(shared):
    rows = pd.read_csv(shared("snitch/snitch_matmul_cycles.csv"))
    rows = rows[(rows.dataset == "2026-03") & rows.stage.str.match("full|[2-5]")]
    result = costs(tc.gemms(rows.M, rows.N, rows.K), interleave=per_gemm(rows.interleave_factor))
    assert not result.extrapolated.any()
    for predicted, measured in ((result.cycles, rows.cycles), (result.fpu_utilization, rows.fpu_utilisation)):
        errors = abs(predicted.values / measured.values - 1)
        assert errors.mean() < 0.01
        assert errors.max() < 0.06


@pytest.mark.parametrize("latency", [1, 4, 7])
def test_cycles_equal_a_stepped_core(latency):
    hardware = tc.load_hardware("snitch", {"snitch.fpu_latency_cycles": latency})
    m, groups, k, factor = np.random.default_rng(latency).integers(1, [[4], [4], [9], [18]], (4, 60))
    space = {"interleave": per_gemm(factor)}
    result = tc.evaluate(tc.gemms(m, groups * factor, k), hardware, model="snitch", space=space, backend="numpy")
    stepped = [cycles_and_stalls(*row, hardware.snitch) for row in zip(m, groups * factor, k, factor, strict=True)]
    np.testing.assert_array_equal(np.transpose([result.cycles, result.stall_cycles]), stepped)
    np.testing.assert_allclose(result.time, result.cycles / 1e9)


def test_a_factor_must_divide_n_and_fit_the_registers():
    result = costs(tc.gemms(2, 36, 4), interleave=[4, 5, 12, 18], **FLOWS).isel(gemm=0)
    assert result.reason.sel(flow="snitch").values.tolist() == [0, 1, 0, 2]
    assert result.feasible.sel(flow="snitch").values.tolist() == [True, False, True, False]
    assert result.feasible.sel(flow="scalar").all()
    best = tc.optimize(tc.gemms(2, 36, 4), "snitch", model="snitch", space={"interleave": 5}, backend="numpy")
    assert "wrong product" in best.reason.item()


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_optimize_equals_brute_force(backend):
    n = np.arange(1, 80)
    best = tc.optimize(tc.gemms(3, n, 6), "snitch", model="snitch", space=FLOWS, objective="cycles", backend=backend)
    core = tc.load_hardware("snitch").snitch
    expected = [min((cycles_and_stalls(3, s, 6, u, core)[0], u) for u in range(1, 18) if s % u == 0) for s in n]
    streamed = best.sel(flow="snitch")
    np.testing.assert_array_equal(np.transpose([streamed.cycles, streamed.interleave]), expected)
    assert (best.interleave.sel(flow="scalar") == 1).all()


def test_what_was_not_measured_is_labelled():
    result = costs(tc.gemms(4, 60, 8), interleave=[1, 2, 4, 5, 6], **FLOWS).isel(gemm=0)
    assert result.extrapolated.sel(flow="snitch").values.tolist() == [False, True, False, False, True]
    assert result.extrapolated.sel(flow="scalar").all()
    others = tc.gemms(4, 4, [8, 8, 4096], accumulate=[False, True, False])
    assert costs(others).extrapolated.values.tolist() == [False, True, True]


def test_a_batch_repeats_the_call_and_dtypes_are_ignored():
    result = costs(tc.gemms(4, 8, 5, batch=[1, 3], dtype=["fp64", "int8"]), **FLOWS)
    for name in ("cycles", "op_count", "flops"):
        np.testing.assert_array_equal(result[name][1], 3 * result[name][0])
    assert "f64" in result.attrs["kernel"]


def test_latency_can_be_varied():
    vary = {"snitch.fpu_latency_cycles": [4, 8]}
    result = tc.evaluate(tc.gemms(1, 4, 100), "snitch", model="snitch", vary=vary, backend="numpy")
    assert result.stall_cycles.values.ravel().tolist() == [0, 400]


def test_counts_past_int64_are_refused():
    with pytest.raises(tc.InputError, match="int64"):
        costs(tc.gemms(2**20, 2**20, 2**20), **FLOWS)


def test_other_hardware_is_refused():
    with pytest.raises(tc.InputError, match=r"no \[snitch\] table"):
        tc.evaluate(tc.gemms(2, 2, 2), "gemmini", model="snitch")
