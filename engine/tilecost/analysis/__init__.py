"""Reductions of results, and the sweeps that design questions need. Each returns a dataset."""

from tilecost.analysis.buffers import buffer_curves
from tilecost.analysis.executed_ops import op_table
from tilecost.analysis.kernel_sets import kernel_set
from tilecost.analysis.machines import codesign, sensitivity
from tilecost.analysis.padding import shape_advice
from tilecost.analysis.pareto import pareto_front
from tilecost.analysis.roofs import roofline
from tilecost.analysis.steps import cliffs
from tilecost.analysis.sums import shares, totals

__all__ = [
    "buffer_curves",
    "cliffs",
    "codesign",
    "kernel_set",
    "op_table",
    "pareto_front",
    "roofline",
    "sensitivity",
    "shape_advice",
    "shares",
    "totals",
]
