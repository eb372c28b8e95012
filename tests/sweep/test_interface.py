"""How `space`, `vary`, `keep` and `top` shape a result, and what the sweep promises about JAX."""

import io
import json
from unittest.mock import patch

import jax
import numpy as np
import pytest
import xarray as xr

import tilecost as tc
from oracles.brute_force import assert_ranked_as, axes_of, ranking
from oracles.machines import toy
from oracles.strategies import plainly, with_bounds
from tilecost.models import ceil_div, common_outputs
from tilecost.sweep.search import winners
from tilecost.sweep.search.plain import factoring

GEMMS = tc.gemms([1, 300, 4099], 512, [768, 64, 1000], label=["a", "b", "c"])
MACHINE = toy(capacity=2**16, rows=16, columns=16)


def optimize(gemms=GEMMS, hardware=MACHINE, **options):
    return tc.optimize(gemms, hardware, backend="numpy", **options)


def test_lists_become_dimensions_scalars_pin_and_data_arrays_keep_theirs():
    pairs = {
        side: xr.DataArray(sides, coords={"pair": ["x", "y"]})
        for side, sides in {"l1_m": [8, 9], "l1_n": [4, 2]}.items()
    }
    costs = tc.evaluate(GEMMS, MACHINE, space=pairs | {"l1_k": 32, "l1_order": ["KMN", "mnk"], "dataflow": "os"})
    assert costs.time.dims == ("gemm", "pair", "l1_order")
    assert costs.l1_order.values.tolist() == ["kmn", "mnk"]
    assert costs.label.values.tolist() == ["a", "b", "c"]
    alone = tc.evaluate(GEMMS, MACHINE, space={"l1_m": 9, "l1_n": 2, "l1_k": 32, "l1_order": "kmn", "dataflow": "os"})
    np.testing.assert_array_equal(costs.dram_bytes.sel(pair="y", l1_order="kmn"), alone.dram_bytes)
    assert (costs.time.units, costs.dram_bytes.units, costs.energy.units) == ("seconds", "bytes", "joules")
    assert (costs.dram_bytes.dtype, costs.feasible.dtype, costs.bound.dtype) == (np.int64, bool, np.int8)
    assert json.loads(costs.bound.words) == ["compute", "dram", "l1"]
    assert costs.time.values.flags.writeable


def test_vary_equals_loading_each_machine():
    vary = {"l1.capacity_bytes": ["4 KiB", 2**16], "array.rows": xr.DataArray([8, 32], dims="design")}
    vary["cores"] = xr.DataArray([1, 6], dims="design")
    best = optimize(vary=vary)
    assert best.time.dims == ("gemm", "l1_capacity_bytes", "design")
    for capacity in (4096, 2**16):
        for design, (rows, cores) in enumerate([(8, 1), (32, 6)]):
            machine = tc.load_hardware(MACHINE, {"l1.capacity_bytes": capacity, "array.rows": rows, "cores": cores})
            one = best.sel(l1_capacity_bytes=capacity).isel(design=design).reset_coords(drop=True)
            xr.testing.assert_equal(one, optimize(hardware=machine).reset_coords(drop=True))


