"""The search kernel: the exact best candidates of each row, without holding its landscape.

It takes a plain minimum over each distinct item, settles ties among only the items that reach the best, and opens
the winning item to rank its candidates. Later places keep the opened items and strike out what was taken.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.backends import Backend
from tilecost.sweep.packing import Chunk
from tilecost.sweep.plan import Plan
from tilecost.sweep.scoring import Candidates, Group

Pool = list[Array]  # [row, candidate] each: the objective, the tie breakers, then the parts of the identity


def search(backend: Backend, plan: Plan, chunk: Chunk) -> Array:
    """[row, place]: each winner's index in the nominal space, infinite where no candidate is left."""
    xp, size = backend.xp, plan.group_rows

    def search_group(step: Array, winners: Array) -> Array:
        start = step * size
        scalars = chunk.scalars(xp, backend.window(chunk.changing, start, size))
        grids = {
            name: backend.window(grid, start, size) if len(grid) > 1 else grid for name, grid in chunk.grids.items()
        }
        group = Group(backend, plan, hold(xp, scalars), grids, chunk.lists)
        real = start + xp.arange(len(scalars)) < chunk.rows
        return backend.write(winners, start, _rank_items(group, real) if plan.item_dims else _rank_all(group))

    winners = xp.full((len(chunk.changing), plan.goal.places), np.inf)
    return backend.loop((chunk.rows + size - 1) // size, search_group, winners)


def _rank_all(group: Group) -> Array:
    pool = _pool(group, group.everything())

    def take(place: Array, objective: Array) -> tuple[Array, Array]:
        return _take_best(group, [objective, *pool[1:]], _tie_limit(group, objective.min(axis=1)))

    return _each_place(group, take, pool[0])


def _rank_items(group: Group, real_rows: Array) -> Array:
    backend, xp, places = group.backend, group.xp, group.plan.goal.places
    (floors,) = _visit(group, group.distinct_items() & real_rows[:, None], 1, _floor)
    if places == 1:
        return _best_item(group, floors, _tie_limit(group, floors.min(axis=1)))[0][:, None]
    rows, item_size = xp.arange(group.rows, dtype=np.int32), prod(group.plan.inner_shape)

    def take(place: Array, state: tuple[Array, Pool]) -> tuple[Array, tuple[Array, Pool]]:
        floors, pool = state
        limit = _tie_limit(group, xp.minimum(floors.min(axis=1), pool[0].min(axis=1)))
        index, leading = _best_item(group, floors, limit)
        item = xp.where(leading, xp.arange(floors.shape[1], dtype=np.int32), 0).max(axis=1, keepdims=True)
        opened = _pool(group, group.whole(group.fetch(rows, item)))
        opened[0] = xp.where(index[:, None] < np.inf, opened[0], np.inf)
        pool = [backend.write(old, place * item_size, new, axis=1) for old, new in zip(pool, opened, strict=True)]
        winner, objective = _take_best(group, pool, limit)
        return winner, (xp.where(leading, np.inf, floors), [objective, *pool[1:]])

    any_item = _pool(group, group.whole(group.fetch(rows, rows[:, None] * 0)))
    return _each_place(group, take, (floors, [xp.full((group.rows, places * item_size), np.inf) for _ in any_item]))


def _best_item(group: Group, floors: Array, limit: Array) -> tuple[Array, Array]:
    """The index of the best candidate within `limit`, and a mask of its item."""
    tied = floors <= limit[:, None]

    def best_tied(candidates: Candidates, rows: Array) -> list[Array]:
        return group.backend.least(candidates.objective() <= limit[rows][:, None, None], candidates.tie_breakers())

    return _first_best(group, tied, _visit(group, tied, len(group.plan.goal.tie_breakers) + 1, best_tied))


def _each_place(group: Group, take: Callable[[Array, Array], tuple[Array, Array]], state: Array) -> Array:
    backend, places = group.backend, group.plan.goal.places
    if places == 1:
        return take(0, state)[0][:, None]

    def fill(place: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        winner, state = take(place, carried[1])
        return backend.write(carried[0], place, winner[:, None], axis=1), state

    return backend.loop(places, fill, (group.xp.full((group.rows, places), np.inf), state))[0]


def _pool(group: Group, candidates: Candidates) -> Pool:
    identity = candidates.identity() if group.plan.goal.places > 1 else []
    return [hold(group.xp, keys[..., 0]) for keys in (candidates.objective(), *candidates.tie_breakers(), *identity)]


def _take_best(group: Group, pool: Pool, limit: Array) -> tuple[Array, Array]:
    """The winner's index, and the objective with the winner and all that count as it struck out."""
    xp, identity_from = group.xp, len(group.plan.goal.tie_breakers) + 2
    index, leading = _first_best(group, pool[0] <= limit[:, None], pool[1:identity_from])
    same = [part == xp.where(leading, part, -np.inf).max(axis=1, keepdims=True) for part in pool[identity_from:]]
    return index, xp.where(reduce(xp.logical_and, same, True), np.inf, pool[0])


def _tie_limit(group: Group, best: Array) -> Array:
    """The worst objective that ties with `best`; nothing ties when nothing is left."""
    return group.xp.where(best < np.inf, best + abs(best) * group.plan.goal.tolerance, -np.inf)


def _floor(candidates: Candidates, rows: Array) -> list[Array]:
    return [candidates.objective().min(axis=1)]


def _first_best(group: Group, running: Array, keys: Sequence[Array]) -> tuple[Array, Array]:
    """Each row's best index among the entries that are `running`, and a mask of its entry. The last key is the index."""
    index = group.backend.least(running, keys)[-1]
    return index, running & (keys[-1] == index[:, None])


def _visit(group: Group, wanted: Array, results: int, score: Callable[[Candidates, Array], list[Array]]) -> list[Array]:
    """`score` of the `wanted` [row, item] alone, infinite elsewhere.

    Each row's wanted items are packed into blocks of lanes, and the loop runs over only the blocks that are filled.
    """
    backend, xp, lanes, blocks = group.backend, group.xp, group.plan.lanes, group.plan.blocks
    rows, items = wanted.shape
    counts = xp.cumsum(wanted, axis=1, dtype=np.int32)
    row_blocks = (counts[:, -1] + lanes - 1) // lanes
    ends = xp.cumsum(row_blocks, dtype=np.int32)
    slots = (ends - row_blocks)[:, None] * lanes + counts - 1
    steps = (ends[-1] + blocks - 1) // blocks
    if not backend.fixed_shapes:
        blocks = max(1, min(blocks, int(ends[-1])))
    capacity = -(-rows * -(-items // lanes) // blocks) * blocks
    targets = xp.where(wanted, slots, capacity * lanes).ravel()
    packed = backend.scatter(xp.zeros(capacity * lanes, np.int32), targets, xp.arange(rows * items, dtype=np.int32))
    packed = packed.reshape(capacity, lanes)

    def visit_blocks(step: Array, scores: Array) -> Array:
        numbers = backend.window(packed, step * blocks, blocks)
        some_rows = numbers[:, 0] // items
        fetched = group.fetch(some_rows, numbers % items)

        def visit_slab(slab: Array, best: Array) -> Array:
            return xp.stack(backend.lesser(list(best), score(group.slab(fetched, slab).settled(), some_rows)))

        best = backend.loop(group.slabs, visit_slab, xp.full((results, *numbers.shape), np.inf))
        return backend.write(scores, step * blocks, best, axis=1)

    scores = backend.loop(steps, visit_blocks, xp.zeros((results, capacity, lanes)))
    return list(hold(xp, xp.where(wanted, xp.take(scores.reshape(results, -1), slots, axis=1, mode="clip"), np.inf)))
