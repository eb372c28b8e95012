"""`optimize` against brute force over the landscape."""

import random

import numpy as np
import pytest
import xarray as xr

import tilecost as tc
from oracles.brute_force import assert_ranked_as, axes_of, nest_identity, ranking
from oracles.machines import rearranged, toy
from oracles.strategies import plainly
from tilecost.models.orders import ORDERS
from tilecost.sweep.compile import backends
from tilecost.sweep.search import choosing
from tilecost.sweep.search.plain import factoring, plan

OBJECTIVES = ["time", "time", "energy", "edp", "dram_bytes", "dram_a_read_bytes", "utilization", "peak_fraction"]


def check(gemms, hardware, space, backend, top, objective="time", maximize=False):
    levels = [name for name, level in hardware.levels.items() if not level.beside]
    ties = [f"{level}_bytes" for level in hardware.levels]
    options = {"space": space, "objective": objective, "maximize": maximize, "backend": backend}
    searches = [plainly, tc.optimize] if backend == "numpy" else [plainly]
    results = [search(gemms, hardware, top=top, **options) for search in searches]
    landscape = tc.evaluate(gemms, hardware, space=space, outputs=[objective, *ties], backend="numpy")
    for gemm in range(gemms.sizes["gemm"]):
        winners = ranking(landscape.isel(gemm=gemm), objective, ties, nest_identity(levels[1:]), top, maximize)
        for best in results:
            assert_ranked_as(best.isel(gemm=gemm), winners)


def random_gemms(rng, count):
    sides = {side: [rng.choice([rng.randint(1, 6), rng.randint(7, 40)]) for _ in range(count)] for side in "mnk"}
    return tc.gemms(**sides, batch=rng.choices([1, 3], k=count), dtype=rng.choices(["bf16", "int4"], k=count))


@pytest.mark.parametrize("seed", range(70))
def test_random_spaces(seed, monkeypatch):
    monkeypatch.setattr(factoring, "SMALL_SPACE", 2**11 if seed % 8 == 0 else 0)
    monkeypatch.setattr(factoring, "BRIEF_SEARCH", 0)
    monkeypatch.setattr(choosing, "BRIEF_SEARCH", 0)
    monkeypatch.setattr(factoring, "PREFERRED_ITEM_SIZE", 4 if seed % 5 == 0 else 2**16)
    rng = random.Random(seed)
    levels = ("l3", "l2", "l1")[-rng.randint(1, 3) :]
    hardware = toy(
        levels=levels,
        per_core=levels[rng.randint(1, len(levels)) :],
        cores=rng.choice([1, 4]),
        capacity=(2500, 900, 300)[-len(levels) :],
        overlap_folds=rng.random() < 0.5,
        keeps_partial_sums=rng.random() < 0.5,
    )
    gemms = random_gemms(rng, 3)
    if seed >= 40:
        hardware = rearranged(rng, hardware) if seed % 3 else tc.load_hardware(hardware, {"dram.granule_bytes": 16})
        gemms = gemms.assign(sparsity=("gemm", ["2:4", "", "1:3"])) if seed % 2 else gemms
    if seed >= 60:
        window = "in 5x4 out 3x2 kernel 3x2 stride 2x1 pad 1x0 dilation 1x2"
        gemms = gemms.assign(m=("gemm", [12, 18, 5]), k=("gemm", [6, 24, 7]), window=("gemm", [window, window, ""]))
    counts = {1: (4, 5), 2: (2, 2), 3: (1, 2)}[len(levels)]
    space = {f"{level}_{side}": rng.sample(range(1, 17), rng.randint(*counts)) for level in levels for side in "mnk"}
    space |= {f"{level}_order": rng.sample(ORDERS, 6 if level == levels[0] else 3) for level in levels}
    space |= {"dataflow": rng.sample(["ws", "os", "is"], 2), "reuse": rng.choice(["refill", "refill", "carry"])}
    check(gemms, hardware, space, "numpy", rng.choice([1, 4]), rng.choice(OBJECTIVES), rng.random() < 0.3)


