"""Sets a plain search up, and runs it on a chunk of rows."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.compile.backends import Backend, find_backend
from tilecost.sweep.compile.progress import Report, listening
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.search.chains import distinct_candidates
from tilecost.sweep.search.goal import Goal
from tilecost.sweep.search.plain.factoring import BRIEF_SEARCH
from tilecost.sweep.search.plain.kernel import search
from tilecost.sweep.search.plain.plan import plan_search
from tilecost.sweep.search.strategy import Rows, Run

SECONDS_A_CANDIDATE = 3e-8  # on NumPy, with formulas as long as those of loopnest


class PlainSearch:
    def __init__(self, problem: Problem, goal: Goal) -> None:
        self._problem, self._goal = problem, goal
        self._plans = {"numpy": plan_search(problem, goal, find_backend("numpy"))}
        plan = self._plans["numpy"][0]
        self.key = plan.formula, plan.program, goal, problem.shape(goal.reduced_dims(problem))
        self.fewest_compiled_rows = BRIEF_SEARCH // (prod(plan.item_shape) * prod(plan.inner_shape)) // 8 + 1
        self.compile_seconds = 6.0 if plan.item_dims else 0.7 + 0.003 * len(plan.program or ())
        self.speedup = 15.0 if plan.item_dims else 6.0

    def rough_seconds(self) -> float:
        problem, goal = self._problem, self._goal
        return SECONDS_A_CANDIDATE * problem.size(goal.kept_dims) * distinct_candidates(problem, goal).mean()

    def on(self, backend: Backend, rows: Rows) -> Run:
        problem, goal = self._problem, self._goal
        plan, packer, constants = self._plans.get(backend.name) or plan_search(problem, goal, backend)
        if plan.slab_size:  # a group walks as many slabs as its longest side needs, so like sides go together
            side = problem.row_numbers[dict(plan.chain_sides)[plan.inner_dims[-1]]].values
            sizes = np.frexp(side - 1)[1].astype(np.int8)
            rows = rows[np.argsort(sizes[rows // problem.size(goal.kept_dims[1:])], kind="stable")]

        def winners(some: Rows, device: Any, report: Report) -> NDArray[np.float64]:
            inputs = packer.chunk(some, plan.chunk_rows if backend.fixed_shapes else len(some))
            with listening(report) as listener:
                index = backend.run(search, plan, inputs._replace(constants=constants, listener=listener), device)
            report(1)  # which raises if the kernel was cut short
            return np.asarray(index[None, : len(some)])

        groups = -(-len(rows) // plan.group_rows)
        groups_per_chunk = -(-groups // (8 * len(backend.workers())))  # enough chunks to even out the threads' loads
        chunk_rows = max(min(groups_per_chunk, plan.most_groups), 1) * plan.group_rows
        return Run(backend, backend.workers(), rows, min(chunk_rows, plan.chunk_rows), winners)
