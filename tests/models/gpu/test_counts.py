"""Blocks, waves and bytes, against plain loops and against an H100's counters."""

import numpy as np
import pandas as pd
import pytest

import tilecost as tc
from oracles.gpu_launch import count_launch, lru_reads

TILE = {"block_m": 64, "block_n": 64, "block_k": 64, "num_stages": 3, "num_warps": 4}


def test_counts_match_a_walk_over_the_blocks(cost_rows):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame(
        {side: draw.integers(1, 400, 60) for side in "mnk"}
        | {f"block_{side}": draw.choice([32, 64, 128], 60) for side in "mnk"}
        | {"batch": draw.integers(1, 4, 60), "split_k": draw.choice([1, 1, 2, 5], 60), "num_stages": 2, "num_warps": 8}
        | {"dtype": draw.choice(["bf16", "tf32"], 60)}
    )
    costs = cost_rows(rows, tc.load_hardware("h100-sxm", {"cores": 3}), kernel="library")
    assert costs.waves.max() > 3
    for at, row in rows[costs.feasible.values].iterrows():
        own = {name: costs[name].values[at] for name in costs.data_vars}
        sizes = *row[["m", "n", "k", "batch"]], 2 if row["dtype"] == "bf16" else 4
        counts, busiest = count_launch(
            *sizes, *row[["block_m", "block_n", "block_k", "split_k"]], 3, own["blocks_per_sm"]
        )
        assert {name: own[name] for name in counts} == counts
        assert own["wave_fill"] == pytest.approx(counts["blocks"] / (3 * busiest))


@pytest.mark.parametrize("raster", tc.grid.RASTERS)
@pytest.mark.parametrize("cached_pieces", [100, 2000, 100_000])
def test_dram_reads_follow_an_lru_cache(raster, cached_pieces):
    m, n, k, piece = 24 * 64, 40 * 64, 64 * 64, 64 * 64 * 2
    reuse = {"usable_fraction": 1, "write_share": 0, "drift": 0, "resident_drift": 0}
    changes = {"cores": 8, "l2.capacity_bytes": cached_pieces * piece, "gpu.reuse": reuse}
    space = TILE | {"raster": raster, "group_m": 4}
    costs = tc.evaluate(
        tc.gemms(m, n, k), tc.load_hardware("h100-sxm", changes), model="gpu", space=space, backend="numpy"
    )
    tiles = list(zip(*tc.grid.tile_origin(np.arange(24 * 40), m, n, 64, 64, raster=raster, width=4), strict=True))
    simulated = piece * lru_reads(tiles, 8 * costs.blocks_per_sm.item(), 64, cached_pieces)
    # A sweep that turns round finds its last tiles still cached, which the model leaves out.
    assert costs.dram_read_bytes.item() == pytest.approx(simulated, rel=0.01 if cached_pieces > 10_000 else 0.35)


def test_bytes_and_occupancy_match_the_counters(data, cost_rows):
    counted = pd.read_csv(data / "h100_counters.csv")
    costs = cost_rows(counted, kernel="triton-tma")
    np.testing.assert_array_equal(costs.sm_read_bytes, counted.sm_read_bytes)
    np.testing.assert_array_equal(costs.blocks_per_sm, counted.blocks_per_sm)
    assert np.abs(costs.dram_read_bytes.values / counted.dram_read_bytes - 1).mean() < 0.09


def test_accumulating_reads_c_and_a_batch_multiplies_the_bytes():
    gemms = tc.gemms(256, 512, 128, batch=[1, 1, 7], accumulate=[False, True, False])
    costs = tc.evaluate(gemms, "h100-sxm", model="gpu", space=TILE, backend="numpy")
    operands, c = 2 * 128 * (256 + 512), 2 * 256 * 512
    assert costs.dram_read_bytes.values.tolist() == [operands, operands + c, 7 * operands]
    assert costs.dram_write_bytes.values.tolist() == [c, c, 7 * c]
    assert costs.time[1] > costs.time[0]
