"""Extending a spec, changing it, and naming its fields for a sweep."""

import numpy as np
import pytest

import tilecost as tc
from tilecost.machine.fields import checked_values, numeric_fields

pytestmark = pytest.mark.filterwarnings("error")


def test_a_spec_extends_a_shipped_one_field_by_field(spec_file):
    text = 'extends = "a100-80gb"\n[array]\nmacs_per_cycle = { fp8 = 2048 }\n[levels.l2]\ncapacity_bytes = "80 MiB"'
    machine, base = tc.load_hardware(spec_file(text)), tc.load_hardware("a100-80gb")
    assert machine.name == "mine"
    assert machine.array.macs_per_cycle == base.array.macs_per_cycle | {"fp8": 2048}
    assert machine.levels["l2"].capacity_bytes == 80 * 2**20
    assert machine.bandwidth("l2") == base.bandwidth("l2")
    assert "l2.capacity_bytes" in base.sources.keys() - machine.sources.keys()


def test_a_path_to_extend_starts_at_the_extending_file(spec_file):
    spec_file("cores = 8", "cores = 4", name="base.toml")
    assert tc.load_hardware(spec_file('extends = "base.toml"\nclock_hz = "2 GHz"')).peak() == 2 * 8 * 256 * 2e9


def test_a_cycle_of_extends_is_refused(spec_file):
    spec_file('extends = "mine.toml"', name="other.toml")
    with pytest.raises(tc.InputError, match=r"mine\.toml: .*other\.toml: .*leads back"):
        tc.load_hardware(spec_file('extends = "other.toml"'))


def test_naming_every_level_sets_their_order(spec_file):
    new = "[levels.cmem]\ncapacity_bytes = 9\nbandwidth_bytes_per_second = 9"
    machine = tc.load_hardware(spec_file(f'extends = "tpu-v4"\n[levels.dram]\n{new}\n[levels.vmem]'))
    assert list(machine.levels) == ["dram", "cmem", "vmem"]


def test_an_inherited_peak_draws_no_warning_but_a_restated_one_does(spec_file):
    assert tc.load_hardware(spec_file('extends = "h100-sxm"\ncores = 66')).peak_flops_per_second == {}
    assert tc.load_hardware("h100-sxm", {"clock_hz": "915 MHz"}).peak() == tc.load_hardware("h100-sxm").peak() / 2
    with pytest.warns(UserWarning, match="sparsity"):
        tc.load_hardware(spec_file('extends = "h100-sxm"\npeak_flops_per_second.bf16 = 1979e12'))


def test_rates_that_are_not_given_follow_the_cell_count(toy):
    assert tc.load_hardware(toy, {"array.rows": 64}).array.macs_per_cycle == {"bf16": 1024, "int8": 2048}
    changes = {"array.rows": 32, "array.columns": 32, "array.macs_per_cycle.bfloat16": 100}
    assert tc.load_hardware(toy, changes).array.macs_per_cycle == {"bf16": 100, "int8": 2048}


def test_changes_take_units_numpy_numbers_nested_tables_and_none(toy):
    changes = {"levels.l1.capacity_bytes": "1 MiB", "cores": np.int32(2), "dram": {"joules_per_byte": None}}
    machine = tc.load_hardware(tc.load_hardware(toy), changes)
    assert (machine.levels["l1"].capacity_bytes, machine.cores) == (2**20, 2)
    assert machine.levels["dram"].joules_per_byte is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"l2.capacity_bytes": 1}, "Did you mean 'l1.capacity_bytes'"),
        ({"array.row": 1}, "Did you mean 'rows'"),
        ({"cores": -4}, "changes: cores is -4"),
        ({"clock_hz": None}, "clock_hz is missing"),
        (["cores"], "Give a dict"),
    ],
)
def test_a_bad_change_is_named(toy, changes, message):
    with pytest.raises(tc.InputError, match=message):
        tc.load_hardware(toy, changes)


def test_numeric_fields_hold_every_figure_and_no_text(toy):
    numbers = numeric_fields(tc.load_hardware(toy, {"l1.tile_sides": [8]}))
    assert numbers["l1.capacity_bytes"] == 262_144
    assert (numbers["array.overlap_folds"], numbers["dram.per_core"]) == (1, 0)
    assert numbers["array.macs_per_cycle"] == {"bf16": 256, "int8": 512}
    assert np.isnan(numbers["l1.joules_per_byte"])
    assert not numbers.keys() & {"name", "format", "l1.tile_sides", "array.dataflows", "peak_flops_per_second"}


@pytest.mark.parametrize(
    ("field", "values", "name", "expected"),
    [
        ("levels.l1.capacity_bytes", [["1 KiB", 5.0]], "l1.capacity_bytes", np.array([[1024, 5]])),
        ("l1.capacity_bytes", 2**62 + 1, "l1.capacity_bytes", np.array(2**62 + 1)),
        ("array.macs_per_cycle.half", range(1, 3), "array.macs_per_cycle.fp16", np.array([1.0, 2.0])),
        ("array.overlap_folds", [0, 1], "array.overlap_folds", np.array([False, True])),
        ("l1.joules_per_byte", "2 pJ", "l1.joules_per_byte", np.array(2e-12)),
    ],
)
def test_values_to_vary_come_in_base_units(toy, field, values, name, expected):
    canonical, checked = checked_values(tc.load_hardware(toy), field, values)
    assert canonical == name
    np.testing.assert_array_equal(checked, expected, strict=True)


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("l1.capacity", [1], "Did you mean 'l1.capacity_bytes'"),
        ("l1.per_core", [True], "not a figure that can be swept"),
        ("name", ["a"], "not a figure that can be swept"),
        ("array.macs_per_cycle", [1], "Name one"),
        ("cores", [1, 2.5], "cores is 2.5"),
        ("cores", [1, None], "cores is None"),
        ("cores", [[1], [1, 2]], "equal length"),
        ("clock_hz", [1e9, np.nan], "clock_hz is nan"),
        ("dram.achievable_fraction", [0.5, 1.5], "is 1.5.*at most 1"),
    ],
)
def test_bad_values_to_vary_are_refused(toy, field, values, message):
    with pytest.raises(tc.InputError, match=message):
        checked_values(tc.load_hardware(toy), field, values)
