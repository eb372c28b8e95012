"""Warns when a winner stands at an end of a ladder that the user did not choose, and one more rung would do better."""

import warnings
from dataclasses import replace

import numpy as np

from tilecost.sweep.compile.landscape import cost_landscape
from tilecost.sweep.inputs.named_arrays import NamedArray
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.goal import Goal
from tilecost.sweep.search.winners import Winners

WORTH_SAYING = 0.05
MOST_TRIED = 256  # rows of the table


def warn_of_ladder_ends(problem: Problem, goal: Goal, winners: Winners, reached: np.ndarray) -> None:
    """`reached` is the winners' objective."""
    if not problem.open_ladders or not reached.size:
        return
    rows = min(problem.sizes[problem.table_dim], MOST_TRIED)
    won, dims = winners.problem, winners.problem.dims
    won = won.part({problem.table_dim: slice(0, rows)}) if rows < problem.sizes[problem.table_dim] else won
    reached = np.where(winners.found[:rows], reached[:rows], np.nan)
    sides = {name: np.broadcast_to(axis.along(dims), reached.shape) for name, axis in won.choice.items()}
    trials = []
    for size, chain in problem.declared.tile_chains.items():
        parent = np.broadcast_to(won.row_numbers[size].along(dims), reached.shape)
        for name in chain:
            ladder, side = problem.choice[name].values, sides[name]
            if name in problem.open_ladders and name not in dims:
                trials.append((name, "largest", np.where((side == ladder.max()) & (side < parent), 2 * side, side)))
                trials.append((name, "smallest", np.where((side == ladder.min()) & (side > 1), side // 2, side)))
            parent = np.minimum(parent, side)
    trials = [trial for trial in trials if (trial[2] != sides[trial[0]]).any()]
    if not trials:
        return
    gains = _gains(won, goal, sides, [(name, values) for name, _, values in trials], reached)
    if gains.max() > WORTH_SAYING:
        *place, trial = np.unravel_index(gains.argmax(), gains.shape)
        name, end, values = trials[trial]
        warnings.warn(
            f"The best {name} for {problem.describe_row(int(place[0]))} on {problem.hardware.name} is the {end} on its"
            f" ladder, and {values[tuple(place)]} would be {gains.max():.0%} better in {goal.objective}. Offer more"
            " sides in `space` (--space) or in the level's tile_sides.",
            stacklevel=6,
        )


def _gains(
    won: Problem, goal: Goal, sides: dict[str, np.ndarray], trials: list[tuple[str, np.ndarray]], reached: np.ndarray
) -> np.ndarray:
    """[*winner, trial]: by what fraction each change improves the objective."""
    dims = (*won.dims, "trial of a side")
    changed = {
        name: NamedArray(dims, np.stack([values if other == name else sides[name] for other, values in trials], -1))
        for name, _ in trials
    }
    tried = replace(won.with_choice({**won.choice, **changed}), fixed_dims=dims)
    costs = cost_landscape(tried, [goal.objective, "feasible"], "numpy", shown=False)
    with np.errstate(all="ignore"):
        change = costs[goal.objective] / reached[..., None] - 1
    return np.where(costs["feasible"] & np.isfinite(change), change if goal.maximize else -change, 0)
