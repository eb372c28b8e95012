"""The searches that the speed benchmarks time. They use only what every release has."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

import tilecost as tc

KIB, MIB = 2**10, 2**20
# Levels that are added around an A100's own two: capacity, bytes a second, and whether each core has one.
LEVELS = {
    "l3": (128 * MIB, 3.0e12, False),
    "l2": (40 * MIB, 4.3e12, False),
    "cluster": (MIB, 90e9, True),
    "l1": (164 * KIB, 180e9, True),
    "l0": (32 * KIB, 720e9, True),
}


class Workload(NamedTuple):
    hardware: Any
    options: dict
    gemms: int  # of a run on a CPU
    gemms_on_a_gpu: int = 0
    dtype: str = "bf16"
    gemms_if_visited: int = 0  # for a release that visits every tiling, if fewer; -1 if it cannot search at all


def deep_machine(*names):
    spec = msgspec.to_builtins(tc.load_hardware("a100-80gb"))
    fields = ("capacity_bytes", "bandwidth_bytes_per_second", "per_core")
    levels = {name: dict(zip(fields, LEVELS[name], strict=True), buffers=1 + LEVELS[name][2]) for name in names}
    kept = {field: spec[field] for field in ("format", "cores", "clock_hz", "launch_seconds", "array")}
    return msgspec.convert(kept | {"name": "deep", "levels": {"dram": spec["levels"]["dram"], **levels}}, tc.Hardware)


def ladder(step):
    return {"space": {f"vmem_{side}": range(step, 4097, step) for side in "mnk"}}


WORKLOADS = {
    "`tpu-v5e`": Workload("tpu-v5e", {}, 65536, 1_000_000),
    "`a100-80gb`": Workload("a100-80gb", {}, 8192, 100_000),
    "`deepflow`": Workload("deepflow-a100", {"model": "deepflow"}, 16384, 1_000_000),
    "`gpu`, 374 configs": Workload(
        "h100-sxm", {"model": "gpu", "space": {"kernel": "triton-pointer"}}, 16384, 1_000_000
    ),
    "`tpu-v5e`, multiples of 16": Workload("tpu-v5e", ladder(16), 2048, 16384, gemms_if_visited=64),
    "`tpu-v5e`, every integer": Workload("tpu-v5e", ladder(1), 512, gemms_if_visited=-1),
    "`haswell`": Workload("haswell", {}, 1024, dtype="fp32", gemms_if_visited=-1),
    "Three levels": Workload(deep_machine("l2", "l1", "l0"), {}, 512, 4096, gemms_if_visited=32),
    "Four levels": Workload(deep_machine("l3", "l2", "l1", "l0"), {}, 512, gemms_if_visited=2),
    "Five levels": Workload(deep_machine(*LEVELS), {}, 512, gemms_if_visited=-1),
}


def random_shapes(count, seed):
    """[shape, side], all distinct, with sides log-uniform from 16 to 32,768."""
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(np.log(16), np.log(32769), (count + count // 4 + 8, 3))).astype(np.int64)
    first = np.unique(sides @ [2**32, 2**16, 1], return_index=True)[1]
    return sides[np.sort(first)[:count]]


def table_of(name, count, seed):
    return tc.gemms(*random_shapes(count, seed).T, dtype=WORKLOADS[name].dtype)


def optimize(name, gemms, **options):
    return tc.optimize(gemms, WORKLOADS[name].hardware, progress=False, **WORKLOADS[name].options | options)
