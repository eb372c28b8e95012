"""Meaning travels in declarations, so a name changes no number."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from msgspec import to_builtins

import tilecost as tc
from tilecost.models import Axis, Model, Output, common_outputs
from tilecost.models.registry import find_model

GEMMS = tc.gemms([300, 2048], 1024, [4096, 77], repeats=[1, 3])
CLASHES = {
    "loopnest": {"compute", "launch", "ideal", "padding", "fill", "wave", "stall", "lower_bound", "measured"},
    "gpu": {"compute", "launch", "ideal", "shared", "load", "workspace", "latency", "dram_read", "measured"},
}
NAMES = sorted({"idle", "mac", "waiting", "block", "split", "needed", "m", "x_read"}.union(*CLASHES.values()))


def with_level_named(name):
    fields = to_builtins(tc.load_hardware("a100-80gb"))
    levels = {name if level == "l1" else level: figures for level, figures in fields["levels"].items()}
    return tc.load_hardware(fields | {"levels": levels, "sources": {}, "estimates": {}})


def optimum(level, model):
    space = {"l2_m": 512, "l2_n": 512, "l2_k": [64, 512]} if model == "loopnest" else None
    return tc.optimize(GEMMS, with_level_named(level), model=model, space=space, backend="numpy")


@pytest.mark.parametrize("model", CLASHES)
def test_renaming_a_level_changes_no_number_or_is_refused_by_name(model):
    expected = optimum("l1", model)
    for name in NAMES:
        if name in CLASHES[model]:
            with pytest.raises(tc.InputError, match=f"A level is named '{name}'"):
                optimum(name, model)
            continue
        found = optimum(name, model)
        for ours, theirs in ((found, expected), (tc.analysis.totals(found), tc.analysis.totals(expected))):
            assert len(ours) == len(theirs)
            for variable in set(theirs) - {"bound"}:
                np.testing.assert_array_equal(ours[variable.replace("l1_", f"{name}_")], theirs[variable])


@pytest.mark.parametrize(
    ("model", "hardware"), [("loopnest", "h200"), ("gpu", "h200"), ("deepflow", "h200"), ("snitch",) * 2]
)
def test_every_shipped_output_declares_its_total(model, hardware):
    assert all(output.total for output in find_model(model).outputs(tc.load_hardware(hardware)).values())


class Undeclared(Model):
    """As the first release's manual had users write one."""

    def __init__(self, *others):
        self.names = ("dram_bytes", "tile_bytes", *others)

    def axes(self, hardware):
        return {"side": Axis([64, 128])}

    def outputs(self, hardware):
        common = common_outputs(reasons=["the tile needs {tile_bytes} bytes"], bounds=["dram"])
        return common | {name: Output("bytes", count=True) for name in self.names}

    def cost(self, xp, gemm, choice, machine):
        return {"time": 1.0, "feasible": True, "reason": 0, "bound": 0} | dict.fromkeys(
            self.names, 2**20 // choice["side"]
        )


def test_an_undeclared_model_sums_its_traffic_and_breaks_ties_on_it_but_does_not_sum_its_footprint():
    found = tc.analysis.totals(tc.optimize(GEMMS, "tpu-v5e", model=Undeclared(), backend="numpy"))
    assert (found.dram_bytes, found.max_tile_bytes) == (4 * 2**13, 2**13)
    assert "tile_bytes" not in found
    with pytest.warns(UserWarning, match="link_bytes may be traffic or a footprint"):
        found = tc.analysis.totals(tc.optimize(GEMMS, "tpu-v5e", model=Undeclared("link_bytes"), backend="numpy"))
    assert found.link_bytes == 4 * 2**13


def test_a_derived_variable_does_not_inherit_a_meaning():
    best = optimum("l1", "loopnest")
    with xr.set_options(keep_attrs=True):
        found = tc.analysis.totals(best.assign(slowdown=best.time / 1e-6, link_time=best.time * 2))
    assert "slowdown" not in found
    assert found.link_time == 2 * found.time


def test_totals_by_many_columns_hold_only_the_groups_that_occur(tmp_path):
    m, n, k = np.random.default_rng(0).integers(1, 5000, (3, 200))
    table = tc.gemms([*m, m[0]], [*n, n[0]], [*k, k[0]])
    best = tc.optimize(table, "tpu-v5e", space={"vmem_m": 128, "vmem_n": 128, "vmem_k": 128}, backend="numpy")
    found = tc.analysis.totals(best, by=["m", "n", "k"])
    assert found.sizes == {"group": 200}
    assert found.time.sel(m=m[0], n=n[0], k=k[0]) == 2 * best.time[0]
    assert found.time_share.sum() == pytest.approx(1)
    tc.save(found, tmp_path / "totals.csv")
    np.testing.assert_array_equal(tc.load(tmp_path / "totals.csv").k, k)


@pytest.mark.parametrize("declared", [True, False])
def test_a_kernel_set_from_csv_is_the_one_from_memory(declared, tmp_path):
    costs = tc.evaluate(GEMMS, "h100-sxm", model="gpu", vary={"cores": [66, 132]}, outputs=[], backend="numpy")
    tc.save(costs, tmp_path / "costs.csv")
    rows = pd.read_csv(tmp_path / "costs.csv", float_precision="round_trip")
    rows = rows.sample(frac=1, random_state=0) if declared else rows.drop(columns="declarations")
    rows.to_csv(tmp_path / "costs.csv", index=False)
    saved = tc.load(tmp_path / "costs.csv").sortby("gemm")
    with pytest.raises(tc.InputError, match="one value of 'cores'"):
        tc.analysis.kernel_set(saved, 2)
    found, expected = (tc.analysis.kernel_set(result.sel(cores=66), 2) for result in (saved, costs))
    xr.testing.assert_equal(found, expected)


def named(name):
    return xr.DataArray([1, 2], {name: ["1.1", "1.10"]})


@pytest.mark.parametrize("suffix", ["nc", "json", "csv"])
@pytest.mark.parametrize(
    ("table", "vary"),
    [
        (GEMMS.assign(model=("gemm", ["gpt", "bert"]), hardware=("gemm", ["a", "a"])), None),
        (
            GEMMS.assign({name: ("gemm", ["007", "1e3"]) for name in ("format", "dimensions", "declarations", "=x")}),
            None,
        ),
        (GEMMS, {"cores": named("hardware")}),
        (GEMMS, {"cores": named("model"), "clock_hz": named("chip revision") * 10**9}),
        (GEMMS, {"cores": [4, 4, 2], "clock_hz": xr.DataArray([1e9, 2e9], dims="it's")}),
        (GEMMS.assign_coords(gemm=["1.1", "1.10"]), None),
        (GEMMS.isel(gemm=[]), {"cores": [1, 2]}),
    ],
)
def test_what_saves_loads(table, vary, suffix, tmp_path):
    best = tc.optimize(table, "tpu-v5e", vary=vary, top=2, backend="numpy")
    tc.save(best, tmp_path / f"best.{suffix}")
    xr.testing.assert_identical(tc.load(tmp_path / f"best.{suffix}"), best)
    np.testing.assert_array_equal(tc.read_gemms(tmp_path / f"best.{suffix}").m, table.m)
