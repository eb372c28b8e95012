"""Chooses the axis along which to split each node: the one that does most for the first key that it may win on.

If that key is the objective, the part of it that is largest in the row's best candidate so far goes first. A small
part would rule out little, and every later split would be repeated for each of its values.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tilecost.models.floors import Floors, Stages
from tilecost.sweep.search.bounded.layout import Layout
from tilecost.sweep.search.bounded.nodes import FIRST_SET, GUIDE, Floats, Ids, Index, OpenKeys

Ranks = NDArray[np.int32]  # the axis of least rank is split

# Steps in rank. A long ladder's next cut waits for the next part's first, or each fine range would repeat those splits.
STAGE, PART, CUT = 2**6, 2**11, 2**11 + 2**5
AXIS = 2**16  # in axis order, one is cut to the end before the next, since it outweighs them all in the index
FALLBACK, SPENT = 2**23, 2**26


class Branching:
    def __init__(self, layout: Layout, floors: Floors, tie_breakers: Sequence[str], axis_order: Sequence[str]) -> None:
        def ranks(stages: Stages) -> list[int]:
            staged = [(axis, STAGE * at + i) for at, stage in enumerate(stages) for i, axis in enumerate(stage)]
            return [dict(reversed(staged)).get(axis, SPENT) for axis in layout.axes]

        named_kinds = [
            {factor.axes[0]: kind for factor, kind in zip(layout.factors, guide, strict=True) if factor.kinds}
            for guide in layout.guides
        ]
        by_index = [AXIS * axis_order.index(axis) for axis in layout.axes]
        self._last_resort = np.array(by_index, np.int32) + AXIS
        self._for_parts = np.array(
            [[ranks(floors.drivers(part, kinds)) for kinds in named_kinds] for part in floors.parts], np.int32
        )
        self._for_keys = np.array(
            [
                [ranks([]), *(ranks(floors.drivers(name, kinds)) for name in tie_breakers)]
                + [by_index] * len(layout.numbering.words)
                for kinds in named_kinds
            ],
            np.int32,
        )
        self._delays = (layout.is_own_axis * np.where(layout.child_counts, CUT * layout.cuts, SPENT)).astype(np.int32)

    def for_objective(self, parts: Floats | None) -> Ranks:
        """[row, guide, axis], from [part, row] of each row's best; with none, the parts go in their own order."""
        order = np.arange(len(self._for_parts))[:, None] if parts is None else np.argsort(-parts, axis=0, kind="stable")
        ranks = self._last_resort
        for turn, part in enumerate(order):
            ranks = np.minimum(ranks, self._for_parts.take(part, axis=0) + PART * turn)
        return ranks + FALLBACK

    def axes(self, ids: Ids, open_keys: OpenKeys, rows: Index, for_objective: Ranks) -> tuple[Index, NDArray[np.bool_]]:
        """Each node's axis, and whether it has none left because it is a single candidate."""
        guides = ids[:, GUIDE]
        ranks = np.minimum(_rows_at(self._for_keys, guides, open_keys - 1), _rows_at(for_objective, rows, guides))
        for sets in ids.T[FIRST_SET:]:
            ranks += self._delays.take(sets, axis=0)
        axes = ranks.argmin(axis=1)
        return axes, ranks.take(np.arange(len(axes)) * ranks.shape[1] + axes) >= SPENT


def _rows_at(table: Ranks, first: NDArray[np.integer], second: NDArray[np.integer]) -> Ranks:
    """`table[first, second]`, several times sooner."""
    return table.reshape(-1, table.shape[2]).take(first * table.shape[1] + second, axis=0)
