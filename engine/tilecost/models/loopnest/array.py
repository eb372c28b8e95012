"""The matrix array: folds, fill and drain, and waves of work items over the cores.

A fold puts one block of the stationary operand on the array and streams the third side through it, one step a cycle.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import prod

from tilecost.models.arithmetic import as_count, ceil_div, hold, pick, scale_up
from tilecost.models.base import Array
from tilecost.models.loopnest.tiling import Nest
from tilecost.models.orders import SIDES, is_innermost

# The sides that each dataflow lays along the rows, lays along the columns, and streams.
DATAFLOWS = {"ws": "knm", "os": "mnk", "is": "kmn"}


class Folds:
    """How the innermost tiles of a nest run on the array."""

    def __init__(self, nest: Nest) -> None:
        xp, machine = nest.xp, nest.machine
        self.nest = nest
        self.rows, self.columns, self.cores = (
            as_count(xp, machine[field], nest.gemm.m) for field in ("array.rows", "array.columns", "cores")
        )
        self.overlap = machine["array.overlap_folds"] > 0
        load_steps = pick(xp, nest.dataflow, [lambda: self.rows, lambda: 0, lambda: self.rows])  # outputs start at 0
        self.overhead_steps = load_steps + self.rows + self.columns - 2

    def passes(self, side: str) -> Array:
        """How many folds, or streams, cover a side; the operand that ignores it is read this many times."""
        streams = self.nest.sides[side].pieces(self.nest.innermost)
        return hold(self.nest.xp, self._by_role(side, partial(self._folds, side), lambda: streams))

    @cached_property
    def issued_macs(self) -> Array:
        """Multiply-adds with the idle cells of part-filled folds counted."""
        return self.nest.gemm.batch * prod(self._padded_extent(side) for side in SIDES)

    @cached_property
    def total_steps(self) -> Array:
        """Array steps of all cores together."""
        return self.nest.gemm.batch * prod(self._steps(side, within=0) for side in SIDES)

    @cached_property
    def work_items(self) -> Array:
        """With several cores, the runs of the item level's innermost loop; with one, the products of the batch."""
        nest, level = self.nest, self.nest.item_level
        along = [
            self._per_item(name, 1, side.pieces(level - 1), side.pieces(level)) for name, side in nest.sides.items()
        ]
        return nest.gemm.batch * prod(along)

    @cached_property
    def waves(self) -> Array:
        return ceil_div(self.nest.xp, self.work_items, self.cores)

    @cached_property
    def wave_steps(self) -> Array:
        """Array steps of all waves, each as long as a full-size item."""
        level = self.nest.item_level
        along = [self._per_item(side, *(self._steps(side, at) for at in (0, level - 1, level))) for side in SIDES]
        return self.waves * prod(along)

    @cached_property
    def cycles(self) -> Array:
        xp, nest = self.nest.xp, self.nest
        m, n, k = (nest.sides[side].tiles[-1] for side in SIDES)
        first_stream = pick(xp, nest.dataflow, [lambda: m, lambda: k, lambda: n])
        # The first fold has nothing to overlap with, and the last result leaves a cycle before its fold ends.
        exposed = first_stream + self.overhead_steps - self._fold_steps(first_stream)
        startup_steps = hold(xp, exposed - (self.overhead_steps > 0))
        cycles_per_step = self.rows * self.columns / nest.machine["array.macs_per_cycle"]
        return scale_up(xp, self.wave_steps + startup_steps, hold(xp, cycles_per_step))

    def _per_item(self, side: str, one_core: Array, if_innermost: Array, otherwise: Array) -> Array:
        """An item spans its parent along the innermost loop, and one tile along the others."""
        xp, nest = self.nest.xp, self.nest
        spanning, stepping = (
            hold(xp, xp.where(nest.many_cores, value, one_core)) for value in (if_innermost, otherwise)
        )
        return xp.where(is_innermost(nest.orders[nest.item_level], side), spanning, stepping)

    def _steps(self, side: str, within: int) -> Array:
        """This side's factor in the steps of one full tile of level `within`."""
        runs = self.nest.sides[side].runs(self.nest.innermost, within)
        return self._by_role(
            side,
            lambda width: self._folds(side, width, within),
            lambda: sum(run.count * (run.length > 0) * self._fold_steps(run.length) for run in runs),
        )

    def _fold_steps(self, stream: Array) -> Array:
        """An overlapped fold still waits for its stationary operand, which moves a row a step."""
        xp = self.nest.xp
        return xp.where(self.overlap, xp.maximum(stream, self.rows), stream + self.overhead_steps)

    def _folds(self, side: str, width: Array, within: int = 0) -> Array:
        runs = self.nest.sides[side].runs(self.nest.innermost, within)
        return sum(run.count * ceil_div(self.nest.xp, run.length, width) for run in runs)

    def _padded_extent(self, side: str) -> Array:
        return self._by_role(side, lambda width: width * self._folds(side, width), lambda: self.nest.sides[side].extent)

    def _by_role(self, side: str, folded: Callable[[Array], Array], streamed: Callable[[], Array]) -> Array:
        """`folded` of the array's width along this side, or `streamed`, as the dataflow has it."""
        roles = [lambda: folded(self.rows), lambda: folded(self.columns), streamed]
        return pick(self.nest.xp, self.nest.dataflow, [roles[sides.index(side)] for sides in DATAFLOWS.values()])
