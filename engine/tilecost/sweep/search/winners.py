"""Runs the search over every row, and turns the winners' indexes back into axis values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecost.results.declarations import PLACE
from tilecost.sweep.compile.backends import AUTO, Backend, find_backend
from tilecost.sweep.compile.progress import Progress, Report
from tilecost.sweep.compile.threads import chunks_of, import_aside, run_chunks
from tilecost.sweep.inputs.named_arrays import NamedArray, dims_of
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.inputs.table_numbers import distinct_rows
from tilecost.sweep.search.choosing import strategy_for
from tilecost.sweep.search.goal import Goal
from tilecost.sweep.search.nominal import Numbering
from tilecost.sweep.search.pace import Pace
from tilecost.sweep.search.strategy import Rows, Run

_GOLDEN = 0.618034  # its multiples scatter the chunks, so that the first few are a fair sample of the pace


class Winners(NamedTuple):
    problem: Problem  # with one candidate for each row and place
    found: NDArray[np.bool_]  # on its dimensions
    backend: Backend  # that the search ended on


def find_winners(problem: Problem, goal: Goal, backend_name: str, progress: bool | None) -> Winners:
    """The best candidates for each position along the goal's kept dimensions."""
    reduced, matched = goal.reduced_dims(problem), goal.matched
    problem = replace(problem, sizes={**problem.sizes, **{name: len(axis.values) for name, axis in matched.items()}})
    dims = (*goal.kept_dims, PLACE) if goal.ranked else goal.kept_dims
    sized = replace(problem, sizes={**problem.sizes, PLACE: goal.places}) if goal.ranked else problem

    numbering = Numbering(reduced, problem.shape(reduced))
    index, backend = _search_rows(problem, goal, len(numbering.words), backend_name, progress)
    index = index.reshape(len(numbering.words), -1)
    found = (index[0] < np.inf).reshape(sized.shape(dims))
    if not found.all():
        index = np.where(index < np.inf, index, _smallest_candidate(problem, numbering, reduced))
    positions = numbering.positions(index)

    def winning(axis: NamedArray) -> NamedArray:
        if not any(dim in positions for dim in axis.dims):
            return axis
        at = {
            dim: positions[dim] if dim in positions else _positions_along(dim, dims, found.shape) for dim in axis.dims
        }
        return NamedArray(dims, axis.at(at).reshape(found.shape))

    choice = {name: matched[name] if name in matched else winning(axis) for name, axis in problem.choice.items()}
    return Winners(replace(sized, choice=choice, fixed_dims=dims), found, backend)


def _search_rows(
    problem: Problem, goal: Goal, words: int, backend_name: str, shown: bool | None
) -> tuple[NDArray[np.float64], Backend]:
    """[word, row, place]: the winning indexes. Operations that the table repeats are searched once."""
    strategy = strategy_for(problem, goal, backend := find_backend("numpy"))
    operations, rows_each = problem.sizes[problem.table_dim], problem.size(goal.kept_dims[1:])
    chosen, position = _distinct_operations(problem)
    rows = chosen if rows_each == 1 else (chosen[:, np.newaxis] * rows_each + np.arange(rows_each)).ravel()
    index = np.empty((words, operations * rows_each, goal.places))

    with Progress(len(rows), shown) as progress:
        pace, may_compile = Pace(strategy), backend_name == AUTO and len(rows) >= strategy.fewest_compiled_rows
        if backend_name != "jax" and not (may_compile and pace.wants_jax(0)):
            progress.too_long = pace.wants_jax if may_compile else None
            rows = _fill(index, strategy.on(backend, rows), progress)
            pace.ran_on_numpy()
        if len(rows):
            progress.too_long = None
            import_aside("jax", progress)
            backend = find_backend("jax")
            _fill(index, run := strategy_for(problem, goal, backend).on(backend, rows), progress)
            if (backend := run.backend).fixed_shapes:
                pace.ran_on_jax()
    if len(chosen) < operations:
        index = index.reshape(words, operations, -1)[:, chosen[position]]
    return index, backend


def _fill(index: NDArray[np.float64], run: Run, progress: Progress) -> Rows:
    """Gives the rows that were left when `progress` called a stop."""

    def work(chunk: range, device: Any, report: Report) -> None:
        some = run.rows[chunk.start : chunk.stop]
        index[:, some] = run.winners(some, device, report)

    chunks = chunks_of(len(run.rows), run.chunk_rows)
    chunks.sort(key=lambda chunk: chunk.start // run.chunk_rows * _GOLDEN % 1)
    left = run_chunks(work, chunks, run.workers, progress, compiles=run.backend.fixed_shapes)
    return np.concatenate([run.rows[:0], *(run.rows[chunk.start : chunk.stop] for chunk in left)])


def _distinct_operations(problem: Problem) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    every = np.arange(problem.sizes[problem.table_dim])
    if len(every) < 2 or problem.table_dim in dims_of([*problem.choice.values(), *problem.varied.values()]):
        return every, every
    numbers = [*problem.row_numbers.values(), problem.dtype]
    return distinct_rows([number.values for number in numbers if number.dims])


def _smallest_candidate(problem: Problem, numbering: Numbering, reduced: Sequence[str]) -> NDArray[np.float64]:
    """What a row with no winner reports: the smallest candidate, which shows best why nothing fits."""
    index = np.zeros((len(numbering.words), 1))
    for dim in reduced:
        sizes = [
            axis.values for name, axis in problem.choice.items() if axis.dims == (dim,) and not problem.axes[name].words
        ]
        index += numbering.share(dim, np.array([np.argmin(sum(np.log1p(np.abs(size)) for size in sizes))]))
    return index


def _positions_along(dim: str, dims: Sequence[str], shape: tuple[int, ...]) -> NDArray[np.intp]:
    along = NamedArray((dim,), np.arange(shape[dims.index(dim)])).along(dims)
    return np.broadcast_to(along, shape).ravel()
