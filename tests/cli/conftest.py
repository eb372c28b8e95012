"""Run the command line in this process."""

import os
import warnings

import pytest

from tilecost.cli import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Call it with a command's words to get the exit code, standard output and standard error."""
    monkeypatch.setattr(os, "environ", {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax")})

    def run(*words):
        warnings.simplefilter("default", UserWarning)  # as outside pytest, which undoes it after the test
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return stop.value.code, *capsys.readouterr()

    return run
