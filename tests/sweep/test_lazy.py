"""A chunked GEMM table gives a lazy result that equals the local one."""

import os
import subprocess
import sys

import dask
import numpy as np
import pytest
import xarray as xr

import tilecost as tc
from scaling import GEMMS, TILES, Toy, assert_same, costed
from tilecost.sweep import job
from tilecost.sweep.compile import landscape, threads
from tilecost.sweep.distributed import blocks

CHUNKED = GEMMS.chunk(gemm=2)
PER_GEMM = xr.DataArray([[16, 32], [16, 64], [8, 16], [128, 256], [4, 8]], dims=("gemm", "option"))
CONFIGS = {"tile": xr.DataArray([16, 16, 32], dims="config"), "split": xr.DataArray([1, 2, 2], dims="config")}
DEEPFLOW = {f"{level}_{side}": [32, 128] if level == "l1" else 128 for level in ("l2", "l1", "l0") for side in "mnk"}


@pytest.mark.parametrize("sweep", [tc.optimize, tc.evaluate])
@pytest.mark.parametrize(
    ("hardware", "options"),
    [
        ("tpu-v5e", {"space": TILES, "vary": {"vmem.capacity_bytes": [1024, 2**20]}}),
        ("h100-sxm", {"model": "gpu"}),
        ("deepflow-a100", {"model": "deepflow", "space": DEEPFLOW}),
        ("snitch", {"model": "snitch"}),
        ("tpu-v5e", {"model": Toy(), "space": {"tile": PER_GEMM}}),
        ("tpu-v5e", {"model": Toy(), "space": {"tile": PER_GEMM[:, 0].assign_coords(gemm=[4, 3, 2, 1, 0])}}),
        ("tpu-v5e", {"model": Toy(), "vary": {"cores": PER_GEMM.assign_coords(option=["few", "many"])}}),
    ],
)
def test_a_lazy_result_equals_the_local_one(sweep, hardware, options):
    lazy = sweep(CHUNKED, hardware, backend="numpy", **options)
    assert {array.chunksizes["gemm"] for array in lazy.data_vars.values()} == {(2, 2, 1)}
    assert_same(lazy, sweep(GEMMS, hardware, backend="numpy", **options))


