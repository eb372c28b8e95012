"""Ranks a pool of costed candidates for each row, place by place."""

from collections.abc import Callable, Mapping
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from tilecost.models.base import Array
from tilecost.sweep.compile.backends import Backend
from tilecost.sweep.compile.packing import Formula, Key, Source
from tilecost.sweep.search.goal import Goal

Pool = list[Array]  # [row, candidate] each: the objective, the tie breakers, the index, then the parts of the identity


def offered(
    xp: ModuleType,
    goal: Goal,
    objective: Array,
    feasible: Array,
    choice: Mapping[str, Array],
    values: Mapping[Key, Array],
) -> Array:
    """The objective such that less is better, and infinite where a candidate cannot be offered."""
    matches = [choice[name] == values[Source.MATCH, name] for name in goal.matched_axes]
    is_offered = reduce(xp.logical_and, matches, xp.logical_and(feasible, objective == objective))
    return xp.where(is_offered, -objective if goal.maximize else objective, np.inf)


def identity_of(xp: ModuleType, formula: Formula, arguments: tuple[Any, ...]) -> list[Array]:
    parts = formula.model.identity(xp, *arguments) or [arguments[1][axis] for axis in formula.axes]
    return [part for part in parts if not isinstance(part, int)]


def each_place(
    backend: Backend, rows: int, places: int, take: Callable[[Array, Array], tuple[Array, Array]], state: Array
) -> Array:
    """[row, place]: the winners that `take(place, state)` gives in turn, with the next state."""
    if places == 1:
        return take(0, state)[0][:, None]

    def fill(place: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        winner, state = take(place, carried[1])
        return backend.write(carried[0], place, winner[:, None], axis=1), state

    return backend.loop(places, fill, (backend.xp.full((rows, places), np.inf), state))[0]


def take_best(backend: Backend, goal: Goal, pool: Pool, limit: Array) -> tuple[Array, Array]:
    """The winner's index, and the objective with the winner and all that count as it struck out."""
    xp, identity_from = backend.xp, len(goal.tie_breakers) + 2
    index = backend.least(pool[0] <= limit[:, None], pool[1:identity_from])[-1]
    if goal.places == 1:
        return index, pool[0]
    leading = pool[identity_from - 1] == index[:, None]
    same = [part == xp.where(leading, part, -np.inf).max(axis=1, keepdims=True) for part in pool[identity_from:]]
    return index, xp.where(reduce(xp.logical_and, same, True), np.inf, pool[0])


def tie_limit(xp: ModuleType, goal: Goal, steps: Array, best: Array) -> Array:
    """The worst objective that ties with `best`; nothing ties when nothing is left."""
    slack = abs(best) * goal.tolerance_at(xp, steps)
    return xp.where(best < np.inf, best + slack, -np.inf)
