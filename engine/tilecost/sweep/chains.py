"""Chains of nested tile sides, and which of them differ once clamped to each other and to a GEMM's side."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LONGEST_CHAIN_LIST = 2**20  # combinations of one side's tiles


class Chains(NamedTuple):
    positions: NDArray[np.intp]  # [chain, level]: where each of its sides stands in that level's list
    distinct_above: NDArray[np.float64]  # [chain]: on a GEMM side up to this, it equals an earlier chain


@lru_cache(maxsize=64)
def distinct_chains(ladders: tuple[tuple[int, ...], ...]) -> Chains:
    """The first chain in axis order of every class that some GEMM can tell apart; those distinct soonest lead."""
    positions = np.indices([len(ladder) for ladder in ladders]).reshape(len(ladders), -1).T
    sides = np.stack([np.take(ladder, column) for ladder, column in zip(ladders, positions.T, strict=True)], axis=1)
    clamped = np.minimum.accumulate(sides, axis=1)
    first = _first_of_each(clamped)
    positions, clamped = positions[first], clamped[first]
    distinct_above = np.zeros(len(first))
    # Classes only split as the extent grows, and only where it passes a tile side.
    for extent in np.unique(clamped):
        repeated = np.ones(len(first), bool)
        repeated[_first_of_each(np.minimum(clamped, extent))] = False
        distinct_above[repeated] = extent
    order = np.argsort(distinct_above, kind="stable")
    return Chains(positions[order], distinct_above[order])


def _first_of_each(rows: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.sort(np.unique(rows, axis=0, return_index=True)[1])
