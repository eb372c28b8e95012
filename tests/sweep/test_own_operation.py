"""A user's own operation, with no m, n or k, gets all that a GEMM gets."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
import xarray as xr

import tilecost as tc
from scaling import assert_same
from tilecost.models import ceil_div, common_outputs
from tilecost.sweep.search.plain import factoring

STENCIL = tc.Operation(
    "stencil",
    sizes=["height", "width", tc.Column("sweeps", 1)],
    operands=[tc.Operand("grid", ["height", "width"]), tc.Operand("out", ["height", "width"], role="output")],
    columns=[
        tc.Column("halo", 0),
        tc.Column("density", 1.0),
        tc.Column("edges", "clamp", words=["clamp", "wrap"]),
        tc.Column("in_place", False),
    ],
    tags=["stage"],
    runs=["frame"],
)
SIDES = (8, 24, 64, 200, 512)
TABLE = tc.table(
    STENCIL,
    height=[100, 1080, 7, 100],
    width=[333, 1920, 4000, 333],
    sweeps=[1, 2, 1, 1],
    halo=[1, 3, 0, 1],
    density=[1, 0.25, 1, 0.5],
    edges=["clamp", "wrap", "clamp", "clamp"],
    in_place=[False, False, True, False],
    dtype=["bf16", "int8", "bf16", "bf16"],
    repeats=[1, 2, 3, 4],
)
SMALL = tc.load_hardware("tpu-v5e", {"vmem.capacity_bytes": 40_000})


@dataclass(frozen=True)
class Halos(tc.Model):
    name = "halos"
    operations = (STENCIL,)

    def axes(self, hardware):
        return {
            "rows": tc.Axis(SIDES, level="vmem", tiles="height"),
            "columns": tc.Axis(SIDES, level="vmem", tiles="width"),
        }

    def tile_chains(self, hardware):
        return {"height": ["rows"], "width": ["columns"]}

    def outputs(self, hardware):
        return common_outputs(reasons=["a tile takes {held}"], bounds=["dram"]) | {
            "moved": tc.Output("bytes", count=True, total="sum", measures="traffic", level="dram"),
            "held": tc.Output("bytes", count=True, total="peak", measures="footprint", level="vmem"),
            "overlap_time": tc.Output("1", "a ratio, whatever its name", total="ratio"),
        }

    def cost(self, xp, stencil, choice, machine):
        rows, columns = xp.minimum(choice["rows"], stencil.height), xp.minimum(choice["columns"], stencil.width)
        tiles = ceil_div(xp, stencil.height, rows) * ceil_div(xp, stencil.width, columns)
        held = (rows + 2 * stencil.halo) * (columns + 2 * stencil.halo) * stencil.bits_grid // 8
        written = (1 - stencil.in_place) * stencil.height * stencil.width * stencil.bits_out // 8
        moved = stencil.sweeps * (tiles * held + written + 64 * stencil.edges)
        fits = held <= machine["vmem.capacity_bytes"]
        time = stencil.density * moved / machine["dram.bandwidth_bytes_per_second"]
        outputs = {"moved": moved, "held": held, "overlap_time": held / moved}
        return {"time": time, "feasible": fits, "reason": 1 - fits, "bound": 0} | outputs


def counted(row, rows, columns):
    """The bytes moved and held, from a loop over the tiles."""
    height, width, halo, size = row.height, row.width, row.halo, {"bf16": 2, "int8": 1}[row.dtype_grid]
    held = (min(rows, height) + 2 * halo) * (min(columns, width) + 2 * halo) * size
    moved = sum(held for _ in range(0, height, rows) for _ in range(0, width, columns))
    return row.sweeps * (moved + (not row.in_place) * height * width * size + 64 * (row.edges == "wrap")), held


def run(sweep=tc.optimize, table=TABLE, hardware=SMALL, **options):
    return sweep(table, hardware, model=Halos(), **{"backend": "numpy"} | options)


def test_evaluate_equals_a_loop():
    costs = run(tc.evaluate)
    assert costs.time.dims == ("stencil", "rows", "columns")
    for row, rows, columns in product(TABLE.to_dataframe().itertuples(), SIDES, SIDES):
        one = costs.sel(stencil=row.Index, rows=rows, columns=columns)
        assert (one.moved, one.held) == counted(row, rows, columns)
        assert one.time == pytest.approx(row.density * one.moved.item() / SMALL.bandwidth())


@pytest.mark.parametrize(("backend", "small_space"), [("numpy", 2**11), ("numpy", 0), ("jax", 0)])
def test_optimize_with_vary_and_top_equals_brute_force(backend, small_space, monkeypatch):
    monkeypatch.setattr(factoring, "SMALL_SPACE", small_space)
    monkeypatch.setattr(factoring, "BRIEF_SEARCH", small_space)
    capacities = [1000, 40_000]
    best = run(vary={"vmem.capacity_bytes": capacities}, top=2, backend=backend)
    assert best.time.dims == ("stencil", "vmem_capacity_bytes", "place")
    for row, capacity in product(TABLE.to_dataframe().itertuples(), capacities):
        costs = [counted(row, *tile) for tile in product(SIDES, SIDES)]
        found = best.sel(stencil=row.Index, vmem_capacity_bytes=capacity)
        assert found.moved[0] == min(moved for moved, held in costs if held <= capacity) <= found.moved[1]


def test_totals_follow_the_declarations_and_not_the_names():
    best = run(table=TABLE.assign(stage=("stencil", list("abab")), frame=("stencil", [1, 1, 2, 2])))
    found = tc.analysis.totals(best, by="stage")
    np.testing.assert_array_equal(found.moved, (best.moved * best.repeats).values.reshape(2, 2))
    assert tc.analysis.totals(best).max_held.values.tolist() == best.held.values.reshape(2, 2).max(axis=1).tolist()
    assert not {"held", "overlap_time"} & set(found)
    assert found.stencils.sum() == 4


@pytest.mark.parametrize("suffix", ["nc", "json", "csv"])
def test_it_saves_and_evaluates_again(suffix, tmp_path):
    best = run(top=2, vary={"cores": [1, 2]})
    tc.save(best, tmp_path / f"best.{suffix}")
    saved = tc.load(tmp_path / f"best.{suffix}")
    xr.testing.assert_identical(saved, best)
    xr.testing.assert_identical(tc.analysis.totals(saved), tc.analysis.totals(best))
    np.testing.assert_array_equal(run(tc.evaluate, saved, tc.load_hardware(saved), space=saved).time, best.time)


@pytest.mark.parametrize("sweep", [tc.optimize, tc.evaluate])
def test_dask_and_a_store_give_the_same_result(sweep, tmp_path):
    lazy = run(sweep, TABLE.chunk(stencil=3))
    assert lazy.time.chunks[0] == (3, 1)
    assert_same(lazy, run(sweep))
    run(sweep, store=tmp_path / "costs.zarr")
    assert_same(tc.load(tmp_path / "costs.zarr"), run(sweep))


def test_it_is_reported_and_explained():
    best = run(hardware=[SMALL, "tpu-v4"])
    table = str(tc.report.optimum(best))
    assert "4 stencils on tpu-v5e, tpu-v4" in table
    assert all(heading in table for heading in ("height×width", "vmem tile", "dram", "halo"))
    assert "7 × 4000, in_place True, bf16, on tpu-v5e, by halos" in tc.explain(
        TABLE.isel(stencil=2), SMALL, model=Halos()
    )


def test_a_row_that_cannot_run_says_why():
    best = run(vary={"vmem.capacity_bytes": 150}, outputs=[])
    assert best.reason.values.tolist()[:3] == ["a tile takes 200", "a tile takes 196", ""]


def test_a_model_refuses_an_operation_that_it_does_not_cost():
    with pytest.raises(tc.InputError, match="holds stencils, but the model loopnest costs GEMMs"):
        tc.optimize(TABLE, "tpu-v5e")
    with pytest.raises(tc.InputError, match="holds GEMMs, but the model halos costs stencils"):
        run(table=tc.gemms(1, 1, 1))
    with pytest.raises(tc.InputError, match="roofline is for GEMMs"):
        tc.analysis.roofline(run())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tc.table(STENCIL, height=1), "needs the column width"),
        (lambda: tc.table(STENCIL, height=1, width=1, hallo=1), "Did you mean 'halo'"),
        (lambda: tc.table(STENCIL, height=1, width=1, edges="mirror"), "edges: unknown value 'mirror'"),
        (lambda: tc.table(STENCIL, height=1, width=1, density=np.nan), r"density\[0\] is nan"),
        (lambda: run(table=TABLE.assign(halo=-TABLE.halo)), r"halo\[0\] is -1"),
        (lambda: tc.Operation("op", ["x"], [tc.Operand("a", ["y"])]), "operand a: unknown size 'y'"),
        (lambda: tc.Operation("op", ["x", "label"], [tc.Operand("a", ["x"])]), "'label' names two things"),
        (lambda: tc.Operation("my op", ["x"], [tc.Operand("a", ["x"])]), "cannot be a name"),
        (lambda: tc.Operation("op", ["x"], []), "an operand that is an input"),
        (lambda: tc.Output(total="add"), "unknown value 'add'"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(tc.InputError, match=message):
        build()
