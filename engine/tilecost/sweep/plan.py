"""Plans a search: which dimensions are rows, which are walked as items, and which are broadcast inside an item.

Each side's tile axes merge into one dimension of chains. Two of those make the items, so that a GEMM visits only the
items that differ once clamped to it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from tilecost.errors import InputError
from tilecost.models.base import Model
from tilecost.sweep.backends import Backend
from tilecost.sweep.chains import LONGEST_CHAIN_LIST, distinct_chains
from tilecost.sweep.goal import Goal
from tilecost.sweep.labelled import Labelled
from tilecost.sweep.packing import Formula, Packer
from tilecost.sweep.problem import Problem

SMALL_SPACE = 2**11  # up to here, costing everything is quicker than choosing what to cost
PREFERRED_ITEM_SIZE = 2**16
LONGEST_UNROLLED = 8
MOST_ITEMS = 2**23
LARGEST_ITEM = 2**24
LARGEST_PLAIN_STEP = 2**21  # without items, a model may hold dozens of floats for each candidate


class Budget(NamedTuple):
    """How many array entries suit one step of work on a kind of device."""

    step: int  # candidates costed at once
    group: int  # items, or candidates of opened items, tracked at once
    chunk_rows: int
    lanes: int = 32
    slabs: int = 8


CACHE_BUDGET = Budget(step=2**14, group=2**15, chunk_rows=2**10)
NUMPY_BUDGET = Budget(step=2**17, group=2**16, chunk_rows=2**10, slabs=2)
ACCELERATOR_BUDGET = Budget(step=2**24, group=2**26, chunk_rows=2**15)


class ListedAxis(NamedTuple):
    """A short list of words whose values are compiled in."""

    name: str
    dim: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """All that the search kernel knows when compiling."""

    formula: Formula
    goal: Goal
    item_dims: tuple[str, ...]
    item_shape: tuple[int, ...]
    inner_dims: tuple[str, ...]
    inner_shape: tuple[int, ...]
    chain_sides: tuple[tuple[str, str], ...]  # each dimension of chains, and the GEMM side that clamps it
    slab_size: int  # if the last inner dimension is of chains, how many are costed at once; else 0
    local_axes: tuple[tuple[ListedAxis, str], ...]  # each with the output that settles it
    unrolled_axis: ListedAxis | None
    matched_axes: tuple[str, ...]
    lanes: int  # items of one row that are costed side by side
    blocks: int  # sets of lanes in a step
    group_rows: int
    chunk_rows: int


class _Merged(NamedTuple):
    choice: dict[str, Labelled]
    extras: dict[str, Labelled]  # "index:<dim>", each entry's share of the nominal index; "distinct_above:<dim>"
    sizes: dict[str, int]
    sides: dict[str, str]


def plan_search(
    problem: Problem, goal: Goal, row_dims: Sequence[str], matched: Mapping[str, Labelled], backend: Backend
) -> tuple[Plan, Packer]:
    """`matched` holds the kept axes that share a reduced dimension: a row takes only candidates with its value."""
    reduced = [dim for dim in problem.dims if dim not in row_dims]
    private = _private_dims(problem, reduced)
    merged = _merge_chains(problem, reduced, private)
    item_dims = _item_dims(problem, goal, merged, private)
    inner_dims = sorted((dim for dim in merged.sizes if dim not in item_dims), key=merged.sizes.__getitem__)
    items, item_size = (prod(merged.sizes[dim] for dim in dims) for dims in (item_dims, inner_dims))
    if item_size * (goal.places if item_dims else 1) > LARGEST_ITEM or problem.size(reduced) > 2**53:
        raise InputError(
            f"The space has {problem.size(reduced):,} candidates for each GEMM, too many to search. Give fewer values"
            " in `space`, pin some axes, or lower `top`."
        )
    values = {name: axis.values for name, axis in problem.choice.items()}
    settled = problem.model.local_axes(problem.hardware, values, goal.objective, goal.maximize)
    listed = {
        name: ListedAxis(name, dim, tuple(values[name].tolist()))
        for name, dim in private.items()
        if item_dims and dim in inner_dims and problem.axes[name].words and 1 < len(values[name]) <= LONGEST_UNROLLED
    }
    local = [(listed.pop(name), output) for name, output in settled.items() if name in listed]
    extras = merged.extras | {f"match:{name}": value for name, value in matched.items()}
    packer = Packer(problem.with_choice(merged.choice), row_dims, [*item_dims, *inner_dims], extras)

    budget = ACCELERATOR_BUDGET if backend.accelerated() else CACHE_BUDGET if backend.fixed_shapes else NUMPY_BUDGET
    settled_size = item_size // prod(merged.sizes[dim] for (_, dim, _), _ in local)
    chains = merged.sizes[inner_dims[-1]] if item_dims and inner_dims and inner_dims[-1] in merged.sides else 0
    slab_size = -(-chains // budget.slabs) if chains >= 2 * budget.slabs else 0
    settled_size = settled_size // chains * slab_size if slab_size else settled_size
    lanes = min(budget.lanes, _power_of_two(items // 8), _power_of_two(budget.step // settled_size))
    tracked = max(items, item_size * goal.places if goal.places > 1 else 0)
    group_rows = min(
        _power_of_two(budget.group // tracked if item_dims else min(budget.step, LARGEST_PLAIN_STEP) // item_size),
        budget.chunk_rows,
    )
    plan = Plan(
        formula=packer.formula,
        goal=goal,
        item_dims=tuple(item_dims),
        item_shape=tuple(merged.sizes[dim] for dim in item_dims),
        inner_dims=tuple(inner_dims),
        inner_shape=tuple(merged.sizes[dim] for dim in inner_dims),
        chain_sides=tuple(merged.sides.items()),
        slab_size=slab_size,
        local_axes=tuple(local),
        unrolled_axis=max(listed.values(), key=lambda axis: len(axis.values), default=None)
        if backend.fixed_shapes
        else None,
        matched_axes=tuple(matched),
        lanes=lanes,
        blocks=min(_power_of_two(budget.step // (settled_size * lanes)), group_rows * -(-items // lanes)),
        group_rows=group_rows,
        chunk_rows=budget.chunk_rows,
    )
    return plan, packer


def _power_of_two(limit: int) -> int:
    """The largest that is no more than `limit`, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def _private_dims(problem: Problem, reduced: Sequence[str]) -> dict[str, str]:
    """The axes that are a plain list, each with the reduced dimension that it has to itself."""
    users = Counter(dim for axis in problem.choice.values() for dim in axis.dims)
    return {
        name: axis.dims[0]
        for name, axis in problem.choice.items()
        if len(axis.dims) == 1 and axis.dims[0] in reduced and users[axis.dims[0]] == 1
    }


