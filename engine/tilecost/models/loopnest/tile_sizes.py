"""The sizes of an operand's tiles: of the largest, of them all, and of those that stay while a loop advances."""

from collections.abc import Sequence
from functools import cached_property, partial

from tilecost.models.arithmetic import ceil_div, whole_bytes
from tilecost.models.base import Array
from tilecost.models.loopnest import zeros
from tilecost.models.loopnest.array import SideOnArray
from tilecost.models.loopnest.nest import OPERANDS, Nest
from tilecost.models.loopnest.tiling import Run, Tiling, cut, stays_on_a_core


class TileSizes:
    """Sums are in elements, or in bytes if `granule` is given, since then each tile is rounded on its own."""

    def __init__(self, nest: Nest, operand: str, bits: Array = None, granule: Array | None = None) -> None:
        self.nest, self.operand, self.bits, self.granule = nest, operand, bits, granule
        *self.sides, self.ignored = OPERANDS[operand]
        self.has_windows = operand == "a" and nest.gemm.window is not None
        self.compressed_side = "k" if operand == "b" and zeros.is_sparse(nest) else None

    def largest(self, tier: int) -> Array:
        """In elements. At tier 0 it is the whole operand."""
        if self.has_windows:
            return self.nest.terms[f"window.{tier}.largest"]
        first, second = (self._stored(side, self.nest.tile(side, tier)) for side in self.sides)
        return first * second

    def all(self, tier: int) -> Array:
        """Each tile once."""
        return self._unsplit(tier, tier, tier)

    def staying(self, tier: int, stepping: int) -> Array:
        """The tiles that stay in `tier` while the loop that the operand ignores advances at tier `stepping`.

        A tile stays when none of its own loops inside that one moves.
        """
        where = self.nest.xp.where
        first, second = outside = [self.nest.is_outside(stepping, side, self.ignored) for side in self.sides]
        if not self.has_windows and self.granule is None:
            extents = [[self._extent(side, at, tier) for at in (stepping, stepping - 1)] for side in self.sides]
            along_first, along_second = (where(flag, *pair) for flag, pair in zip(outside, extents, strict=True))
            return along_first * along_second
        sums = [[self._unsplit(i, j, tier) for j in (stepping, stepping - 1)] for i in (stepping, stepping - 1)]
        return where(first, where(second, *sums[0]), where(second, *sums[1]))

    def on_array(self) -> Array:
        """Each block that the array takes, once. It takes windows as they are, overlaps and padding included."""
        innermost = self.nest.innermost
        if self.granule is None:
            first, second = (self._extent(side, innermost, innermost) for side in self.sides)
            return first * second
        stored = [self._stored_runs(tiling.side, tiling.runs(innermost)) for tiling in self._tilings]
        widths = [SideOnArray(tiling).width() for tiling in self._tilings]
        return self._rounded(*(cut(self.nest.xp, runs, width) for runs, width in zip(stored, widths, strict=True)))

    def in_bytes(self, total: Array) -> Array:
        return whole_bytes(self.nest.xp, total, self.bits) if self.granule is None else total

    def _unsplit(self, first_tier: int, second_tier: int, tier: int) -> Array:
        """The tiles of `tier` that are a whole piece of these tiers along the first side and the second."""
        outer_tiers = (first_tier, second_tier)
        if self.has_windows:
            total = self.nest.terms[f"window.{tier}.{first_tier}.{second_tier}"]
            return total * stays_on_a_core(self.nest, min(outer_tiers), tier)
        if self.granule is None:
            first, second = (self._extent(side, at, tier) for side, at in zip(self.sides, outer_tiers, strict=True))
            return first * second
        pairs = zip(self._tilings, outer_tiers, strict=True)
        return self._rounded(*(self._stored_runs(tiling.side, tiling.unsplit(at, tier)) for tiling, at in pairs))

    def _extent(self, side: str, outer: int, tier: int) -> Array:
        if side == self.compressed_side:
            return self.nest.along(side, f"stored.{outer}.{tier}")
        return self.nest.along(side, f"extent.{outer}.{tier}") if outer < tier else getattr(self.nest.gemm, side)

    def _stored(self, side: str, length: Array) -> Array:
        return zeros.stored_length(self.nest, length) if side == self.compressed_side else length

    def _stored_runs(self, side: str, runs: Sequence[Run]) -> list[Run]:
        return [Run(self._stored(side, run.length), run.count) for run in runs]

    def _rounded(self, first: Sequence[Run], second: Sequence[Run]) -> Array:
        xp = self.nest.xp

        def one_tile(elements: Array) -> Array:
            return ceil_div(xp, whole_bytes(xp, elements, self.bits), self.granule) * self.granule

        return sum(u.count * v.count * one_tile(u.length * v.length) for u in first for v in second)

    @cached_property
    def _tilings(self) -> list[Tiling]:
        return [Tiling(self.nest, side) for side in self.sides]


def stored_extents(along_k: Tiling) -> dict[str, Array]:
    """The small terms of a compressed B."""
    stored = partial(zeros.stored_length, along_k.nest)
    every_piece = {
        f"stored.{tier}.{tier}": sum(run.count * stored(run.length) for run in along_k.runs(tier))
        for tier in range(1, len(along_k.tiles))
    }
    return along_k.extents("stored", stored) | every_piece
