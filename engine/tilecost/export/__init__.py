"""Results on their way out: saved files, and bridges to other tools."""

from tilecost.export.results import load, save

__all__ = ["load", "save"]
