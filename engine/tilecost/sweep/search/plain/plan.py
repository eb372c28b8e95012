"""Plans a search: what is compiled in, and how much is costed at once on this kind of device."""

from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from tilecost.models.base import Array
from tilecost.models.floors import Floors
from tilecost.sweep.compile.backends import Backend
from tilecost.sweep.compile.packing import Formula, Packer, Source
from tilecost.sweep.compile.recording import Setting, can_record
from tilecost.sweep.compile.tape import Program
from tilecost.sweep.inputs.hardware_numbers import with_varied_set
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.bounding import bounding_for
from tilecost.sweep.search.goal import Goal
from tilecost.sweep.search.plain.factoring import Factors, factor_space
from tilecost.sweep.search.plain.whole import whole_tape

LONGEST_LISTED_AXIS = 8
LARGEST_PLAIN_STEP = 2**21  # without items, a model may hold dozens of floats for each candidate


class Budget(NamedTuple):
    """The sizes that suit a kind of device."""

    step: int  # candidates costed at once
    group: int  # items, or candidates of opened items, tracked at once
    chunk: int  # candidates between two looks at the progress
    chunk_rows: int
    lanes: int
    slabs: int
    unroll_from: int  # the shortest list of words that is worth compiling in


CACHE_BUDGET = Budget(step=2**14, group=2**14, chunk=2**27, chunk_rows=2**10, lanes=32, slabs=8, unroll_from=2)
NUMPY_BUDGET = Budget(
    step=2**17, group=2**16, chunk=2**24, chunk_rows=2**10, lanes=32, slabs=2, unroll_from=LONGEST_LISTED_AXIS + 1
)
ACCELERATOR_BUDGET = Budget(step=2**24, group=2**26, chunk=2**37, chunk_rows=2**15, lanes=32, slabs=8, unroll_from=4)


class ListedAxis(NamedTuple):
    """A short list of words, whose values can be compiled in."""

    name: str
    dim: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class Screen:
    """How items are ruled out before they are visited."""

    open_dims: tuple[str, ...]  # the inner ones, whose entries an item's floors take together
    kinds: tuple[tuple[str, tuple[tuple[int, ...], ...]], ...]  # other inner ones, with the entries of each kind
    floors: Floors = field(compare=False)  # which follow from the formula, the goal and `open_dims`


@dataclass(frozen=True)
class Plan:
    """All that the search kernel knows when compiling."""

    formula: Formula
    goal: Goal
    item_dims: tuple[str, ...]
    item_shape: tuple[int, ...]
    inner_dims: tuple[str, ...]
    inner_shape: tuple[int, ...]
    chain_sides: tuple[tuple[str, str], ...]
    slab_size: int  # if the last inner dimension is of chains, how many are costed at once; else 0
    local_axes: tuple[tuple[ListedAxis, str], ...]  # each with the output that settles it
    unrolled: ListedAxis | None
    program: Program | None  # the recorded keys of a plan that has no items
    screen: Screen | None
    lanes: int  # items of one row that are costed side by side
    blocks: int  # sets of lanes in a step
    group_rows: int
    most_groups: int  # of a chunk; with none, even one is so long that it must report its own progress
    chunk_rows: int


def plan_search(problem: Problem, goal: Goal, backend: Backend) -> tuple[Plan, Packer, Array]:
    """Also gives the constants of the plan's program."""
    factors = factor_space(problem, goal, compiled=backend.fixed_shapes)
    item_dims, inner_dims = factors.item_dims, factors.inner_dims
    extras = factors.extras | {(Source.MATCH, name): value for name, value in goal.matched.items()}
    packer = Packer(problem.with_choice(factors.choice), goal.kept_dims, [*item_dims, *inner_dims], extras)
    budget = ACCELERATOR_BUDGET if backend.accelerated() else CACHE_BUDGET if backend.fixed_shapes else NUMPY_BUDGET

    items, item_size = prod(factors.shape(item_dims)), prod(factors.shape(inner_dims))
    chains = factors.sizes[inner_dims[-1]] if item_dims and inner_dims and inner_dims[-1] in factors.sides else 0
    slab_size = -(-chains // budget.slabs) if chains >= 2 * budget.slabs else 0
    slab_candidates = item_size // chains * slab_size if slab_size else item_size
    local, longest = _listed_axes(problem, goal, factors)
    lane_size = slab_candidates // prod(len(axis.values) for axis, _ in local)
    lanes = min(budget.lanes, _power_of_two(items // 8), _power_of_two(budget.step // lane_size))
    screen = _screen(problem, goal, factors) if backend.accelerated() and item_dims and goal.places == 1 else None
    tracked = max(items, item_size * goal.places if goal.places > 1 else 0)
    rows = budget.group // tracked if item_dims else min(budget.step // 2, LARGEST_PLAIN_STEP) // item_size
    group_rows = min(_power_of_two(rows), budget.chunk_rows)
    tape = None
    if can_record(problem) and not item_dims:
        tape = whole_tape(Setting.of(packer), goal, 1 + len(inner_dims), packer.grid_keys)
    plan = Plan(
        formula=packer.formula,
        goal=goal,
        item_dims=item_dims,
        item_shape=factors.shape(item_dims),
        inner_dims=inner_dims,
        inner_shape=factors.shape(inner_dims),
        chain_sides=tuple(factors.sides.items()),
        slab_size=slab_size,
        local_axes=local,
        unrolled=longest if longest and len(longest.values) >= budget.unroll_from else None,
        program=tape.program if tape else None,
        screen=screen,
        lanes=lanes,
        blocks=min(_power_of_two(budget.step // (lane_size * lanes)), group_rows * -(-items // lanes)),
        group_rows=group_rows,
        most_groups=budget.chunk // (group_rows * items * item_size),
        chunk_rows=budget.chunk_rows,
    )
    return plan, packer, tape.constants if tape else None


def _screen(problem: Problem, goal: Goal, factors: Factors) -> Screen | None:
    if not (bounding := bounding_for(problem, goal)):
        return None
    floors, kinds = bounding.floors, {}
    inner = {name: dim for name, dim in bounding.own_dims.items() if dim in factors.inner_dims}
    for name in inner.keys() & floors.kinds.keys():
        kind = np.take(floors.kinds[name], problem.choice[name].values)
        kinds[inner[name]] = tuple(tuple(np.flatnonzero(kind == one).tolist()) for one in np.unique(kind))
    return Screen(tuple(dim for dim in inner.values() if dim not in kinds), tuple(kinds.items()), floors)


def _listed_axes(
    problem: Problem, goal: Goal, factors: Factors
) -> tuple[tuple[tuple[ListedAxis, str], ...], ListedAxis | None]:
    """Of the short lists of words inside an item: those that the model settles locally, and the longest other."""
    values = {name: axis.values for name, axis in problem.choice.items()}
    inside = factors.inner_dims if factors.item_dims else ()
    listed = {
        name: ListedAxis(name, dim, tuple(values[name].tolist()))
        for name, dim in factors.private.items()
        if dim in inside and problem.axes[name].words and 1 < len(values[name]) <= LONGEST_LISTED_AXIS
    }
    if not listed:
        return (), None
    settled_by = problem.model.local_axes(
        with_varied_set(problem.hardware, problem.varied), values, goal.objective, goal.maximize
    )
    local = tuple((listed.pop(name), output) for name, output in settled_by.items() if name in listed)
    return local, max(listed.values(), key=lambda axis: len(axis.values), default=None)


def _power_of_two(limit: int) -> int:
    """The largest that is no more than `limit`, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)
