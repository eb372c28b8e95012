"""How nested tiles cut one side of a GEMM into pieces. Edge pieces are clipped to their parent."""

from typing import NamedTuple

from tilecost.models.arithmetic import floor_div
from tilecost.models.base import Array
from tilecost.models.loopnest.nest import REUSES, Nest


class Run(NamedTuple):
    """`count` pieces of one `length`, which may be zero."""

    length: Array
    count: Array


class Tiling:
    """One side of a nest, with each tile clamped to its parent."""

    def __init__(self, nest: Nest, side: str) -> None:
        self.nest, self.side = nest, side
        self.tiles = [getattr(nest.gemm, side)]
        for name in nest.machine.levels[1:]:
            self.tiles.append(nest.xp.minimum(nest.terms[f"{name}_{side}"], self.tiles[-1]))
        self._runs: dict[tuple[int, int], list[Run]] = {}

    def terms(self) -> dict[str, Array]:
        """What `Nest.tile`, `Nest.pieces` and `Nest.unsplit_extent` read."""
        reuse = self.nest.reuse
        refills = isinstance(reuse, int) and REUSES[reuse] == "refill"
        terms = {}
        for inner in range(1, len(self.tiles)):
            terms[f"tile.{inner}"] = self.tiles[inner]
            terms[f"pieces.{inner}"] = self.pieces(inner)
            for level in range(inner - 1 if refills else 0, inner):
                terms[f"unsplit.{level}.{inner}"] = self._unsplit_extent(level, inner)
        return terms

    def runs(self, level: int, within: int = 0) -> list[Run]:
        """The pieces at `level` of one full tile of level `within`. Each level adds one more length."""
        if level == within:
            return [Run(self.tiles[within], 1)]
        if (level, within) not in self._runs:
            tile = self.tiles[level]
            parents = self.runs(level - 1, within)
            fits = [floor_div(self.nest.xp, parent.length, tile) for parent in parents]
            whole = Run(tile, sum(parent.count * fit for parent, fit in zip(parents, fits, strict=True)))
            edges = [Run(parent.length - fit * tile, parent.count) for parent, fit in zip(parents, fits, strict=True)]
            self._runs[level, within] = [whole, *edges]
        return self._runs[level, within]

    def pieces(self, level: int) -> Array:
        return sum(run.count * (run.length > 0) for run in self.runs(level)) if level else 1

    def _unsplit_extent(self, level: int, inner: int) -> Array:
        nest = self.nest
        extent = sum(run.count * run.length * (run.length <= self.tiles[inner]) for run in self.runs(level))
        if level < nest.item_level <= inner:  # a tile could stay only by passing from one work item to the next
            return nest.xp.where(nest.machine["cores"] > 1, 0, extent)
        return extent
