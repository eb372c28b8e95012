"""Reductions of results, and the sweeps that design questions need. Each returns a dataset."""

from tilecost.analysis.kernel_sets import kernel_set
from tilecost.analysis.pareto import pareto_front
from tilecost.analysis.roofs import roofline
from tilecost.analysis.steps import cliffs
from tilecost.analysis.sums import shares, totals

__all__ = [
    "cliffs",
    "kernel_set",
    "pareto_front",
    "roofline",
    "shares",
    "totals",
]
