"""What a model lets a search leave open within a set of candidates."""

from typing import NamedTuple

from msgspec.structs import replace

from tilecost.models.floors import Floors
from tilecost.models.registry import floors_of
from tilecost.sweep.inputs.hardware_numbers import with_varied_set
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.goal import Goal


class Bounding(NamedTuple):
    floors: Floors
    own_dims: dict[str, str]  # those of the axes that a set may leave open


def bounding_for(problem: Problem, goal: Goal) -> Bounding | None:
    """None if the model has no floors for this goal."""
    if goal.matched or not problem.compiles:
        return None
    hardware = with_varied_set(problem.hardware, problem.varied)
    hardware = replace(hardware, cores=int(problem.hardware_numbers["cores"].values.max(initial=1)))
    choice = {name: axis.values for name, axis in problem.choice.items()}
    floors = floors_of(problem.model, hardware, choice, goal.objective, goal.maximize)
    return Bounding(floors, _own_dims(problem, goal, floors)) if floors else None


def _own_dims(problem: Problem, goal: Goal, floors: Floors) -> dict[str, str]:
    own, lists = goal.own_dims(problem), goal.plain_lists(problem)
    tiles = {name: own[name] for chain in problem.declared.tile_chains.values() for name in chain if name in own}
    return tiles | {name: lists[name] for name in floors.words if name in lists}
