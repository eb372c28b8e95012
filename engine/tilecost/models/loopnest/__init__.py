"""The exact model of a tiled loop nest."""

from tilecost.models.loopnest.model import Loopnest

__all__ = ["Loopnest"]
