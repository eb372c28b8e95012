"""Mistakes in input each get an `InputError` that says where and what."""

import jax
import numpy as np
import pytest
import xarray as xr

import tilecost as tc

GEMM = tc.gemms(64, 64, 64)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "loopnets"}, "Did you mean 'loopnest'"),
        ({"model": tc.Model}, "instance"),
        ({"backend": "jaxx"}, "Did you mean 'jax'"),
        ({"objective": "dram_byte"}, "Did you mean 'dram_bytes'"),
        ({"objective": "bound"}, "unknown objective"),
        ({"keep": ["data_flow"]}, "Did you mean 'dataflow'"),
        ({"top": 0}, "top is 0"),
        ({"top": 2.5}, "top is 2.5"),
        ({"top": 10**6}, "use evaluate"),
        ({"space": {"vmem_mm": 4}}, "Did you mean 'vmem_m'"),
        ({"space": {"vmem_m": [16, 0]}}, r"space\['vmem_m'\]\[1\] is 0"),
        ({"space": {"vmem_m": 1.5}}, "is 1.5"),
        ({"space": {"vmem_m": []}}, "is empty"),
        ({"space": {"vmem_m": [[1, 2]]}}, "flat list"),
        ({"space": {"vmem_order": "mmk"}}, "unknown vmem_order 'mmk'"),
        ({"space": {"dataflow": 1}}, "ws, os, is"),
        ({"space": [16]}, "Give a dict"),
        ({"space": GEMM}, "none of loopnest's axes"),
        ({"space": {"vmem_m": xr.DataArray([1, 2], dims="gemm")}}, "2 entries along 'gemm'"),
        ({"space": {"vmem_m": xr.DataArray([1], coords={"gemm": [7]})}}, "no single entry"),
        ({"space": {"vmem_m": xr.DataArray([1, 2], dims="time")}}, "Rename it"),
        ({"vary": {"vmem.capacity": [1]}}, "Did you mean 'vmem.capacity_bytes'"),
        ({"vary": {"vmem.capacity_bytes": [1, -1]}}, "-1"),
        ({"vary": {"clock_hz": np.nan}}, "nan"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.optimize(GEMM, "tpu-v5e", **options)


def test_a_vast_space_with_no_floors_is_refused():
    space = {f"vmem_{side}": range(1, 30_000) for side in "mnk"}
    with pytest.raises(tc.InputError, match="too many to search"):
        tc.optimize(tc.gemms(30_000, 30_000, 30_000), "tpu-v5e", space=space, maximize=True)


@pytest.mark.parametrize("size", [0, -4, 2.5, np.nan, np.inf, "8", None, 2**63])
def test_bad_sizes(size):
    with pytest.raises(tc.InputError, match=r"^k"):
        tc.gemms(8, 8, [8, size])


def test_an_edited_table_is_checked_again():
    with pytest.raises(tc.InputError, match=r"m\[0\] is 0"):
        tc.optimize(GEMM.assign(m=GEMM.m * 0), "tpu-v5e")
    with pytest.raises(tc.InputError, match="not a GEMM table"):
        tc.optimize("shapes.csv", "tpu-v5e")


@pytest.mark.parametrize("side", [2**22, 2**21 - 1], ids=["multiply-adds", "flops"])
@pytest.mark.parametrize("sweep", [tc.evaluate, tc.optimize])
def test_counts_past_int64(sweep, side):
    with pytest.raises(tc.InputError, match=r"gemm 1 .*int64"):
        sweep(tc.gemms([8, side], side, side), "tpu-v5e", backend="numpy")


def test_a_landscape_too_large_for_memory_says_its_size_and_what_to_do():
    with pytest.raises(tc.InputError, match=r"103,498,560,000 candidates.*GiB.*Use optimize"):
        tc.evaluate(tc.gemms(np.arange(1, 10_001), 64, 64), "a100-80gb")


def test_traced_input_is_refused():
    with pytest.raises(tc.InputError, match="outside jit"):
        jax.jit(lambda m: tc.gemms(m, 8, 8))(8)