def _merge_chains(problem: Problem, reduced: Sequence[str], private: Mapping[str, str]) -> _Merged:
    offsets = {
        dim: np.arange(problem.sizes[dim]) * float(problem.size(reduced[at + 1 :])) for at, dim in enumerate(reduced)
    }
    choice, thresholds, sides = dict(problem.choice), {}, {}
    for side, names in problem.model.tile_chains(problem.hardware).items():
        listed = [name for name in names if name in private]
        plain = listed and all(name in private or not choice[name].dims for name in names)
        if not plain or prod(choice[name].values.size for name in names) > LONGEST_CHAIN_LIST:
            continue
        chains = distinct_chains(tuple(tuple(choice[name].values.ravel().tolist()) for name in names))
        positions = dict(zip(names, chains.positions.T, strict=True))
        dim = f"chains:{side}"
        offsets[dim] = sum(offsets.pop(private[name])[positions[name]] for name in listed)
        choice |= {name: Labelled((dim,), choice[name].values[positions[name]]) for name in listed}
        thresholds[f"distinct_above:{dim}"] = Labelled((dim,), chains.distinct_above)
        sides[dim] = side
    indexes = {f"index:{dim}": Labelled((dim,), offset) for dim, offset in offsets.items()}
    return _Merged(choice, indexes | thresholds, {dim: len(offset) for dim, offset in offsets.items()}, sides)


def _item_dims(problem: Problem, goal: Goal, merged: _Merged, private: Mapping[str, str]) -> list[str]:
    """Places after the first need items that share no candidate: chains, or lists that the model takes as they are."""
    sizes, total = merged.sizes, prod(merged.sizes.values())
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
    return [] if total <= SMALL_SPACE or few_items else chosen
