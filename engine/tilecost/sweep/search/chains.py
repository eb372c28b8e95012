"""Chains of nested tile sides, and which of them differ once clamped to each other and to a row's size."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.goal import Goal

MOST_CHAINS = 2**22

Ladders = tuple[tuple[int, ...], ...]  # the sides offered at each level, outermost first


class Chains(NamedTuple):
    positions: NDArray[np.intp]  # [chain, level]: where each of its sides stands in that level's list
    sides: NDArray[np.int64]  # [chain, level]: clamped to each other
    distinct_above: NDArray[np.float64]  # [chain]: on a size up to this, it equals an earlier chain

    def up_to(self, size: int) -> "Chains":
        """Those that are distinct on some size up to this."""
        count = self.distinct_above.searchsorted(size)
        return Chains(self.positions[:count], self.sides[:count], self.distinct_above[:count])


def shared_ladders(problem: Problem, goal: Goal) -> dict[str, tuple[Sequence[str], Ladders]]:
    """For each side whose chains can be listed once for all rows, its axes and their values."""
    lists = goal.plain_lists(problem)
    found: dict[str, tuple[Sequence[str], Ladders]] = {}
    for side, names in problem.declared.tile_chains.items():
        varying = [name for name in names if problem.choice[name].dims]
        if varying and all(name in lists for name in varying):
            ladders = tuple(tuple(problem.choice[name].values.ravel().tolist()) for name in names)
            found |= {side: (names, ladders)} if worth_merging(ladders) else {}
    return found


def distinct_candidates(problem: Problem, goal: Goal, *, largest_row: bool = False) -> NDArray[np.float64]:
    """[row of the table or 1]: how many differ once tiles are clamped. The `largest_row` has each side's longest."""
    count = np.array([float(problem.size(goal.reduced_dims(problem)))])
    for side, (_, ladders) in shared_ladders(problem, goal).items():
        sizes = problem.row_numbers[side].values
        chains = distinct_chains(ladders).distinct_above.searchsorted(sizes.max(initial=1) if largest_row else sizes)
        count = count * chains / prod(map(len, ladders))
    return count


def worth_merging(ladders: Ladders) -> bool:
    return _most_chains(ladders) <= MOST_CHAINS


@lru_cache(maxsize=64)
def distinct_chains(ladders: Ladders) -> Chains:
    """The first chain in axis order of every class that some row can tell apart; those distinct soonest lead."""
    positions, sides = np.zeros((1, 0), np.intp), np.full((1, 1), np.iinfo(np.int64).max)
    for ladder in map(np.array, ladders):
        # A rung counts if it is the first of its value and below the parent, or else the first to reach the parent.
        first = np.sort(np.unique(ladder, return_index=True)[1])
        reaches = ladder[first] >= sides[:, -1:]
        parent, rung = np.nonzero(~reaches | (np.cumsum(reaches, axis=1) == 1))
        positions = np.column_stack([positions[parent], first[rung]])
        sides = np.column_stack([sides[parent], np.minimum(ladder[first[rung]], sides[parent, -1])])
    sides = sides[:, 1:]
    distinct_above = _distinct_above(sides)
    order = np.argsort(distinct_above, kind="stable")
    return Chains(positions[order], sides[order], distinct_above[order])


def _distinct_above(sides: NDArray[np.int64]) -> NDArray[np.float64]:
    """Two chains that agree inside some level are equal on any size up to the lesser of their sides at that level."""
    values, ranks = np.unique(np.append(sides, 0), return_inverse=True)
    thresholds, inside = np.zeros(len(sides), np.intp), np.zeros(len(sides), np.intp)
    for rank in ranks[:-1].reshape(sides.shape).T[::-1]:
        order = np.argsort(inside, kind="stable")
        floor = inside[order] * len(values)  # lifts each group clear of the one before
        largest_earlier = np.append(0, np.maximum.accumulate(floor + rank[order])[:-1]) - floor
        thresholds[order] = np.maximum(thresholds[order], np.minimum(rank[order], largest_earlier))
        inside = np.unique(inside * len(values) + rank, return_inverse=True)[1]
    return np.asarray(values[thresholds], np.float64)


@lru_cache(maxsize=64)
def _most_chains(ladders: Ladders) -> float:
    """A count of the distinct chains that is never too low, found without listing them."""
    values = np.unique(np.concatenate(ladders))
    ending_at = np.isin(values, ladders[0]).astype(float)
    for ladder in ladders[1:]:
        if ending_at.sum() * len(ladder) > 8 * MOST_CHAINS:  # each parent is compared with each rung
            return np.inf
        with_larger_parent = np.cumsum(ending_at[::-1])[::-1] - ending_at
        ending_at = np.isin(values, ladder) * with_larger_parent + (values <= max(ladder)) * ending_at
    return float(ending_at.sum())
