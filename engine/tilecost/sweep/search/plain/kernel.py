"""The search kernel: the exact best candidates of each row, without holding its landscape.

It takes a plain minimum over each distinct item, settles ties among only the items that reach the best, and opens
the winning item to rank its candidates. Later places keep the opened items and strike out what was taken.
"""

from functools import reduce
from math import prod

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.backends import Backend
from tilecost.sweep.compile.packing import Chunk
from tilecost.sweep.search.plain.items import Visit
from tilecost.sweep.search.plain.plan import Plan
from tilecost.sweep.search.plain.ranking import Pool, each_place, take_best, tie_limit
from tilecost.sweep.search.plain.scoring import Candidates, Group
from tilecost.sweep.search.plain.screening import promising_items
from tilecost.sweep.search.plain.whole import rank_whole

MINIMA_SHARE = 0.8  # of the work; settling ties is the rest


def search(backend: Backend, plan: Plan, chunk: Chunk) -> Array:
    """[row, place]: each winner's index in the nominal space, infinite where no candidate is left."""
    xp, size = backend.xp, plan.group_rows

    def search_group(step: Array, winners: Array) -> Array:
        start = step * size
        changing = backend.window(chunk.changing, start, size, axis=1)
        grids = {
            name: backend.window(grid, start, size) if len(grid) > 1 else grid for name, grid in chunk.grids.items()
        }
        some = chunk._replace(changing=changing, grids=grids)
        if not plan.item_dims:
            best = rank_whole(backend, plan.formula, plan.goal, plan.inner_shape, plan.program, some)
        else:
            best = _rank_items(Group(backend, plan, some), start + xp.arange(changing.shape[1]) < chunk.rows)
        return backend.write(winners, start, best)

    winners = xp.full((chunk.changing.shape[1], plan.goal.places), np.inf)
    return backend.loop((chunk.rows + size - 1) // size, search_group, winners)


def _rank_items(group: Group, real_rows: Array) -> Array:
    backend, xp, goal, places = group.backend, group.xp, group.plan.goal, group.plan.goal.places
    wanted = group.distinct_items() & real_rows[:, None]
    minima = _minima(group, promising_items(group, group.plan.screen, wanted) if group.plan.screen else wanted)
    if places == 1:
        return _best_tied(group, minima, tie_limit(xp, goal, group.steps(), minima.min(axis=1)), with_item=False)[
            :, None
        ]
    rows, item_size = xp.arange(group.rows, dtype=np.int32), prod(group.plan.inner_shape)

    def take(place: Array, state: tuple[Array, Pool]) -> tuple[Array, tuple[Array, Pool]]:
        minima, pool = state
        limit = tie_limit(xp, goal, group.steps(), xp.minimum(minima.min(axis=1), pool[0].min(axis=1)))
        item = _best_tied(group, minima, limit, with_item=True)[:, None]
        opened = _pool(group, group.whole(group.fetch(rows, xp.where(item < np.inf, item, 0).astype(np.int32))))
        opened[0] = xp.where(item < np.inf, opened[0], np.inf)
        pool = [backend.write(old, place * item_size, new, axis=1) for old, new in zip(pool, opened, strict=True)]
        winner, objective = take_best(backend, goal, pool, limit)
        return winner, (xp.where(xp.arange(minima.shape[1]) == item, np.inf, minima), [objective, *pool[1:]])

    any_item = _pool(group, group.whole(group.fetch(rows, rows[:, None] * 0)))
    return each_place(
        backend,
        group.rows,
        places,
        take,
        (minima, [xp.full((group.rows, places * item_size), np.inf) for _ in any_item]),
    )


def _minima(group: Group, wanted: Array) -> Array:
    """[row, item]: the least objective in each wanted item."""
    visit = Visit(group, wanted)

    def minimum(candidates: Candidates, rows: Array, items: Array) -> list[Array]:
        objectives = [some.objective() for some in candidates.unrolled()]
        least = reduce(lambda a, b: group.xp.where(b < a, b, a), objectives)
        # A CPU does not vectorize a formula that is fused into a reduction.
        return [(least if group.backend.accelerated() else hold(group.xp, least)).min(axis=1)]

    (minima,) = visit.least(1, group.plan.lanes, minimum, (0, MINIMA_SHARE))
    return visit.by_item(minima)


def _best_tied(group: Group, minima: Array, limit: Array, *, with_item: bool) -> Array:
    """[row]: the index of the best candidate within `limit`, or with `with_item` its item."""
    backend, visit = group.backend, Visit(group, minima <= limit[:, None])

    def best_of_block(candidates: Candidates, rows: Array, items: Array) -> list[Array]:
        item = [1.0 * items[:, None]] if with_item else []

        def contending(some: Candidates) -> list[Array]:
            first, *others = some.tie_breakers() + item
            return [group.xp.where(some.objective() <= limit[rows][:, None, None], first, np.inf), *others]

        if backend.accelerated():  # only its compiler can draw several keys from one pass
            keys = reduce(backend.lesser, map(contending, candidates.unrolled()))
            return [key[:, None] for key in backend.least(keys[0] < np.inf, keys)]
        return [key[:, None] for key in backend.least(candidates.within(limit[rows]), candidates.tie_breakers() + item)]

    keys = visit.least(len(group.plan.goal.tie_breakers) + 1 + with_item, 1, best_of_block, (MINIMA_SHARE, 1))
    return backend.least(*visit.by_block(keys))[-1]


def _pool(group: Group, candidates: Candidates) -> Pool:
    identity = candidates.identity() if group.plan.goal.places > 1 else []
    return [hold(group.xp, keys[..., 0]) for keys in (candidates.objective(), *candidates.tie_breakers(), *identity)]
