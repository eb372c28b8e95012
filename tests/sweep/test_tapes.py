"""Recorded formulas against the same formulas run as they are written."""

import operator
import random
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tilecost as tc
from tilecost import labelled
from tilecost.sweep.compile import landscape, recording
from tilecost.sweep.compile.symbols import record
from tilecost.sweep.compile.tape import Tape


def random_formula(seed):
    def formula(xp, inputs):
        rng, numbers = random.Random(seed), [*inputs.values(), 0, 1]
        flags = [True, False, inputs["x"] > 1, inputs["one"] > 0]
        for _ in range(40):
            a, b, p, q = *rng.choices(numbers, k=2), *rng.choices(flags, k=2)
            numbers.append(rng.choice([operator.add, operator.sub, operator.mul, xp.minimum])(a, b))
            numbers.append(xp.where(p, a, b))
            flags.append(rng.choice([p & q, p | q, a <= b]))
        return dict(enumerate([*numbers[-12:], *flags[-6:]]))

    return formula


@pytest.mark.parametrize("seed", range(30))
def test_a_tape_gives_what_its_formula_does(seed):
    rng = np.random.default_rng(seed)
    inputs = {"x": rng.integers(0, 4, (5, 1)), "y": rng.random((1, 3)), "one": np.float64(1), "half": np.float64(0.5)}
    samples = {name: value[:1, :1] if value.ndim else value for name, value in inputs.items()}
    replayed = Tape(record(random_formula(seed), samples))(inputs.__getitem__)
    for name, expected in random_formula(seed)(np, inputs).items():
        assert np.asarray(replayed[name]).dtype == np.asarray(expected).dtype
        assert np.all(replayed[name] == expected)


def test_settled_repeated_and_unused_terms_are_left_out():
    def formula(xp, given):
        unused = given["y"] ** 3
        return {"sum": xp.where(given["flag"] > 0, given["x"] * 2, unused) + given["x"] * 2 * given["flag"]}

    tape = Tape(record(formula, {"x": np.ones(1), "y": np.ones(1), "flag": np.float64(1)}))
    assert (tape.inputs, len(tape.program)) == (["x"], 3)


@pytest.mark.parametrize(
    ("kind", "hardware", "dtype", "space"),
    [
        (tc.models.Loopnest, "gemmini", "int8", {"dataflow": ["ws", "os"], "scratchpad_k": [7, 64]}),
        (tc.models.Loopnest, "wormhole", "bf16", {}),
        (tc.models.DeepFlow, "deepflow-a100", ["fp16", "fp32", "int8"], {"l2_k": 256, "l2_n": 512, "l1_k": 32}),
        (tc.models.Gpu, "h100-sxm", ["bf16", "fp8", "int8"], {"kernel": ["library", "triton-tma"]}),
        (tc.models.Snitch, "snitch", "fp64", {}),
    ],
)
def test_every_output_of_a_shipped_model_is_the_same_when_recorded(kind, hardware, dtype, space):
    gemms = tc.gemms([8, 100, 4097], [16, 24, 1024], [8, 513, 96], dtype=dtype)
    unrecorded = type("Subclass", (kind,), {})()
    recorded, written = (tc.optimize(gemms, hardware, model=one, space=space, top=2) for one in (kind(), unrecorded))
    xr.testing.assert_equal(recorded, written)


def test_a_loop_over_machines_stops_recording_and_gets_the_same_answers():
    gemms, space = tc.gemms([100, 4097], 1024, 513), {"vmem_order": ["mnk", "kmn"], "dataflow": "ws"}
    capacities = [2**15 + 4096 * step for step in range(recording.MOST_MACHINES + 6)]
    together = tc.optimize(gemms, "tpu-v5e", space=space, vary={"vmem.capacity_bytes": capacities})
    landscape._tape_for.cache_clear()
    recording._figures_recorded_for.cache_clear()
    with patch.object(landscape, "record", wraps=record) as recorded:
        for at, capacity in enumerate(capacities):
            calls = recorded.call_count
            alone = tc.optimize(gemms, tc.load_hardware("tpu-v5e", {"vmem.capacity_bytes": capacity}), space=space)
            xr.testing.assert_equal(alone, together.isel(vmem_capacity_bytes=at, drop=True))
    assert recorded.call_count == calls > 0


@pytest.mark.parametrize(
    "labels",
    [np.arange(2), np.array(["a", "b"]), np.array(["a", "b"], object), pd.date_range("2020", periods=2).values],
)
def test_a_dataset_built_directly_is_the_one_that_xarray_builds(labels):
    data_vars = {"time": xr.Variable(("row", "side"), np.ones((2, 3)), {"units": "s"})}
    coords = {"name": xr.Variable("row", np.array(["x", "y"], object)), "row": xr.Variable("row", labels, {"a": 1})}
    built, expected = labelled.dataset(data_vars, coords, {"b": 2}), xr.Dataset(data_vars, coords, {"b": 2})
    xr.testing.assert_identical(built, expected)  # which also checks xarray's own invariants
    assert [(name, one.dtype) for name, one in built.variables.items()] == [
        (name, one.dtype) for name, one in expected.variables.items()
    ]
    assert built.sel(row=labels[1]).name == "y"
    built["row"].attrs["a"] = built["name"].attrs["a"] = 3
    assert (coords["row"].attrs, coords["name"].attrs) == ({"a": 1}, {})
