"""How nested tiles cut one side of a GEMM into pieces. Edge pieces are clipped to their parent."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

from tilecost.models.arithmetic import floor_div, hold
from tilecost.models.base import Array, Gemm, Machine
from tilecost.models.orders import SIDES


class Run(NamedTuple):
    """`count` pieces of one `length`, which may be zero."""

    length: Array
    count: Array


class Side:
    """One side of the GEMM. Level 0 is the whole side; level i holds the i-th tile, clamped to its parent."""

    def __init__(self, xp: ModuleType, extent: Array, tiles: Sequence[Array]) -> None:
        self.xp = xp
        self.tiles = [extent]
        for tile in tiles:
            self.tiles.append(xp.minimum(tile, self.tiles[-1]))
        self._runs: dict[tuple[int, int], list[Run]] = {}

    @property
    def extent(self) -> Array:
        return self.tiles[0]

    def runs(self, level: int, within: int = 0) -> list[Run]:
        """The pieces at `level` of one full tile of level `within`. Each level adds one more length."""
        if level <= within:
            return [Run(self.tiles[within], 1)]
        if (level, within) not in self._runs:
            tile = self.tiles[level]
            parents = self.runs(level - 1, within)
            fits = [floor_div(self.xp, parent.length, tile) for parent in parents]
            whole = Run(tile, sum(parent.count * fit for parent, fit in zip(parents, fits, strict=True)))
            edges = [Run(parent.length - fit * tile, parent.count) for parent, fit in zip(parents, fits, strict=True)]
            self._runs[level, within] = [whole, *edges]
        return self._runs[level, within]

    def pieces(self, level: int) -> Array:
        """How many pieces the side has at `level`."""
        return hold(self.xp, sum(run.count * (run.length > 0) for run in self.runs(level)) + 0 * self.extent)

    def unsplit_extent(self, level: int, inner: int) -> Array:
        """The total length of those pieces at `level` that are a single tile of level `inner`."""
        if level == inner:
            return self.extent
        lengths = [run.count * run.length * (run.length <= self.tiles[inner]) for run in self.runs(level)]
        return hold(self.xp, sum(lengths))


class Nest:
    """A candidate's loop nest on a machine: tiles and a loop order for each on-chip level, numbered from 1."""

    def __init__(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> None:
        on_chip = machine.levels[1:]
        self.xp, self.gemm, self.machine = xp, gemm, machine
        self.sides = {
            side: Side(xp, getattr(gemm, side), [choice[f"{level}_{side}"] for level in on_chip]) for side in SIDES
        }
        self.orders = {number: choice[f"{level}_order"] for number, level in enumerate(on_chip, start=1)}
        self.dataflow, self.reuse = choice["dataflow"], choice["reuse"]
        self.innermost = len(on_chip)
        self.item_level = item_level(machine.per_core)
        self.many_cores = machine["cores"] > 1


def item_level(per_core: Sequence[bool]) -> int:
    """The level whose innermost loop makes a work item: the outermost per-core one, or else the innermost."""
    return per_core.index(True) if any(per_core) else len(per_core) - 1