@pytest.mark.parametrize(("top", "as_on_a_gpu"), [(1, False), (6, False), (2, True), (1, True)])
def test_compiled_search(top, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(backends.Jax, "accelerated", lambda _: as_on_a_gpu)
    monkeypatch.setattr(plan, "ACCELERATOR_BUDGET", plan.CACHE_BUDGET._replace(slabs=2))
    hardware = toy(levels=("l2", "l1"), per_core=("l1",), cores=4, capacity=(2500, 300), dataflows=["os"])
    space = {f"l2_{side}": [4, 7, 16] for side in "mnk"} | {f"l1_{side}": [8, 3] for side in "mnk"}
    check(random_gemms(random.Random(top), 8), hardware, space, "jax", top)


def test_a_pinned_order_is_obeyed_and_never_beats_the_free_optimum():
    gemm, hardware = tc.gemms(12, 10, 14), toy(capacity=200)
    space = {f"l1_{side}": range(1, 15, 2) for side in "mnk"}
    check(gemm, hardware, space, "numpy", 3)
    free = tc.optimize(gemm, hardware, space=space, backend="numpy")
    for order in ORDERS:
        pinned = tc.optimize(gemm, hardware, space=space | {"l1_order": order}, backend="numpy")
        assert pinned.l1_order.item() == order
        assert pinned.time.item() >= free.time.item()


def test_more_places_than_candidates():
    check(tc.gemms([3, 20], 20, 2), toy(), {f"l1_{side}": [4, 32] for side in "mnk"}, "numpy", 40)
    best = tc.optimize(tc.gemms(1, 1, 1), "tpu-v5e", top=3, backend="numpy").isel(gemm=0)
    assert best.reason.values.tolist() == ["", "no candidate left", "no candidate left"]
    assert np.isnan(best.time[1:]).all()
    assert (best.vmem_m == 16).all()


def test_lists_of_configs_and_axes_that_differ_by_gemm():
    rng = np.random.default_rng(0)
    space = {f"l1_{side}": xr.DataArray(rng.integers(1, 12, 30), dims="config") for side in "mn"}
    space["l1_k"] = xr.DataArray(rng.integers(1, 12, (4, 5)), dims=("gemm", "depth"))
    check(random_gemms(random.Random(0), 4), toy(capacity=300), space, "numpy", 5)


def test_deepflow_on_its_default_space():
    def identity(row):
        tiles = [np.minimum.accumulate([row[s], row[f"l2_{s}"], row[f"l1_{s}"]]).tolist() for s in "mnk"]
        return tiles, [s for s in row["order"] if tiles["mnk".index(s)][2] < row[s]]

    gemms = tc.gemms([4096, 77], [3000, 20000], [8191, 500])
    best = tc.optimize(gemms, "deepflow-a100", model="deepflow")
    landscape = tc.evaluate(gemms, "deepflow-a100", model="deepflow")
    assert landscape.time.size == 2 * 128_625
    for gemm in range(2):
        ties = ["dram_bytes", "l2_bytes", "l1_bytes"]
        assert_ranked_as(
            best.isel(gemm=gemm).expand_dims("place"), ranking(landscape.isel(gemm=gemm), "time", ties, identity, 1)
        )


@pytest.mark.parametrize(("hardware", "count"), [("tpu-v5e", 1500), ("a100-80gb", 12)])
def test_winners_do_not_depend_on_backend_batch_order_or_repeats(hardware, count):
    rng = np.random.default_rng(1)
    sides = np.exp(rng.uniform(0, np.log(32768), (3, count))).astype(int)
    sides[:, 0] = [1_000_003, 900_001, 700_001]  # counts that float64 rounds
    plain = tc.optimize(tc.gemms(*sides), hardware, backend="numpy")
    shuffled = rng.integers(0, count, 2 * count)
    compiled = tc.optimize(tc.gemms(*sides[:, [0, *shuffled]]), hardware, backend="jax")
    assert compiled.feasible.all()
    for name in [*axes_of(plain), "time", "dram_bytes", "bound"]:
        np.testing.assert_array_equal(compiled[name], plain[name][[0, *shuffled]])
