"""The command line. Commands import JAX, xarray and Matplotlib only when they run, so that `--help` is quick."""

from tilecost.cli.app import main

__all__ = ["main"]
