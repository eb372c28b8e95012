"""Rules items out by their floors before they are visited, with arrays of fixed shape, as a GPU needs."""

from math import isqrt, prod

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.packing import Source
from tilecost.sweep.search.bars import ROUNDING, first_open_key
from tilecost.sweep.search.plain.ranking import offered, tie_limit
from tilecost.sweep.search.plain.scoring import Group


def promising_items(group: Group, wanted: Array) -> Array:
    """[row, item]: the `wanted` items that may beat the best candidate of a few whose floors are low."""
    xp, goal = group.xp, group.plan.goal
    keys = _floors(group)
    best = _best_in(group, _probes(group, keys, wanted))
    objective = best[0] - xp.where(best[0] < np.inf, abs(best[0]) * min(goal.tolerance, ROUNDING), 0)
    limit = xp.where(best[0] < np.inf, tie_limit(xp, goal, group.steps(), best[0]), np.finfo(np.float64).max)
    bars = [bar[:, None, None] for bar in (objective, *best[1:], limit)]
    return wanted & (first_open_key(keys, bars) > 0).any(axis=2)


def _floors(group: Group) -> list[Array]:
    """Each key as [row, item, kind of word]."""
    xp, plan = group.xp, group.plan
    formula, floors, goal = plan.formula, plan.screen.floors, plan.goal
    axes = tuple(1 + len(plan.item_dims) + plan.inner_dims.index(dim) for dim in plan.screen.open_dims)
    terms = floors.prepare(xp, *formula.arguments(group.values, group.lists, np.float64))
    values = {}
    for (source, name), value in (group.values | {(Source.PREPARED, name): term for name, term in terms.items()}).items():
        most_favourable = xp.max if source == Source.PREPARED and floors.more_is_better(name) else xp.min
        values[source, name] = hold(xp, most_favourable(value, axes, keepdims=True)) if np.ndim(value) else value
    arguments = formula.arguments(values, group.lists, np.float64)
    costs = floors.cost(xp, *arguments)
    objective = offered(xp, goal, costs[goal.objective], costs["feasible"], arguments[1], values)
    index = sum(share for (source, _), share in values.items() if source == Source.INDEX)
    keys = xp.broadcast_arrays(objective, *(costs[name] for name in goal.tie_breakers), index)
    return [key.reshape(group.rows, prod(plan.item_shape), -1) for key in keys]


def _probes(group: Group, keys: list[Array], wanted: Array) -> Array:
    """[row, probe]: the item of lowest floors in each class. The lowest of all often flatter their candidates."""
    xp, (rows, items) = group.xp, wanted.shape
    probes = isqrt(items) // 2 | 1  # odd, so that a class mixes the entries of both sides
    running = wanted[..., None] & (keys[0] < np.inf)
    numbers = np.arange(items, dtype=np.float64)[:, None]

    def by_class(array: Array) -> Array:
        whole = xp.broadcast_to(array, running.shape)[:, : items // probes * probes]
        return whole.reshape(rows, items // probes, probes, -1).swapaxes(1, 2).reshape(rows * probes, items // probes, -1)

    lowest = group.backend.least(by_class(running), [*map(by_class, (*keys[:-1], numbers))])[-1]
    return xp.where(lowest < np.inf, lowest, 0).astype(np.int32).reshape(rows, probes)


def _best_in(group: Group, items: Array) -> list[Array]:
    """Each key as [row]; infinite if the items have no feasible candidate."""
    candidates = group.whole(group.fetch(group.xp.arange(group.rows, dtype=np.int32), items)).settled()
    objective = candidates.objective()
    return group.backend.least(objective < np.inf, [objective, *candidates.tie_breakers()])
