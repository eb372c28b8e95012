import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilecost as tc


@pytest.fixture
def real_xdsl():
    pytest.importorskip("xdsl", reason="needs the xdsl extra")


def assert_lowered(lowerings, gemm, **space):
    counts = tc.evaluate(gemm, "snitch", model="snitch", space={"flow": list(lowerings), **space}, backend="numpy")
    for flow, lowering in lowerings.items():
        np.testing.assert_array_equal(lowering.product, lowering.a @ lowering.b)
        expected = counts.op_count.isel(gemm=0).sel(flow=flow).to_pandas()
        assert lowering.op_counts == expected[expected > 0].to_dict()


@pytest.mark.usefixtures("real_xdsl")
@pytest.mark.parametrize(("sides", "factor"), [((2, 3, 2), None), ((1, 1, 3), None), ((2, 4, 1), 2)])
def test_the_real_flows_give_the_product_and_the_models_counts(sides, factor):
    lowerings = tc.export.lower_with_xdsl(*sides, factor=factor)
    assert_lowered(lowerings, tc.gemms(*sides), **({"interleave": factor} if factor else {}))
    for flow, lowering in lowerings.items():
        passes = tc.export.xdsl_pipeline(*sides, flow=flow, assembly=True).split(",")
        assert [name for name, _ in lowering.stages] == ["input", *(name.partition("{")[0] for name in passes)]
        assert "linalg.generic" in lowering.stages[0][1]
        assert ("scfgwi" in lowering.assembly) == (flow == "snitch")


@pytest.mark.usefixtures("real_xdsl")
def test_a_shape_without_assembly_is_still_interpreted():
    with pytest.warns(UserWarning, match="1 × 1 operand"):
        lowerings = tc.export.lower_with_xdsl(1, 2, 1)
    assert lowerings["snitch"].assembly is None
    assert_lowered(lowerings, tc.gemms(1, 2, 1))


@pytest.mark.usefixtures("real_xdsl")
def test_the_command_runs_in_a_shell_and_interleaves_m():
    command = tc.export.xdsl_command(3, 2, 2, factor=3, iterator=0, assembly=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-c", command], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stdout.count("fmadd.d") == 3, done.stderr
    lowering = tc.export.lower_with_xdsl(3, 2, 2, factor=3, iterator=0)["snitch"]
    np.testing.assert_array_equal(lowering.product, lowering.a @ lowering.b)
    assert lowering.assembly.split() == done.stdout.split()


def test_every_entry_of_the_schedule_space_has_a_pipeline():
    space = tc.snitch.schedule_space(6, 20, 3)
    for iterator, factor in zip(space.iterator, space.factor, strict=True):
        pipeline = tc.export.xdsl_pipeline(6, 20, 3, factor=factor, iterator=iterator)
        assert f"memref-stream-interleave{{iterator_index={iterator} unroll_factor={factor}}}" in pipeline
    assert "iterator_index=1 unroll_factor=5}" in tc.export.xdsl_pipeline(6, 20, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": 5}, "does not divide n = 36"),
        ({"factor": 3, "iterator": 0}, "does not divide m = 2"),
        ({"factor": 2, "iterator": 2}, "wrong product"),
        ({"factor": 18, "assembly": True}, "registers"),
        ({"factor": 0}, "factor is 0"),
        ({"factor": [2, 3]}, "Give one"),
        ({"flow": "scaler"}, "Did you mean 'scalar'"),
    ],
)
def test_a_pipeline_that_would_go_wrong_is_refused(options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.export.xdsl_pipeline(2, 36, 4, **options)


def test_a_large_matmul_is_not_interpreted():
    with pytest.raises(tc.InputError, match="too slow"):
        tc.export.lower_with_xdsl(64, 64, 64)


def test_without_xdsl_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xdsl", None)
    with pytest.raises(ModuleNotFoundError, match="pip install xdsl"):
        tc.export.lower_with_xdsl(2, 2, 2)
