"""Matmul micro-kernels that xDSL compiles for one Snitch core: interleaving, executed ops and cycles."""

from tilecost.models.snitch.model import Snitch
from tilecost.models.snitch.schedules import interleave_factor, schedule_space

__all__ = ["Snitch", "interleave_factor", "schedule_space"]
