"""The sets of all the factors in one numbering, with the links between them and the index of each entry."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, product
from math import prod

import numpy as np

from tilecost.sweep.inputs.named_arrays import unravel
from tilecost.sweep.search.bounded.factors import Factor
from tilecost.sweep.search.bounded.nodes import FIRST_SET, GUIDE, LANE, Floats, Ids, Index
from tilecost.sweep.search.nominal import Numbering


class Layout:
    """A lane is a row with one value of each axis that is in no factor. A guide is one kind of each list of words."""

    def __init__(self, factors: Sequence[Factor], own_dims: Mapping[str, str], reduced: Mapping[str, int]) -> None:
        self.factors, self.numbering = factors, Numbering(list(reduced), list(reduced.values()))
        self.axes = [axis for factor in factors for axis in factor.axes]
        self.id_of_axis = np.repeat(FIRST_SET + np.arange(len(factors)), [len(factor.axes) for factor in factors])
        self.guides = list(product(*(factor.editions[-1].kinds for factor in factors)))

        self.lane_dims = [dim for dim in reduced if dim not in own_dims.values()]
        self.lanes = prod(reduced[dim] for dim in self.lane_dims)  # of each row
        lanes = unravel(np.arange(self.lanes), self.lane_dims, [reduced[dim] for dim in self.lane_dims])
        self.lane_shares = self._shares(lanes, self.lanes)
        self.entry_shares = [
            self._shares(
                {
                    own_dims[axis]: at
                    for axis, at in zip(factor.axes, factor.positions.T, strict=True)
                    if axis in own_dims
                },
                len(factor.positions),
            )
            for factor in factors
        ]
        self._link_sets()

    def roots(self, editions: Sequence[Index]) -> Ids:
        """Nodes that together hold all the candidates of some lanes. `editions` is [factor, lane]."""
        ids = np.empty((len(editions[0]), len(self.guides), FIRST_SET + len(self.factors)), np.int32)
        ids[..., LANE], ids[..., GUIDE] = np.indices(ids.shape[:2])
        for at, (widest, edition) in enumerate(zip(self._widest_sets, editions, strict=True)):
            ids[..., FIRST_SET + at] = widest[edition]
        return ids.reshape(-1, ids.shape[2])

    def _shares(self, positions: Mapping[str, Index], count: int) -> Floats:
        """[word, entry]: what each adds to an index."""
        nothing = np.zeros((len(self.numbering.words), count))
        return sum((self.numbering.share(dim, at) for dim, at in positions.items()), nothing)

    def _link_sets(self) -> None:
        """`cuts` and `child_counts` are [set, axis], and hold zeros for the axes of other factors."""
        every = [(at, sets) for at, factor in enumerate(self.factors) for sets in factor.editions]
        *firsts, count = accumulate((len(sets.cuts) for _, sets in every), initial=0)
        self.cuts, self.child_counts = np.zeros((2, count, len(self.axes)), np.intp)
        self.factor_of_set = np.repeat([at for at, _ in every], np.diff([*firsts, count]))
        self.is_own_axis = self.id_of_axis == FIRST_SET + self.factor_of_set[:, None]
        self.first_sets: list[list[int]] = [[] for _ in self.factors]  # [factor, edition]
        for (at, sets), first in zip(every, firsts, strict=True):
            own = slice(first, first + len(sets.cuts)), self.id_of_axis == FIRST_SET + at
            self.cuts[own], self.child_counts[own] = sets.cuts, sets.child_counts
            self.first_sets[at].append(first)
        self.first_children = np.cumsum(self.child_counts) - self.child_counts.ravel()
        self.children = np.concatenate([sets.children + first for (_, sets), first in zip(every, firsts, strict=True)])
        self._widest_sets = [
            np.array(
                [
                    [first + sets.kinds[guide[at]] for guide in self.guides]
                    for first, sets in zip(firsts, factor.editions, strict=True)
                ]
            )
            for at, (factor, firsts) in enumerate(zip(self.factors, self.first_sets, strict=True))
        ]
