"""Visits some of each row's items, with arrays of fixed shape and work in proportion to the items wanted.

A row's wanted items are packed into blocks of lanes, and a loop runs over only the blocks that are filled.
"""

from collections.abc import Callable

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.search.plain.scoring import Candidates, Group

# From candidates, their rows [block] and their items [block, lane], to keys that are each [block, width].
Score = Callable[[Candidates, Array, Array], list[Array]]


class Visit:
    def __init__(self, group: Group, wanted: Array) -> None:
        """`wanted` is [row, item]."""
        backend, xp, lanes = group.backend, group.xp, group.plan.lanes
        self._group, self._wanted = group, wanted
        rows, items = wanted.shape
        counts = xp.cumsum(wanted, axis=1, dtype=np.int32)
        self._block_counts = (counts[:, -1] + lanes - 1) // lanes
        ends = xp.cumsum(self._block_counts, dtype=np.int32)
        self._first_blocks = ends - self._block_counts
        self._slots = self._first_blocks[:, None] * lanes + counts - 1
        self._step = group.plan.blocks if backend.fixed_shapes else max(1, min(group.plan.blocks, int(ends[-1])))
        self._steps = (ends[-1] + self._step - 1) // self._step
        self._most_blocks = -(-items // lanes)
        capacity = -(-rows * self._most_blocks // self._step) * self._step * lanes
        targets = xp.where(wanted, self._slots, capacity).ravel()
        packed = backend.scatter(xp.zeros(capacity, np.int32), targets, xp.arange(rows * items, dtype=np.int32))
        self._packed = packed.reshape(-1, lanes)

    def least(self, keys: int, width: int, score: Score, shares: tuple[float, float]) -> Array:
        """[key, block, width]: the lexicographically least `score` over the slabs of each block.

        `shares` of a group's work are done before this and after it.
        """
        group, items = self._group, self._wanted.shape[1]
        backend, xp = group.backend, group.xp

        def visit_blocks(step: Array, scores: Array) -> Array:
            numbers = backend.window(self._packed, step * self._step, self._step)
            numbers = xp.maximum(numbers, numbers[:, :1])  # empty lanes repeat the first
            its_rows, its_items = numbers[:, 0] // items, numbers % items
            fetched = group.fetch(its_rows, its_items)

            def visit_slab(slab: Array, best: Array) -> Array:
                new = score(group.slab(fetched, slab).settled(), its_rows, its_items)
                return xp.stack(backend.lesser(list(best), new))

            best = backend.loop(group.slabs(its_rows), visit_slab, xp.full((keys, self._step, width), np.inf))
            return backend.write(scores, step * self._step, best, axis=1)

        scores = xp.zeros((keys, len(self._packed), width))
        if group.plan.most_groups:
            return backend.loop(self._steps, visit_blocks, scores)
        return backend.long_loop(self._steps, visit_blocks, scores, group.listener, shares)

    def by_item(self, scores: Array) -> Array:
        """[row, item] from [block, lane], infinite for an item that was not wanted."""
        xp = self._group.xp
        return hold(xp, xp.where(self._wanted, xp.take(scores.ravel(), self._slots, mode="clip"), np.inf))

    def by_block(self, scores: Array) -> tuple[Array, list[Array]]:
        """From [key, block, 1]: which of [row, block] are filled, and each key as [row, block]."""
        xp = self._group.xp
        blocks = xp.arange(self._most_blocks, dtype=np.int32)
        keys = xp.take(scores[..., 0], self._first_blocks[:, None] + blocks, axis=1, mode="clip")
        return blocks < self._block_counts[:, None], list(hold(xp, keys))
