"""A candidate's loop nest on a machine. Tier 0 is DRAM, whose tile is the whole GEMM; on-chip tiers count from 1."""

from collections.abc import Mapping
from types import ModuleType

from tilecost.models.arithmetic import as_count
from tilecost.models.base import Array, Gemm, Machine
from tilecost.models.orders import is_outside

REUSES = ("refill", "carry")
# The two sides that each operand spans, and the one that it ignores.
OPERANDS = {"a": ("m", "k", "n"), "b": ("k", "n", "m"), "c": ("m", "n", "k")}


class Nest:
    """`terms` holds the axes and, once they are prepared, each side's terms as `<side>.<name>`."""

    def __init__(self, xp: ModuleType, gemm: Gemm, terms: Mapping[str, Array], machine: Machine) -> None:
        self.xp, self.gemm, self.terms, self.machine = xp, gemm, terms, machine
        self.structure = machine.structure
        self.orders = {tier: terms[f"{name}_order"] for tier, name in enumerate(self.structure.tiers) if tier}
        self.dataflow, self.reuse = terms["dataflow"], terms["reuse"]
        self.innermost, self.item_tier = len(self.orders), self.structure.item_tier
        self.has_mesh = machine["mesh"].size > 0

    @property
    def may_carry(self) -> bool:
        """Whether any candidate keeps a tile while its parent changes."""
        return not (isinstance(self.reuse, int) and REUSES[self.reuse] == "refill")

    def is_outside(self, tier: int, outer: str, inner: str) -> Array:
        """Whether, in that tier's order, the loop over `outer` encloses the loop over `inner`."""
        return is_outside(self.orders[tier], outer, inner)

    def items_are_vague(self) -> Array:
        """Whether the counts of work items are only bounds, as they are for a set of candidates."""
        return False

    def count(self, field: str) -> Array:
        """A whole figure of the machine, in the type of the counts."""
        return as_count(self.xp, self.machine[field], self.gemm.m)

    def lanes(self, side: str) -> Array:
        """How many of a side's tiles the mesh takes at once."""
        if not self.has_mesh or side == "k":
            return 1
        return as_count(self.xp, self.machine["mesh"]["mn".index(side)], self.gemm.m)

    def along(self, side: str, name: str) -> Array:
        return self.terms[f"{side}.{name}"]

    def tile(self, side: str, tier: int) -> Array:
        """Clamped to its parent."""
        return self.along(side, f"tile.{tier}") if tier else getattr(self.gemm, side)

    def pieces(self, side: str, tier: int, *, leading: bool = False) -> Array:
        """How many tiles of `tier` the side is cut into; with `leading`, those of the mesh's first row or column."""
        kind = "leading_pieces" if leading and self.has_mesh and tier >= self.item_tier else "pieces"
        return self.along(side, f"{kind}.{tier}") if tier else 1
