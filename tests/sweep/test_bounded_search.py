"""The bounded search against the plain one, which `test_optimality` holds to brute force."""

import random
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr

import tilecost as tc
from oracles.brute_force import axes_of
from oracles.machines import rearranged, toy
from oracles.strategies import plainly, with_bounds
from tilecost.models.orders import ORDERS
from tilecost.sweep.compile import backends
from tilecost.sweep.search.bounded import descent, search, sets
from tilecost.sweep.search.bounded.block import Block
from tilecost.sweep.search.chains import distinct_chains
from tilecost.sweep.search.plain import factoring, kernel, plan

LEAST = ["time"] * 6 + ["energy", "edp", "dram_bytes", "l1_bytes", "dram_a_read_bytes", "l1_fill_bytes"]
LEAST += ["compute_cycles", "l1_needed_bytes", "l1_energy", "lower_bound_ratio", "padding_time"]
MOST = ["utilization", "peak_fraction"]

pytestmark = pytest.mark.filterwarnings("ignore:The best .* on its ladder")


def assert_same_winners(gemms, hardware, backend="numpy", **options):
    expected = plainly(gemms, hardware, backend="numpy", **options)
    found = with_bounds(gemms, hardware, backend=backend, **options)
    for name in (*axes_of(expected), "feasible", "reason"):
        np.testing.assert_array_equal(found[name], expected[name], name)
    return found


def random_machine(rng, depth):
    levels = [f"l{number}" for number in range(depth, 0, -1)]
    smallest = rng.choice([60, 150, 400])
    hardware = toy(
        levels=levels,
        per_core=levels[rng.randint(0, depth) :],
        cores=rng.choice([1, 4, 7, 108]),
        capacity=tuple(smallest * rng.choice([3, 6]) ** outside for outside in range(depth - 1, -1, -1)),
        buffers=rng.randint(1, 2),
        rate=rng.choice([0.25, 1, 8]),
        overlap_folds=rng.random() < 0.5,
        keeps_partial_sums=rng.random() < 0.5,
    )
    speeds = {f"{name}.bandwidth_bytes_per_second": 1e9 * rng.choice([1, 4, 30]) for name in hardware.levels}
    hardware = tc.load_hardware(hardware, speeds)
    return levels, rearranged(rng, hardware) if rng.random() < 0.5 else hardware


def random_gemms(rng, count):
    def side():
        return rng.choice([rng.randint(1, 6), rng.randint(7, 70), 2 ** rng.randint(2, 6)])

    dtypes = rng.choice([["bf16"], ["bf16", "int4", "fp6"]])
    return tc.gemms(
        **{name: [side() for _ in range(count)] for name in "mnk"},
        batch=rng.choices(rng.choice([[1], [1, 3]]), k=count),
        accumulate=rng.choices(rng.choice([[False], [False, True]]), k=count),
        dtype=rng.choices(dtypes, k=count),
        sparsity=rng.choices(rng.choice([[""], [""], ["", "2:4", "1:3"]]), k=count),
    )


def random_space(rng, levels):
    """Sides that divide their parents, or any sides in any order."""
    offered = [1, 2, 4, 8, 16, 32] if rng.random() < 0.4 else range(1, 25)
    sides, orders = {1: (16, 6), 2: (4, 6), 3: (3, 3), 4: (2, 3), 5: (2, 2)}[len(levels)]
    space = {f"{level}_{side}": rng.sample(offered, min(sides, len(offered))) for level in levels for side in "mnk"}
    space |= {f"{level}_order": rng.sample(ORDERS, rng.randint(orders - 1, orders)) for level in levels}
    reuse = rng.choice(["refill", "refill", "carry", ["carry", "refill"]])
    return space | {"dataflow": rng.sample(["ws", "os", "is"], rng.randint(1, 2)), "reuse": reuse}


