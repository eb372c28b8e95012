"""The deepflow model against the outputs of DeepFlow's own script."""

import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tilecost as tc
from conftest import ROOT

DTYPES = {1: "int8", 2: "bf16", 3: "int24", 4: "fp32", 8: "fp64"}
COUNTS = ["l1_bytes", "l2_bytes", "dram_bytes", "flops"]
TILES = [(level, side) for level in ("l0", "l1", "l2") for side in "mkn"]


def evaluate_rows(rows):
    def column(name):
        return xr.DataArray(np.asarray(rows[name]), dims="gemm")

    space = {f"{level}_{side}": column(f"{level}_{side.upper()}") for level, side in TILES}
    vary = {f"{level}.capacity_bytes": column(f"cap_{level}") for level in ("l1", "l2", "dram")}
    return tc.evaluate(
        tc.gemms(rows.M, rows.N, rows.K, dtype=rows.dtype_size.map(DTYPES)),
        "deepflow-a100",
        model="deepflow",
        space=space | {"order": column("order"), "dataflow": column("dataflow")},
        vary=vary | {"array.rows": column("FMA_x"), "array.columns": column("FMA_y")},
    )


def upstream_objects(device, dataflow="best"):
    hardware = tc.load_hardware(f"deepflow-{device.lower()}")
    lists = pd.read_csv(ROOT / "tests/data/gemm/upstream_tile_lists.csv").query("hardware == @device")
    capacities = [2**16, *(hardware.levels[name].capacity_bytes for name in ("l1", "l2", "dram"))]
    tiles = [
        list(map(tuple, lists[lists.level == at][["tile_M", "tile_K", "tile_N"]].values.tolist())) for at in range(4)
    ]
    layers = [SimpleNamespace(size_per_bundle=c, getTileDims=t.copy) for c, t in zip(capacities, tiles, strict=True)]
    return SimpleNamespace(num_bundle=hardware.cores, FMA_dims=(8, 4), dataflow=dataflow), layers


def test_outputs_equal_the_scripts(vectors):
    rows = vectors("gemm/tile_model_vectors.csv", dtype=dict.fromkeys(COUNTS, str)).query("fits_int64 == 1")
    costs = evaluate_rows(rows)
    for name in COUNTS:
        assert costs[name].values.tolist() == [int(text) for text in rows[name]]
    for ours, theirs in {"array_bytes": "sys_bytes", "l1_utilization": "util_l1", "l2_utilization": "util_l2"}.items():
        np.testing.assert_allclose(costs[ours], rows[theirs], rtol=1e-15)


def test_counts_past_int64_are_refused(vectors):
    rows = vectors("gemm/tile_model_vectors.csv").query("fits_int64 == 0")
    assert len(rows) == 28
    for at in range(len(rows)):
        with pytest.raises(tc.InputError, match="int64"):
            evaluate_rows(rows.iloc[[at]])


def test_inner_loops_are_pruned_as_upstream_does(vectors):
    for dataflow, rows in vectors("gemm/inner_loop_candidates.csv").groupby("dataflow"):
        orders = tc.deepflow.inner_loop_orders(tc.gemms(rows.M, rows.N, rows.K), dataflow).values
        assert [" ".join(dict.fromkeys(order[-1] for order in row)) for row in orders] == rows.inner_loops.tolist()


@pytest.mark.parametrize("backend", ["jax", "numpy"])
@pytest.mark.parametrize("device", ["A100", "H100"])
def test_upstreams_rules_give_its_winners(device, backend):
    rows = pd.read_csv(ROOT / "tests/data/gemm/upstream_best_vectors.csv").query("hardware == @device")
    gemms = tc.gemms(rows.M, rows.N, rows.K)
    best = tc.optimize(
        gemms,
        f"deepflow-{device.lower()}",
        model=tc.deepflow.DeepFlow(ties="upstream", respect_capacity=False),
        space=tc.deepflow.space_from(gemms, *upstream_objects(device)),
        backend=backend,
    )
    np.testing.assert_allclose(best.time, rows.time_s, rtol=1e-12)
    assert ["mkn".index(order[-1]) for order in best.order.values] == rows.inner_code.tolist()
    for side in "mkn":
        clamped = best[side]
        for level in ("l2", "l1", "l0"):
            clamped = np.minimum(clamped, best[f"{level}_{side}"])
            np.testing.assert_array_equal(clamped, rows[f"{level}_{side.upper()}"])


def test_optimize_respects_capacity_unless_told_not_to():
    gemm = tc.gemms(8192, 8192, 8192)
    options = {"space": tc.deepflow.space_from(gemm, *upstream_objects("A100")), "backend": "numpy"}
    careless = tc.deepflow.DeepFlow(respect_capacity=False)
    assert tc.optimize(gemm, "deepflow-a100", model="deepflow", **options).l2_utilization.item() <= 1
    assert tc.optimize(gemm, "deepflow-a100", model=careless, **options).l2_utilization.item() > 3


@pytest.mark.parametrize(("dataflow", "loops"), [("best", 1), ("as", 2), ("OS", 2), (0, 3), ("ws", 1)])
def test_enumeration_is_one_dataset_in_upstreams_order(dataflow, loops):
    core, layers = upstream_objects("A100", dataflow)
    candidates = tc.deepflow.enumerate_candidates(core, layers, 1000, 300, 300)
    assert dict(candidates.sizes) == {"candidate": 8000 * loops}
    assert candidates.l2_m.values[: 20 * loops : loops].tolist() == [tile[0] for tile in layers[2].getTileDims()]
    assert candidates.l0_k.values[:: 400 * loops].tolist() == [tile[1] for tile in layers[2].getTileDims()]


@pytest.mark.parametrize("dataflow", ["none", "best", "as"])
def test_enumeration_equals_the_running_script(shared, dataflow):
    script = runpy.run_path(str(shared("gemm/tile.py")))
    core, layers = upstream_objects("H100", dataflow)
    theirs = list(script["TiledGEMM"].enumerate_candidates(core, layers, 1000, 3000, 77, 4))
    ours = tc.deepflow.enumerate_candidates(core, layers, 1000, 3000, 77, 4)
    assert np.stack([ours[name] for name in COUNTS[:3]], 1).tolist() == [list(t.mem_accesses[1:]) for t in theirs]
    np.testing.assert_allclose(ours.array_bytes, [t.mem_accesses[0] for t in theirs], rtol=1e-15)


def test_other_levels_are_refused():
    with pytest.raises(tc.InputError, match="dram, l2, l1"):
        tc.evaluate(tc.gemms(8, 8, 8), "tpu-v5e", model="deepflow")
