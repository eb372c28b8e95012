"""The program as a whole, `tilecost hardware`, and figures as they are printed."""

import math
import os
import re
import subprocess
import sys

import pytest

import tilecost as tc
from tilecost.cli.terminal import print_table, seconds, size
from tilecost.machine.quantities import capacity


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tilecost", "optimize", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, "--hardware" in run.stdout, "typer" in imported) == (0, True, True)
    assert not imported & {"jax", "xarray", "pandas", "matplotlib", "scipy", "numpy"}


def test_compiled_code_is_cached_unless_the_user_chose_a_folder(cli, tmp_path):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    cli("hardware", "gemmini")
    assert os.environ.pop("JAX_COMPILATION_CACHE_DIR") == str(tmp_path / "jax")
    cli("hardware", "gemmini")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "cache" / "tilecost" / "jax")


def test_every_machine_is_listed_and_shown_within_the_width(cli):
    listing = cli("hardware")[1].splitlines()
    assert [line.split()[0] for line in listing[1:]] == tc.list_hardware()
    shown = [line for name in tc.list_hardware() for line in cli("hardware", name)[1].splitlines()]
    assert max(map(len, listing + shown)) <= 100


def test_a_machine_is_shown_with_units_sources_and_estimates(cli):
    _, out, _ = cli("hardware", "a100-80gb")
    assert re.search(r"bf16 +1024 +312 TFLOP/s.*l1 +per core +164 KiB.*Sources.*Estimates", out, re.DOTALL)


def test_a_changed_machine_is_saved(cli, tmp_path):
    assert cli("hardware", "tpu-v5e", "--set", "vmem.capacity_bytes=32MiB", "-o", tmp_path / "mine.toml")[0] == 0
    assert tc.load_hardware(tmp_path / "mine.toml").levels["vmem"].capacity_bytes == 2**25


def test_an_unknown_machine_suggests_the_nearest(cli):
    code, _, err = cli("hardware", "h100")
    assert code == 1
    assert "Did you mean 'h100-sxm'" in err


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (seconds, 24.68e-6, "24.7 µs"),
        (seconds, 999.6e-6, "1.00 ms"),
        (seconds, 99.96e-3, "100 ms"),
        (seconds, 12345.6, "12346 s"),
        (seconds, 0, "0 s"),
        (seconds, math.nan, "-"),
        (size, 6, "6 B"),
        (size, 3_145_728, "3.15 MB"),
        (size, 2**63 - 1, "9.22 EB"),
        (capacity, 228 * 1024, "228 KiB"),
        (capacity, 1023, "1023 B"),
    ],
)
def test_figures_have_readable_units(write, value, text):
    assert write(value) == text


def test_a_wide_table_loses_optional_columns_and_then_continues_below(capsys):
    row = ["key", "1" * 45, "2" * 45, "3" * 45]
    print_table("#abc", [row], optional=["c"])
    assert capsys.readouterr().out.split()[3:] == row[:3]
    print_table("#abc", [row])
    assert capsys.readouterr().out.split() == ["#", "a", "b", *row[:3], "#", "c", "key", row[3]]
