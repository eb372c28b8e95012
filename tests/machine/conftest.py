"""A small spec to edit."""

from pathlib import Path

import pytest

TOY = Path(__file__).parents[1] / "data" / "specs" / "toy.toml"


@pytest.fixture
def toy():
    return TOY


@pytest.fixture
def spec_file(tmp_path):
    """Write a spec: the given text, or the toy with `old` replaced by it."""

    def write(text, old=None, name="mine.toml"):
        if old is not None:
            assert old in TOY.read_text()
            text = TOY.read_text().replace(old, text, 1)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write