def test_a_varied_rate_applies_to_its_dtype_alone():
    gemms = tc.gemms(512, 512, 512, dtype=["bf16", "int8"])
    cycles = optimize(gemms, vary={"array.macs_per_cycle.int8": [256, 1024]}, objective="compute_cycles").compute_cycles
    assert cycles.values[0, 0] == cycles.values[0, 1] == cycles.values[1, 0]
    assert cycles.values[1, 1] == -(-cycles.values[1, 0] // 4)


def test_an_optimum_evaluates_again_to_the_same_digits():
    best = optimize(top=3, keep=["dataflow"], vary={"l1.capacity_bytes": [2**13, 2**16], "cores": [1, 4]})
    assert best.time.dims == ("gemm", "l1_capacity_bytes", "cores", "dataflow", "place")
    for rows in (slice(None), [2, 0]):
        again = tc.evaluate(GEMMS.isel(gemm=rows), MACHINE, space=best)
        for name in ("time", "energy", "dram_bytes"):
            np.testing.assert_array_equal(again[name], best[name].isel(gemm=rows))


@pytest.mark.parametrize("axis", ["dataflow", "l1_m", "l1_order"])
def test_a_kept_axis_equals_pinning_each_value(axis):
    kept = optimize(keep=[axis])
    for value in kept[axis].values[:3]:
        pinned = optimize(space={axis: value})
        for name in [*axes_of(pinned), "time"]:
            np.testing.assert_array_equal(kept[name].sel({axis: value}).broadcast_like(pinned.time), pinned[name])


def test_keeping_one_axis_of_a_list_of_configs_gives_the_best_for_each_value():
    space = {"l1_m": xr.DataArray([16, 64, 16, 64], dims="config"), "l1_n": xr.DataArray([8, 8, 64, 32], dims="config")}
    kept = optimize(space=space, keep=["l1_m"])
    by_config = optimize(space=space, keep=["config"])
    np.testing.assert_allclose(kept.time, by_config.time.groupby(by_config.l1_m.isel(gemm=0, drop=True)).min())


def test_the_places_of_an_earlier_optimum_can_be_kept():
    best = optimize(top=3)
    np.testing.assert_array_equal(optimize(space=best, keep=["place"]).time, best.time)


def test_an_empty_table_gives_an_empty_result():
    empty = tc.gemms([], [], [])
    assert dict(tc.optimize(empty, "a100-80gb", top=2).time.sizes) == {"gemm": 0, "place": 2}
    assert tc.evaluate(empty, "tpu-v5e").time.shape == (0, 11, 11, 11, 6, 1)


def test_a_row_of_a_table_and_a_result_serve_as_tables():
    best = optimize()
    assert optimize(GEMMS.isel(gemm=1)).time.item() == best.time[1]
    xr.testing.assert_identical(optimize(best), best)


def test_repeated_shapes_are_searched_once():
    with patch.object(winners, "_fill", wraps=winners._fill) as fill:
        best = optimize(GEMMS.isel(gemm=[0, 1, 2] * 50))
    assert len(fill.call_args.args[1].rows) == 3
    np.testing.assert_array_equal(best.time, np.tile(optimize().time, 50))


@pytest.mark.parametrize(
    ("search", "space"),
    [
        (plainly, {"vmem_m": [16, 24, 512] * 4}),  # structures that no other test compiles
        (with_bounds, {"vmem_m": [16, 24, 512], "vmem_order": ["mnk", "knm"]}),
    ],
)
def test_new_shapes_and_hardware_values_never_recompile_and_jax_is_left_alone(search, space, caplog, request):
    jax.config.update("jax_log_compiles", True)  # a scope would not reach the threads that compile
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    many = tc.gemms(np.arange(1, 3000), 77, 99_999)
    search(many, "tpu-v5e", space=space, backend="jax")
    assert "Compiling" in caplog.text
    caplog.clear()
    other = tc.load_hardware("tpu-v5e", {"vmem.capacity_bytes": "3 MiB", "dram.bandwidth_bytes_per_second": "1 TB/s"})
    best = search(tc.gemms(91, np.arange(1, 2000), 513), other, space=space, backend="jax")
    assert "Compiling" not in caplog.text
    assert jax.numpy.arange(3).dtype == np.int32
    assert all(type(variable.data) is np.ndarray for variable in best.data_vars.values())


def test_visiting_items_compiles_once_for_any_types_batches_and_varied_fields(caplog, request):
    space = {"vmem_m": [16, 24, 512] * 4}
    plainly(GEMMS, "tpu-v5e", space=space, backend="jax")
    jax.config.update("jax_log_compiles", True)
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    many = tc.gemms(np.arange(1, 3000), 77, 99_999, dtype=["int8", "bf16"] * 1499 + ["int8"], batch=np.arange(1, 3000))
    plainly(many, "tpu-v6e", space=space, backend="jax")
    plainly(GEMMS, "tpu-v5e", space=space, vary={"vmem.capacity_bytes": [2**20, 2**22], "cores": [1, 2]}, backend="jax")
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_the_progress_bar_can_be_forced_or_turned_off(progress, shown, monkeypatch):
    monkeypatch.setattr("sys.stderr", stream := io.StringIO())
    optimize(progress=progress)
    assert ("100%" in stream.getvalue()) == shown


class Padding(tc.Model):
    """A user's model: padded work, plus a fee for each block."""

    def __init__(self, fee):
        self.fee = fee

    def axes(self, hardware):
        return {"rows": tc.Axis(range(1, 41)), "columns": tc.Axis(range(1, 61))}

    def outputs(self, hardware):
        return common_outputs(reasons=["{cells} cells are too many"], bounds=["work"]) | {
            "cells": tc.Output(count=True)
        }

    def cost(self, xp, gemm, choice, machine):
        cells = choice["rows"] * choice["columns"]
        blocks = ceil_div(xp, gemm.m, choice["rows"]) * ceil_div(xp, gemm.n, choice["columns"])
        time = blocks * (cells + self.fee) / machine["clock_hz"]
        return {"time": time, "cells": cells, "feasible": cells <= 500, "reason": 1 * (cells > 500), "bound": 0}


@pytest.mark.parametrize(("backend", "item_size"), [("numpy", 2**16), ("numpy", 64), ("jax", 64)])
def test_a_users_model_gets_the_whole_sweep(backend, item_size, monkeypatch):
    monkeypatch.setattr(factoring, "PREFERRED_ITEM_SIZE", item_size)
    model = Padding(fee=0)
    for model.fee in (3, 200):
        best = tc.optimize(GEMMS, MACHINE, model=model, top=4, backend=backend)
        landscape = tc.evaluate(GEMMS, MACHINE, model=model)
        for gemm in range(3):
            expected = ranking(landscape.isel(gemm=gemm), "time", [], lambda row: (row["rows"], row["columns"]), 4)
            assert_ranked_as(best.isel(gemm=gemm), expected)
    assert optimize(model=model, space={"rows": [40, 30], "columns": 60}).reason[0] == "1800 cells are too many"
