"""Rules items out by their floors before they are visited, with arrays of fixed shape, as a GPU needs."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import product
from math import isqrt, prod
from operator import or_

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.packing import Key, Source
from tilecost.sweep.search.bars import NEXT_KEY_WEIGHT, ROUNDING, first_open_key
from tilecost.sweep.search.plain.plan import Screen
from tilecost.sweep.search.plain.ranking import offered, tie_limit
from tilecost.sweep.search.plain.scoring import Group


def promising_items(group: Group, screen: Screen, wanted: Array) -> Array:
    """[row, item]: the `wanted` items that may beat the best candidate of a few whose floors are low."""
    xp, goal, sets = group.xp, group.plan.goal, list(_sets(group, screen))
    scores = reduce(xp.minimum, (_score(group, _floors(group, screen, terms)) for terms in sets))
    best = _best_in(group, _probes(group, xp.where(wanted, scores, np.inf)))
    is_found = best[0] < np.inf
    objective = best[0] - xp.where(is_found, abs(best[0]) * min(goal.tolerance, ROUNDING), 0)
    limit = xp.where(is_found, tie_limit(xp, goal, group.steps(), best[0]), np.finfo(np.float64).max)
    # Holding the terms again makes the compiler work the floors out again, which is sooner than storing them.
    bars, sets = hold(xp, ([bar[:, None, None] for bar in (objective, *best[1:], limit)], sets))
    may_win = reduce(or_, (first_open_key(_floors(group, screen, terms), bars) > 0 for terms in sets))
    return wanted & may_win.any(axis=2)


def _sets(group: Group, screen: Screen) -> Iterator[dict[Key, Array]]:
    """For each combination of the kinds of words, the items' terms at their most favourable."""
    xp, plan = group.xp, group.plan
    prepared = screen.floors.prepare(xp, *plan.formula.arguments(group.values, group.lists, np.float64))
    terms = group.values | {(Source.PREPARED, name): xp.asarray(term, np.float64) for name, term in prepared.items()}

    def axis_of(dim: str) -> int:
        return 1 + len(plan.item_dims) + plan.inner_dims.index(dim)

    def narrowed(terms: Mapping[Key, Array], dim: str, entries: tuple[int, ...] | None) -> dict[Key, Array]:
        def best(key: Key, term: Array) -> Array:
            some = term if entries is None else xp.take(term, np.array(entries), axis_of(dim))
            more_is_better = key[0] == Source.PREPARED and screen.floors.more_is_better(key[1])
            return hold(xp, (xp.max if more_is_better else xp.min)(some, axis_of(dim), keepdims=True))

        return {
            key: best(key, term) if term.ndim and term.shape[axis_of(dim)] > 1 else term for key, term in terms.items()
        }

    for dim in screen.open_dims:
        terms = narrowed(terms, dim, None)
    for kinds in product(*([(dim, entries) for entries in each] for dim, each in screen.kinds)):
        yield reduce(lambda own, kind: narrowed(own, *kind), kinds, terms)


def _floors(group: Group, screen: Screen, terms: Mapping[Key, Array]) -> list[Array]:
    """Each key as [row, item, value of the axes that stay apart]."""
    xp, goal = group.xp, group.plan.goal
    arguments = group.plan.formula.arguments(terms, group.lists, np.float64)
    costs = screen.floors.cost(xp, *arguments)
    objective = offered(xp, goal, costs[goal.objective], costs["feasible"], arguments[1], terms)
    index: Array = sum(share for (source, _), share in terms.items() if source == Source.INDEX)
    every_row = np.zeros((group.rows, *(1,) * (index.ndim - 1)))
    keys = xp.broadcast_arrays(objective, *(costs[name] for name in goal.tie_breakers), index, every_row)[:-1]
    return [key.reshape(group.rows, prod(group.plan.item_shape), -1) for key in keys]


def _score(group: Group, keys: list[Array]) -> Array:
    """[row, item]: a number that ranks them nearly as their keys do."""
    xp, (objective, *ties, _) = group.xp, keys
    later = sum(xp.log1p(tie.astype(np.float32)) * np.float64(NEXT_KEY_WEIGHT**at) for at, tie in enumerate(ties, 1))
    return (objective + abs(objective) * later).min(axis=2)


def _probes(group: Group, scores: Array) -> Array:
    """[row, probe]: the item of least score in each class. The least of all often flatter their candidates."""
    rows, items = scores.shape
    probes = isqrt(items) // 2 | 1  # odd, so that a class mixes the entries of both sides
    by_class = hold(group.xp, scores)[:, : items // probes * probes].reshape(rows, -1, probes)
    return (by_class.argmin(axis=1) * probes + np.arange(probes)).astype(np.int32)


def _best_in(group: Group, items: Array) -> list[Array]:
    """Each key as [row]; infinite if the items have no feasible candidate."""
    candidates = group.whole(group.fetch(group.xp.arange(group.rows, dtype=np.int32), items)).settled()
    objective = candidates.objective()
    return group.backend.least(objective < np.inf, [objective, *candidates.tie_breakers()])
