"""Splits a space into factors, which a search narrows: each side's chains of tiles, and each list of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.bounded.nodes import Floats, Index
from tilecost.sweep.search.bounded.sets import Sets, sets_of
from tilecost.sweep.search.bounding import Bounding
from tilecost.sweep.search.chains import Ladders, distinct_chains, shared_ladders
from tilecost.sweep.search.goal import Goal

MOST_ENTRIES = 2**18  # their tables must fit memory for a row at least
SHORTER_BY, FEWEST_SHORTENED = 0.6, 12


@dataclass(frozen=True, eq=False)
class Factor:
    axes: tuple[str, ...]
    positions: Index  # [entry, axis]: in that axis's own list
    values: NDArray[np.int64]  # [entry, axis]: a set holds entries whose values are near
    side: str = ""  # the size that clamps its axes
    distinct_above: Floats | None = None  # as for `Chains`; unknown if rows have lists of their own
    kinds: tuple[int, ...] = ()  # [entry]: no set mixes kinds

    @cached_property
    def editions(self) -> list[Sets]:
        """Sets of only its first entries, which are all that a short side needs; and last, those of them all."""
        counts = [len(self.values)]
        if self.distinct_above is not None:
            for count in np.unique(self.distinct_above, return_index=True)[1][:0:-1].tolist():
                counts += [count] * (count <= SHORTER_BY * counts[-1] and counts[-1] > FEWEST_SHORTENED)
        return [sets_of(self.values[:count], self.kinds) for count in reversed(counts)]


def find_factors(problem: Problem, goal: Goal, bounding: Bounding) -> tuple[Factor, ...]:
    """There are none if a side has too many chains to list."""
    (floors, dims), choice, factors = bounding, problem.choice, []
    shared = shared_ladders(problem, goal)
    for side, names in problem.declared.tile_chains.items():
        if not any(name in dims for name in names):
            continue
        if side in shared:
            factors.append(_shared_chains(side, tuple(names), shared[side][1]))
        else:
            factors.append(_own_chains(side, tuple(names), tuple(problem.sizes.get(dims.get(n, ""), 1) for n in names)))
    for name in (name for name in floors.words if name in dims):
        codes = choice[name].values.tolist()
        kinds = tuple(floors.kinds[name][code] for code in codes) if name in floors.kinds else ()
        factors.append(_words(name, len(codes), kinds))
    return () if None in factors else tuple(filter(None, factors))


@lru_cache(maxsize=32)
def _shared_chains(side: str, names: tuple[str, ...], ladders: Ladders) -> Factor | None:
    if len((chains := distinct_chains(ladders)).sides) > MOST_ENTRIES:
        return None
    return Factor(names, chains.positions, chains.sides, side, chains.distinct_above)


@lru_cache(maxsize=32)
def _own_chains(side: str, names: tuple[str, ...], lengths: Sequence[int]) -> Factor | None:
    if prod(lengths) > MOST_ENTRIES:
        return None
    positions = np.indices(lengths).reshape(len(names), -1).T
    return Factor(names, positions, positions, side)


@lru_cache(maxsize=32)
def _words(name: str, length: int, kinds: tuple[int, ...]) -> Factor:
    positions = np.arange(length)[:, None]
    return Factor((name,), positions, positions, kinds=kinds)
