"""Splits the dimensions that a search reduces into items, which are walked, and inner ones, which are broadcast.

Each side's tile axes merge into one dimension of chains. Two of those make the items, so that a row visits only the
items that differ once clamped to it.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tilecost.errors import InputError
from tilecost.models.base import Model
from tilecost.sweep.compile.packing import Key, Source
from tilecost.sweep.inputs.named_arrays import NamedArray
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.chains import distinct_chains, shared_ladders
from tilecost.sweep.search.goal import Goal
from tilecost.sweep.search.nominal import EXACT_IN_FLOATS, Numbering

SMALL_SPACE = 2**11  # up to here, costing everything is quicker than choosing what to cost
BRIEF_SEARCH = 2**16  # and on NumPy, up to so many in all the rows
VAST_SPACE = 2**36  # a search takes far longer than compiling it
PREFERRED_ITEM_SIZE = 2**16
MOST_ITEMS = 2**23
LARGEST_ITEM = 2**24


class Factors(NamedTuple):
    choice: dict[str, NamedArray]
    extras: dict[Key, NamedArray]  # what the kernel reads beside the model's inputs
    sizes: dict[str, int]
    sides: dict[str, str]  # each dimension of chains, and the size that clamps it
    private: Mapping[str, str]  # each axis that is a plain list, and the dimension that it has to itself
    item_dims: tuple[str, ...] = ()

    @property
    def inner_dims(self) -> tuple[str, ...]:
        """The longest is last, where loops vectorize."""
        return tuple(sorted((dim for dim in self.sizes if dim not in self.item_dims), key=self.sizes.__getitem__))

    def shape(self, dims: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in dims)


def factor_space(problem: Problem, goal: Goal, *, compiled: bool) -> Factors:
    """Chains that are distinct on none of the rows are left out, unless compiled code should serve other rows too."""
    reduced = goal.reduced_dims(problem)
    merged = _merge_chains(problem, goal, for_any_rows=False)
    if (
        not compiled
        and problem.size(reduced) <= EXACT_IN_FLOATS
        and problem.size(goal.kept_dims) * prod(merged.sizes.values()) <= BRIEF_SEARCH
    ):
        return merged
    if problem.size(reduced) <= VAST_SPACE:
        merged = _merge_chains(problem, goal, for_any_rows=True)
    factors = merged._replace(item_dims=_item_dims(problem, goal, merged))
    held = prod(factors.shape(factors.inner_dims)) * (goal.places if factors.item_dims else 1)
    if held > LARGEST_ITEM or problem.size(reduced) > EXACT_IN_FLOATS:
        raise InputError(
            f"The space has {problem.size(reduced):,} candidates for each {problem.operation.noun}, too many to search."
            " Give fewer values in `space`, pin some axes, or lower `top`."
        )
    return factors


def _merge_chains(problem: Problem, goal: Goal, *, for_any_rows: bool) -> Factors:
    reduced = goal.reduced_dims(problem)
    private = goal.plain_lists(problem)
    numbering = Numbering(reduced, problem.shape(reduced))
    offsets = {dim: numbering.share(dim, np.arange(problem.sizes[dim]))[0] for dim in reduced}
    choice, thresholds, sides = dict(problem.choice), {}, {}
    for side, (names, ladders) in shared_ladders(problem, goal).items():
        listed = [name for name in names if name in private]
        chains = distinct_chains(ladders)
        if not for_any_rows:
            chains = chains.up_to(problem.row_numbers[side].values.max(initial=1))
        positions = dict(zip(names, chains.positions.T, strict=True))
        dim = private[listed[0]]  # the chains take the place of the outermost list
        offsets[dim] = np.sum([offsets.pop(private[name])[positions[name]] for name in listed], axis=0)
        choice |= {name: NamedArray((dim,), choice[name].values[positions[name]]) for name in listed}
        thresholds[Source.DISTINCT_ABOVE, dim] = NamedArray((dim,), chains.distinct_above)
        sides[dim] = side
    indexes = {(Source.INDEX, dim): NamedArray((dim,), offset) for dim, offset in offsets.items()}
    sizes = {dim: len(offset) for dim, offset in offsets.items()}
    unmerged = {name: dim for name, dim in private.items() if dim in sizes and dim not in sides}
    return Factors(choice, indexes | thresholds, sizes, sides, unmerged)


def _item_dims(problem: Problem, goal: Goal, merged: Factors) -> tuple[str, ...]:
    """Places after the first need items that share no candidate: chains, or lists that the model takes as they are."""
    sizes, private, total = merged.sizes, merged.private, prod(merged.sizes.values())
    if goal.places == 1:
        others = [dim for dim in sizes if dim not in merged.sides]
    elif type(problem.model).identity is Model.identity:
        others = [dim for name, dim in private.items() if len(np.unique(problem.choice[name].values)) == sizes.get(dim)]
    else:
        others = []
    chosen: list[str] = []
    for dim in [*merged.sides, *others]:
        items = prod(sizes[taken] for taken in chosen)
        wanted = (dim in merged.sides and len(chosen) < 2) or total // items > PREFERRED_ITEM_SIZE
        if wanted and items * sizes[dim] <= MOST_ITEMS:
            chosen.append(dim)
    few_items = prod(sizes[dim] for dim in chosen) <= goal.places  # every one would be opened
    return () if total <= SMALL_SPACE or few_items else tuple(chosen)