@pytest.mark.parametrize(
    "options",
    [
        {"top": 20},
        {"keep": ["tile"], "top": 2},
        {"keep": "tile", "space": CONFIGS},
        {"keep": ["tile"], "space": {"tile": PER_GEMM, "split": PER_GEMM[0, :] // 16}},
        {"objective": "tiles", "maximize": True},
        {"backend": "jax"},
    ],
)
def test_every_option_of_a_search_is_lazy(options):
    options = {"model": Toy(), "backend": "numpy"} | options
    assert_same(tc.optimize(CHUNKED, "tpu-v5e", **options), tc.optimize(GEMMS, "tpu-v5e", **options))


@pytest.mark.parametrize("rows", [slice(0, 0), slice(1, 2), [4, 0, 0]])
def test_odd_tables_are_lazy_too(rows):
    table, options = GEMMS.isel(gemm=rows), {"model": Toy(), "backend": "numpy"}
    assert_same(tc.optimize(table.chunk(gemm=2), "tpu-v5e", **options), tc.optimize(table, "tpu-v5e", **options))


@pytest.mark.parametrize("sweep", [tc.optimize, tc.evaluate])
def test_only_the_chunks_that_are_computed_are_costed(sweep, tmp_path):
    lazy = sweep(CHUNKED, "tpu-v5e", model=Toy(str(tmp_path)), backend="numpy")
    assert "dask.array" in repr(lazy)
    assert lazy["label"].values[1] == "µ"
    assert not costed(tmp_path)
    lazy["time"].isel(gemm=3).compute()
    assert set(costed(tmp_path)) == {300, 4096}


@pytest.mark.parametrize("lazy_space", [False, True])
def test_a_result_serves_as_table_and_space(lazy_space):
    options = {"model": Toy(), "backend": "numpy"}
    best, lazy = (tc.optimize(table, "tpu-v5e", top=2, vary={"cores": [1, 8]}, **options) for table in (GEMMS, CHUNKED))
    again = tc.evaluate(lazy, "tpu-v5e", space=lazy if lazy_space else best, **options)
    assert again["time"].chunks
    assert_same(again, tc.evaluate(best, "tpu-v5e", space=best, **options))


def test_later_changes_to_the_inputs_do_not_reach_a_lazy_result():
    options = {"model": Toy(), "space": {"tile": np.array([16, 32])}, "vary": {"cores": np.array([1, 2])}}
    lazy, expected = (tc.optimize(table, "tpu-v5e", backend="numpy", **options) for table in (CHUNKED, GEMMS))
    expected = expected.copy(deep=True)
    options["space"]["tile"][0] = options["vary"]["cores"][0] = 7
    assert_same(lazy, expected)


def test_two_sweeps_computed_together_stay_apart():
    models = [Toy(seconds_per_tile=seconds) for seconds in (1.0, 2.0)]
    quick, slow = dask.compute(*(tc.optimize(CHUNKED, "tpu-v5e", model=model, backend="numpy") for model in models))
    xr.testing.assert_equal(slow["time"], 2 * quick["time"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (CHUNKED, {"space": {"vmem_q": 8}}, "unknown axis 'vmem_q'"),
        (CHUNKED, {"keep": ["nothing"]}, "keep: unknown axis"),
        (CHUNKED, {"objective": "tim"}, "Did you mean 'time'"),
        (CHUNKED, {"backend": "torch"}, "unknown backend"),
        (CHUNKED, {"space": {"vmem_m": xr.DataArray([8, 8], dims="gemm").chunk()}}, "2 entries along 'gemm'"),
        (CHUNKED.assign(m=CHUNKED["m"] - 17), {}, r"m\[4\] is 0"),
    ],
)
def test_mistakes_are_raised_at_the_call(table, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.optimize(table, "tpu-v5e", **{"backend": "numpy"} | options)


@pytest.mark.filterwarnings("ignore:::zarr", "error::xarray.SerializationWarning")
@pytest.mark.parametrize("sweep", [tc.optimize, tc.evaluate])
def test_to_zarr_streams_every_variable_in_one_pass(sweep, tmp_path, monkeypatch):
    expected = sweep(GEMMS, "tpu-v5e", model=Toy(), backend="numpy")
    lazy = sweep(CHUNKED, "tpu-v5e", model=Toy(), backend="numpy")
    regions, block = [], job.Sweep.block
    monkeypatch.setattr(job.Sweep, "block", lambda self, region: regions.append(region) or block(self, region))
    lazy.to_zarr(tmp_path / "plain.zarr")
    assert len(regions) == 3
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "plain.zarr").compute(), expected)
    tc.save(lazy, tmp_path / "saved.json")
    assert len(regions) == 6


@pytest.mark.parametrize(("sweep", "room"), [(tc.evaluate, 200), (tc.optimize, 300)])
def test_one_gemm_is_cut_along_other_dimensions_to_fit(sweep, room, monkeypatch):
    options = {"model": Toy(), "vary": {"cores": [1, 2, 4, 8, 16]}, "backend": "numpy"}
    monkeypatch.setattr(blocks, "BLOCK_BYTES", room)
    one = GEMMS.isel(gemm=[2])
    lazy = sweep(one.chunk(), "tpu-v5e", **options)
    assert lazy["time"].data.npartitions > 1
    assert sum(array.data.blocks[(0,) * array.ndim].nbytes for array in lazy.data_vars.values()) <= room
    assert_same(lazy, sweep(one, "tpu-v5e", **options))


def test_a_landscape_past_memory_is_refused_in_memory_but_not_lazily():
    options = {"model": Toy(), "space": {"tile": range(1, 2**18), "split": range(1, 2**18)}, "backend": "numpy"}
    with pytest.raises(tc.InputError, match="pass store="):
        tc.evaluate(GEMMS.isel(gemm=[3]), "tpu-v5e", **options)
    lazy = tc.evaluate(GEMMS.isel(gemm=[3]).chunk(), "tpu-v5e", **options)
    assert lazy.nbytes > 2**41
    assert lazy["tiles"].sel(tile=100, split=7).compute().item() == 41 * 7
    with pytest.raises(tc.InputError, match="more than the limit"):
        tc.evaluate(GEMMS.isel(gemm=[3] * 1000).chunk(), "tpu-v5e", **options)


def test_a_task_keeps_to_one_thread(monkeypatch):
    used = []

    def run_chunks(work, chunks, workers, progress, compiles):
        used.append(len(workers))
        threads.run_chunks(work, chunks, workers, progress, compiles=compiles)

    lazy = tc.evaluate(CHUNKED, "tpu-v5e", model=Toy(), backend="numpy")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(landscape, "run_chunks", run_chunks)
    lazy.compute(scheduler="synchronous")
    tc.evaluate(GEMMS, "tpu-v5e", model=Toy(), backend="numpy")
    assert used == [1, 1, 1, 8]


def test_without_the_extra_local_runs_work_and_a_store_names_it(tmp_path):
    script = """
from importlib.machinery import PathFinder
find_spec, absent = PathFinder.find_spec, ("dask", "distributed", "zarr")
PathFinder.find_spec = lambda name, *rest: None if name in absent else find_spec(name, *rest)
import tilecost as tc
print(tc.optimize(tc.gemms(8, 8, 8), "snitch", model="snitch", backend="numpy").feasible.item())
tc.optimize(tc.gemms(8, 8, 8), "snitch", model="snitch", backend="numpy", store="best.zarr")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert run.stdout == "True\n"
    assert "pip install 'tilecost[dask]'" in run.stderr
    assert not list(tmp_path.iterdir())
