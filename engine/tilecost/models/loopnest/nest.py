"""A candidate's loop nest on a machine. Level 0 is DRAM, which holds the whole GEMM; on-chip levels count from 1."""

from collections.abc import Mapping, Sequence
from types import ModuleType

from tilecost.models.base import Array, Gemm, Machine

REUSES = ("refill", "carry")


class Nest:
    """`terms` holds the axes and, once they are prepared, each side's terms as `<side>.<name>`."""

    def __init__(self, xp: ModuleType, gemm: Gemm, terms: Mapping[str, Array], machine: Machine) -> None:
        self.xp, self.gemm, self.terms, self.machine = xp, gemm, terms, machine
        self.orders = {level: terms[f"{name}_order"] for level, name in enumerate(machine.levels[1:], start=1)}
        self.dataflow, self.reuse = terms["dataflow"], terms["reuse"]
        self.innermost = len(machine.levels) - 1
        self.item_level = item_level(machine.per_core)

    def along(self, side: str, name: str) -> Array:
        return self.terms[f"{side}.{name}"]

    def tile(self, side: str, level: int) -> Array:
        """Clamped to its parent."""
        return self.along(side, f"tile.{level}") if level else getattr(self.gemm, side)

    def pieces(self, side: str, level: int) -> Array:
        """How many tiles of `level` the side is cut into."""
        return self.along(side, f"pieces.{level}") if level else 1

    def unsplit_extent(self, side: str, level: int, inner: int) -> Array:
        """The total length of the side's pieces at `level` that are a single tile of level `inner`."""
        return self.along(side, f"unsplit.{level}.{inner}") if level < inner else getattr(self.gemm, side)


def item_level(per_core: Sequence[bool]) -> int:
    """The level whose innermost loop makes a work item: the outermost per-core one, or else the innermost."""
    return per_core.index(True) if any(per_core) else len(per_core) - 1
