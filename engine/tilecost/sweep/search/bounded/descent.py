"""Branch and bound over a block of rows at once.

A node that cannot pass its row's bars is dropped whole. Any other is split along one axis, until single candidates are
left to cost. Each pass takes every row's best few nodes to the bottom, which raises the bars for those that wait, and
the next pass takes more.
"""

import numpy as np

from tilecost.sweep.compile.progress import Report
from tilecost.sweep.search.bars import NEXT_KEY_WEIGHT, first_open_key
from tilecost.sweep.search.bounded.block import Block
from tilecost.sweep.search.bounded.branching import Branching
from tilecost.sweep.search.bounded.layout import Layout
from tilecost.sweep.search.bounded.nodes import GUIDE, LANE, Floats, Ids, Index, Nodes, OpenKeys
from tilecost.sweep.search.bounded.standings import Finalists, Standings

FEW_NODES = 2**4  # so few take no longer to split than one does
WORTH_BOUNDING = 2**8  # fewer are sooner split again
WIDENING, DEEP_WIDENING = 4, 2  # from one pass to the next; a deep pass wastes more if it is too wide
DEEP_AXES = 12
NARROWING = 0.5  # from one step of a pass to the next, since deep nodes are mostly each other's ties
MOST_SPLIT = 2**15  # nodes in a step
MOST_TAKEN_UP = 2**19  # of those that wait; taking the latest keeps their number bounded
LOOK_AHEAD = 5  # keys
_BITS_OF_ONE = np.float64(1).view(np.int64)


class Descent:
    def __init__(
        self, layout: Layout, branching: Branching, block: Block, standings: Standings, report: Report
    ) -> None:
        self._layout, self._branching, self._block = layout, branching, block
        self._standings, self._report = standings, report
        self._for_objective = branching.for_objective(None).repeat(standings.rows, axis=0)
        self._waiting: list[Nodes] = []
        self._split = 0

    def run(self, roots: Ids) -> None:
        """Until the standings are final."""
        self._descend(roots, np.ones(len(roots), np.int8), width := 1)
        widening = WIDENING if len(self._layout.axes) < DEEP_AXES else DEEP_WIDENING
        while self._waiting:
            nodes, width = self._take_up(), min(width * widening, MOST_SPLIT)
            open_keys = first_open_key(nodes.keys, self._standings.bars.take(self._rows(nodes.ids), axis=1))
            self._descend(*self._best_few(nodes, open_keys, width), width)

    def _descend(self, ids: Ids, open_keys: OpenKeys, width: float) -> None:
        self._block.set_bars(self._standings.bars)
        singles = []
        while len(ids):
            self._split += len(ids)
            ahead = len(ids) * len(self._layout.axes) + sum(len(some.ids) for some in self._waiting)  # a guess
            self._report(self._split / (self._split + ahead))
            axes, is_single = self._branching.axes(ids, open_keys, self._rows(ids), self._for_objective)
            if is_single.any():
                singles.append(ids[is_single])
                ids, axes, open_keys = ids[~is_single], axes[~is_single], open_keys[~is_single]
            ids, parents = self._children(ids, axes)
            if len(ids) < WORTH_BOUNDING:
                open_keys = open_keys.take(parents)
            else:
                ids, open_keys = self._best_few(*self._block.bounded(ids), int(width))
                width *= NARROWING
        if singles:
            self._cost(np.concatenate(singles))

    def _children(self, ids: Ids, axes: Index) -> tuple[Ids, Index]:
        """The nodes' parts along these axes, and each one's parent."""
        layout, width = self._layout, ids.shape[1]
        changed, every = layout.id_of_axis.take(axes), np.arange(len(axes))
        links = ids.take(every * width + changed) * np.intp(len(layout.axes)) + axes
        counts = layout.child_counts.take(links)
        parents = every.repeat(counts)
        starts = layout.first_children.take(links) - (counts.cumsum() - counts)
        sets = layout.children.take(starts.take(parents) + np.arange(len(parents)))
        (present,) = self._block.is_present(changed - GUIDE, ids[:, LANE], parents, sets).nonzero()
        parents = parents.take(present)
        children = ids.take(parents, axis=0)
        children.put(np.arange(len(parents)) * width + changed.take(parents), sets.take(present))
        return children, parents

    def _best_few(self, nodes: Nodes, open_keys: OpenKeys, width: int) -> tuple[Ids, OpenKeys]:
        """Each row's best `width` of the nodes that are open. The others wait."""
        (chosen,) = (open_keys > 0).nonzero()
        rows = self._rows(nodes.ids).take(chosen)
        counts = np.bincount(rows, minlength=1)
        busy_rows = max(int(np.count_nonzero(counts)), 1)
        width = max(min(width, MOST_SPLIT // busy_rows), FEW_NODES // busy_rows, 1)
        if counts.max() > width:
            is_crowded = (counts > width).take(rows)
            crowd, counts = chosen.compress(is_crowded), counts.compress(counts > width)
            crowd = crowd.take(_best_first(nodes.keys, crowd, rows.compress(is_crowded), open_keys.take(crowd)))
            is_taken = np.arange(len(crowd)) < (counts.cumsum() - counts + width).repeat(counts)
            self._waiting.append(nodes.at(crowd.compress(~is_taken)))
            chosen = np.concatenate([chosen.compress(~is_crowded), crowd.compress(is_taken)])
        return nodes.ids.take(chosen, axis=0), open_keys.take(chosen)

    def _cost(self, ids: Ids) -> None:
        rows, parts = self._standings.admit(Finalists(self._rows(ids), self._block.costs(ids)))
        if len(parts) > 1:
            self._for_objective[rows] = self._branching.for_objective(parts)

    def _take_up(self) -> Nodes:
        taken = [self._waiting.pop()]
        while self._waiting and sum(len(some.ids) for some in taken) < MOST_TAKEN_UP:
            taken.append(self._waiting.pop())
        return Nodes.joined(taken)

    def _rows(self, ids: Ids) -> Index:
        return ids[:, LANE].astype(np.intp) if self._layout.lanes == 1 else ids[:, LANE] // np.intp(self._layout.lanes)


def _best_first(keys: Floats, chosen: Index, rows: Index, open_keys: OpenKeys) -> Index:
    """The chosen nodes by row, and within a row nearly as their keys rank them, from the first that is open."""
    count, nodes = keys.shape
    first = (open_keys - 1) * np.intp(nodes) + chosen
    keys = np.ascontiguousarray(keys)
    bits = keys.view(np.int64)  # those of a positive float, less those of 1, are nearly 2^52 times its logarithm
    later = sum(
        np.maximum(bits.take(first + ahead * nodes, mode="clip") - _BITS_OF_ONE, 0) * (NEXT_KEY_WEIGHT**ahead / 2**52)
        for ahead in range(1, min(LOOK_AHEAD + 1, count))
    )
    key = keys.take(first)
    by_key = (key + abs(key) * later).argsort()
    groups = (rows * count + open_keys).astype(np.min_scalar_type((rows.max() + 1) * count))  # short, for a radix sort
    return by_key.take(groups.take(by_key).argsort(kind="stable"))
