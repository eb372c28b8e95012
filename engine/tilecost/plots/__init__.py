"""Functions that draw a dataset. Each takes `ax=`, returns the Axes, and leaves showing and saving to the caller."""

from tilecost.plots.breakdowns import breakdown
from tilecost.plots.comparisons import dataflows, sensitivity
from tilecost.plots.curves import buffer_curves, kernel_set, staircase
from tilecost.plots.fronts import pareto
from tilecost.plots.landscapes import landscape
from tilecost.plots.roofs import roofline
from tilecost.plots.style import STYLE

__all__ = [
    "STYLE",
    "breakdown",
    "buffer_curves",
    "dataflows",
    "kernel_set",
    "landscape",
    "pareto",
    "roofline",
    "sensitivity",
    "staircase",
]
