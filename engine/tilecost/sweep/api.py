"""`evaluate` and `optimize`."""

from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from tilecost.errors import unknown_name
from tilecost.machine.loading import HardwareLike
from tilecost.models.base import Model
from tilecost.sweep.backends import find_backend
from tilecost.sweep.goal import checked_goal
from tilecost.sweep.labels import label_landscape, label_optimum, run_attributes
from tilecost.sweep.landscape import cost_landscape
from tilecost.sweep.problem import COMMON_OUTPUTS, Problem, build_problem
from tilecost.sweep.space import Space
from tilecost.sweep.winners import find_winners


def evaluate(
    gemms: xr.Dataset,
    hardware: HardwareLike,
    *,
    model: str | Model = "loopnest",
    space: Space | None = None,
    vary: Mapping[str, Any] | None = None,
    outputs: Iterable[str] | None = None,
    backend: str = "jax",
    progress: bool | None = None,
) -> xr.Dataset:
    """The cost of every candidate for every GEMM.

    `space` overrides the model's axes by name: a list becomes a dimension, a scalar pins the axis, a DataArray keeps
    its dimensions, and a result supplies its winners. `vary` does the same for dotted fields of the spec. `outputs`
    names those to return beside `time`, `feasible`, `reason` and `bound`. Long work shows a bar unless `progress` is
    False.
    """
    runner = find_backend(backend)
    problem = build_problem(gemms, hardware, model, space, vary, searching=False)
    arrays = cost_landscape(problem, _output_names(problem, outputs), runner, progress)
    return label_landscape(problem, arrays, run_attributes(problem, gemms, backend))


def optimize(
    gemms: xr.Dataset,
    hardware: HardwareLike,
    *,
    model: str | Model = "loopnest",
    space: Space | None = None,
    vary: Mapping[str, Any] | None = None,
    objective: str = "time",
    maximize: bool = False,
    top: int | None = None,
    keep: Iterable[str] = (),
    backend: str = "jax",
    progress: bool | None = None,
) -> xr.Dataset:
    """The exact best candidate for each GEMM, with its axis values and every output.

    `space`, `vary` and `progress` are as in `evaluate`. `top=k` adds a dimension `place` with the k best distinct
    candidates, and `keep` names axes to leave unreduced. Floats within 1e-9 of the best tie; ties go to less traffic,
    outermost level first, then to axis order. A GEMM that nothing fits has `feasible=False`, NaN time and a `reason`.
    """
    runner = find_backend(backend)
    problem = build_problem(gemms, hardware, model, space, vary, searching=True)
    goal = checked_goal(problem, objective, maximize, top)
    winners = find_winners(problem, goal, keep or (), top is not None, runner, progress)
    arrays = cost_landscape(winners.problem, list(problem.outputs), runner, progress=False)
    settings = {"objective": objective, "maximize": int(goal.maximize)} | ({} if top is None else {"top": goal.places})
    return label_optimum(winners, arrays, run_attributes(problem, gemms, backend) | settings)


def _output_names(problem: Problem, outputs: Iterable[str] | None) -> list[str]:
    if outputs is None:
        return list(problem.outputs)
    wanted = [outputs] if isinstance(outputs, str) else list(outputs)
    for name in wanted:
        if name not in problem.outputs:
            raise unknown_name("output", name, problem.outputs, place=f"model {problem.model.name}")
    return [name for name in problem.outputs if name in wanted or name in COMMON_OUTPUTS]
