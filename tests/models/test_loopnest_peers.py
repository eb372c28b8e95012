"""Loopnest against the outputs of ZigZag, SCALE-Sim and AccelForge. With one-byte types, bytes are elements."""

import numpy as np
import xarray as xr

import tilecost as tc
from oracles.machines import toy


def byte_gemms(rows):
    return tc.gemms(rows.M, rows.N, rows.K, dtype="int8", dtype_acc="int8")


def per_gemm(column):
    return xr.DataArray(np.asarray(column), dims="gemm")


def test_traffic_equals_zigzags(vectors):
    for levels, rows in vectors("peers/zigzag_accesses.csv").groupby("n_levels"):
        on_chip = ("l2", "l1")[3 - levels :]
        space = {f"{level}_{side}": per_gemm(rows[f"{level}_{side}"]) for level in on_chip for side in "mnk"}
        for level, parent in zip(on_chip, ("dram", *on_chip), strict=False):
            space[f"{level}_order"] = per_gemm(rows[f"order_{parent}"])
        hardware = toy(levels=on_chip, rows=1, columns=1)
        costs = tc.evaluate(byte_gemms(rows), hardware, space=space | {"reuse": "carry", "dataflow": "os"})
        outer_of = dict(zip(on_chip, ("dram", *on_chip), strict=False))
        for at, row in enumerate(rows.itertuples()):
            level, operand = row.level.lower(), row.operand.lower()
            if level != "l1":
                ours = [costs[f"{level}_{operand}_{way}_bytes"].values[at] for way in ("read", "write")]
                assert ours == [row.rd_to_inner, row.wr_from_inner], row
            if level != "dram":
                ours = [costs[f"{outer_of[level]}_{operand}_{way}_bytes"].values[at] for way in ("read", "write")]
                assert ours == [row.wr_from_outer, row.rd_to_outer], row


def test_cycles_and_array_traffic_equal_scalesims(vectors):
    rows = vectors("peers/scalesim_cycles.csv")
    space = {f"l1_{side}": per_gemm(rows[side.upper()]) for side in "mnk"}
    space |= {"l1_order": "mnk", "dataflow": per_gemm(rows.dataflow)}
    array = {"array.rows": per_gemm(rows.rows), "array.columns": per_gemm(rows.cols)}
    costs = tc.evaluate(byte_gemms(rows), toy(), space=space, vary=array)
    np.testing.assert_array_equal(costs.compute_cycles, rows.compute_cycles)
    np.testing.assert_array_equal(costs.l1_a_read_bytes, rows.sram_reads_A)
    np.testing.assert_array_equal(costs.l1_b_read_bytes, rows.sram_reads_B)
    # SCALE-Sim adds rows + columns to each output-stationary fold's writes, which are not data.
    folds = -(-rows.M // rows.rows) * -(-rows.N // rows.cols)
    not_data = (rows.dataflow == "os") * folds * (rows.rows + rows.cols)
    np.testing.assert_array_equal(costs.l1_c_write_bytes, rows.sram_writes_C - not_data)


def test_least_traffic_is_never_below_accelforges_front(vectors):
    for (m, n, k), front in vectors("peers/accelforge_frontier.csv").groupby(["M", "N", "K"]):
        sizes = {"m": m, "n": n, "k": k}
        space = {f"l1_{side}": [d for d in range(1, size + 1) if size % d == 0] for side, size in sizes.items()}
        best = tc.optimize(
            byte_gemms(front.head(1)),
            toy(),
            space=space | {"dataflow": "os"},
            objective="dram_bytes",
            vary={"l1.capacity_bytes": front.buffer_elems.tolist()},
            backend="numpy",
        ).isel(gemm=0)
        assert best.feasible.all()
        assert (best.dram_bytes.values >= front.dram_elems.cummin().values).all()
        assert (best.dram_bytes.values <= 1.5 * front.dram_elems.values).all()