@pytest.mark.parametrize("seed", range(90))
def test_random_machines_and_spaces(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(descent, "WORTH_BOUNDING", 1)
    monkeypatch.setattr(descent, "FEW_NODES", rng.choice([1, 16]))
    monkeypatch.setattr(descent, "MOST_TAKEN_UP", rng.choice([2**19, 40]))
    levels, hardware = random_machine(rng, rng.choice([1, 2, 3, 3, 3, 4, 5]))
    objective = rng.choice(LEAST + MOST)
    options = {"objective": objective, "maximize": objective in MOST, "top": rng.choice([None, None, 2, 7])}
    assert_same_winners(random_gemms(rng, 5), hardware, space=random_space(rng, levels), **options)


@pytest.mark.parametrize("seed", range(16))
def test_items_that_a_gpu_screens_out_never_win(seed, monkeypatch):
    rng = random.Random(seed)
    levels, hardware = random_machine(rng, rng.randint(1, 3))
    gemms, objective = random_gemms(rng, 4), rng.choice(LEAST + MOST)
    options = {"space": random_space(rng, levels), "objective": objective, "maximize": objective in MOST}
    expected = plainly(gemms, hardware, backend="numpy", **options)
    monkeypatch.setattr(backends.Backend, "accelerated", lambda _: True)
    monkeypatch.setattr(plan, "ACCELERATOR_BUDGET", plan.NUMPY_BUDGET)
    monkeypatch.setattr(factoring, "BRIEF_SEARCH", 0)
    monkeypatch.setattr(factoring, "SMALL_SPACE", 0)
    with patch.object(kernel, "promising_items", wraps=kernel.promising_items) as screen:
        xr.testing.assert_equal(plainly(gemms, hardware, backend="numpy", **options), expected)
    assert screen.called


@pytest.mark.parametrize("seed", range(12))
def test_kept_axes_varied_figures_and_lists_of_each_row(seed):
    rng = random.Random(seed)
    levels, hardware = random_machine(rng, rng.randint(1, 2))
    space, options = random_space(rng, levels), {"top": rng.choice([None, 3])}
    space["l1_m"] = "divisors"
    space[f"{levels[0]}_n"] = xr.DataArray(np.random.default_rng(seed).integers(1, 9, (4, 3)), dims=("gemm", "width"))
    if seed % 2:
        options["keep"] = rng.sample(["l1_k", "l1_order", "dataflow"], 2)
    if seed % 3 and not hardware.mesh:
        options["vary"] = {"cores": [1, 5], "l1.capacity_bytes": [70, 900]}
    assert_same_winners(random_gemms(rng, 4), hardware, space=space, **options)


def awkward_gemms(count, seed=0, largest=32768, **columns):
    return tc.gemms(*np.exp(np.random.default_rng(seed).uniform(0, np.log(largest), (3, count))).astype(int), **columns)


@pytest.mark.parametrize(
    ("hardware", "count", "options"),
    [
        ("tpu-v5e", 300, {"top": 3}),
        ("a100-80gb", 14, {}),
        ("deepflow-a100", 40, {"model": "deepflow", "top": 2}),
        ("deepflow-h100", 20, {"model": "deepflow", "objective": "l2_bytes", "space": {"dataflow": ["wst", "ost"]}}),
        ("tpu-v1", 40, {"objective": "energy"}),
        ("gemmini", 40, {}),
        ("wormhole", 20, {}),
    ],
)
def test_shipped_machines(hardware, count, options):
    dtype = "int8" if hardware in ("tpu-v1", "gemmini") else "bf16"
    assert assert_same_winners(awkward_gemms(count, dtype=dtype), hardware, **options).feasible.any()


def test_a_cpu_whose_operands_bypass_levels():
    orders = {f"{level}_order": ["nkm", "mnk", "knm"] for level in ("l3", "l2", "l1")}
    assert_same_winners(awkward_gemms(5, largest=600, dtype="fp32"), "haswell", space=orders)


def test_a_fine_ladder():
    space = {f"vmem_{side}": range(1, 300, 3) for side in "mnk"}
    hardware = tc.load_hardware("tpu-v5e", {"vmem.capacity_bytes": "96 KiB"})
    assert_same_winners(awkward_gemms(6, largest=2000), hardware, space=space, top=3)


def test_compiled_floors_in_several_blocks(monkeypatch):
    monkeypatch.setattr(search, "MOST_LANES", 16)
    rng = random.Random(1)
    levels, hardware = random_machine(rng, 3)
    assert_same_winners(random_gemms(rng, 21), hardware, backend="jax", space=random_space(rng, levels), top=2)


def test_six_levels_need_more_than_one_float_for_an_index():
    levels = [f"l{number}" for number in range(6, 0, -1)]
    hardware = toy(levels=levels, capacity=(9000, 5000, 2000, 900, 400, 100))
    gemms, ladders = tc.gemms([8, 3], [4, 8], [8, 5]), {f"{level}_{side}": [8, 2] for level in levels for side in "mnk"}
    orders = {f"{level}_order": ["mnk", "kmn"] for level in levels}
    # Repeated rungs make the nominal space vast, and can never win a tie.
    vast = tc.optimize(gemms, hardware, space={name: sides * 5 for name, sides in ladders.items()} | orders)
    xr.testing.assert_equal(vast, plainly(gemms, hardware, space=ladders | orders, backend="numpy"))


def test_five_levels_on_their_default_ladders_cost_few_candidates():
    levels = [f"l{number}" for number in range(5, 0, -1)]
    capacity = (2**27, 2**24, 2**20, 2**17, 2**15)
    hardware = toy(levels=levels, per_core=levels[2:], cores=8, capacity=capacity, rows=16, columns=16)
    gemms = tc.gemms([4096, 300], [1000, 14336], [4097, 77])
    with patch.object(Block, "costs", autospec=True, side_effect=Block.costs) as costs:
        best = tc.optimize(gemms, hardware)
    assert 0 < sum(len(call.args[1]) for call in costs.call_args_list) < 20_000
    for level in levels:  # no change to one level does better
        others = {name: best[name] for name in axes_of(best) if not name.startswith(level)}
        xr.testing.assert_equal(plainly(gemms, hardware, space=others, backend="numpy"), best)


def test_a_subclass_that_changes_the_costs_gets_its_own_optimum():
    class PrefersTraffic(tc.models.Loopnest):
        def cost(self, xp, gemm, choice, machine):
            terms = super().cost(xp, gemm, choice, machine)
            terms["time"] = lambda: 1 / terms["dram_bytes"]
            return terms

    gemms = awkward_gemms(40)
    best = tc.optimize(gemms, "tpu-v5e", model=PrefersTraffic())
    np.testing.assert_array_equal(
        best.dram_bytes, tc.optimize(gemms, "tpu-v5e", objective="dram_bytes", maximize=True).dram_bytes
    )


@pytest.mark.parametrize("seed", range(20))
def test_chains_are_the_first_of_each_class_on_every_size(seed):
    rng = random.Random(seed)
    ladders = tuple(tuple(rng.choices(range(1, 9), k=rng.randint(1, 5))) for _ in range(rng.randint(1, 4)))
    for size in range(1, 10):
        first = {}
        for positions in np.ndindex(*map(len, ladders)):
            sides = [ladder[at] for ladder, at in zip(ladders, positions, strict=True)]
            first.setdefault(tuple(np.minimum.accumulate([size, *sides]).tolist()), positions)
        assert sorted(map(tuple, distinct_chains(ladders).up_to(size).positions.tolist())) == sorted(first.values())


@pytest.mark.parametrize("seed", range(10))
def test_every_split_shares_a_set_out_and_a_set_takes_its_members_least(seed):
    rng = np.random.default_rng(seed)
    values = np.unique(rng.integers(0, [3, 40, 6][: seed % 3 + 1], (60, seed % 3 + 1)), axis=0)
    found = sets.sets_of(values)
    lacks = np.ones((len(found.cuts), len(values)))
    lacks[: len(values)] -= np.eye(len(values))
    found.fill_with_least(lacks)
    members, children = 1 - lacks, iter(found.children)
    assert members[found.kinds[0]].all()
    for own, counts in zip(members, found.child_counts, strict=True):
        assert counts.any() == (own.sum() > 1)
        for count in counts[counts > 0]:
            np.testing.assert_array_equal(sum(members[next(children)] for _ in range(count)), own)
