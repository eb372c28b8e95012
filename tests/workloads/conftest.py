from pathlib import Path

import pytest

import tilecost as tc


@pytest.fixture
def samples():
    """The folder of our own sample of each format."""
    return Path(__file__).parents[1] / "data" / "workloads"


@pytest.fixture
def read(tmp_path):
    """Read text as a file whose name says nothing of its format."""

    def read_text(text, **options):
        path = tmp_path / "shapes.txt"
        path.write_bytes(text.encode())
        return tc.read_gemms(path, **options)

    return read_text


@pytest.fixture
def rows():
    """The named columns of a table, as a list of tuples."""
    return lambda table, names="m n k": list(zip(*(table[name].values.tolist() for name in names.split()), strict=True))
