"""Functions that draw a dataset. Each takes `ax=`, returns the Axes, and leaves showing and saving to the caller."""

from tilecost.plots.style import STYLE

__all__ = ["STYLE"]
