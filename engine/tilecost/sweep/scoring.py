"""Costs chosen items of a group of rows in float64, and turns the costs into ranking keys.

Arrays are [block, *inner, lane]. A block belongs to one row and each lane to one of its items, so terms of the inner
axes alone are computed once for all lanes.
"""

from collections.abc import Mapping
from functools import cached_property, reduce
from math import prod

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.backends import Backend
from tilecost.sweep.plan import Plan


class Group:
    """Some rows' inputs: `scalars` is [row, scalar], and each grid is [row or 1, *item, *inner]."""

    def __init__(
        self, backend: Backend, plan: Plan, scalars: Array, grids: Mapping[str, Array], lists: Mapping[str, Array]
    ) -> None:
        self.backend, self.xp, self.plan = backend, backend.xp, plan
        self.scalars, self.grids, self.lists = scalars, grids, lists

    def distinct_items(self) -> Array:
        """[row, item]: whether the item differs from all earlier ones once clamped to the row's GEMM."""
        plan, rows = self.plan, len(self.scalars)
        scalars = plan.formula.named(self.scalars, 1 + len(plan.item_shape) + len(plan.inner_shape))
        distinct = self.xp.ones((rows, *plan.item_shape, *(1,) * len(plan.inner_shape)), bool)
        for dim, side in zip(plan.item_dims, plan.item_sides, strict=True):
            if side:
                distinct = distinct & (scalars[f"gemm:{side}"] > self.grids[f"distinct_above:{dim}"])
        return distinct.reshape(rows, -1)

    def candidates(self, rows: Array, items: Array, *, settle: bool) -> "Candidates":
        """The candidates of `items` [block, lane] of `rows` [block]. `settle` keeps the best of each local axis."""
        plan = self.plan
        values = plan.formula.named(self.scalars[rows], 2 + len(plan.inner_shape))
        values |= {name: self._gather(grid, rows, items) for name, grid in self.grids.items()}
        shape = [len(rows), *plan.inner_shape, items.shape[1]]
        for name, dim, output in plan.local_axes if settle else ():
            axis = 1 + plan.inner_dims.index(dim)
            moved = Candidates(self, values, shape).costs[output]
            values |= self._at_least(moved, axis, {key: values[key] for key in (name, f"index:{dim}")})
            shape[axis] = 1
        return Candidates(self, values, shape)

    def _gather(self, grid: Array, rows: Array, items: Array) -> Array:
        xp, item_shape = self.xp, self.plan.item_shape
        index = [rows[:, None] if grid.shape[0] > 1 else 0]
        for at, size in enumerate(item_shape):
            index.append(items // prod(item_shape[at + 1 :]) % size if grid.shape[1 + at] > 1 else 0)
        if all(isinstance(entry, int) for entry in index):
            return grid[tuple(index)][None, ..., None]
        return hold(xp, xp.moveaxis(grid[tuple(index)], 1, -1))

    def _at_least(self, moved: Array, axis: int, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Each array where `moved` is first least along `axis`. Unrolled, since argmin is slow on a CPU."""
        xp = self.xp

        def entry(array: Array, at: int) -> Array:
            return array[(slice(None),) * axis + (slice(at, at + 1),)]

        least, chosen = entry(moved, 0), {name: entry(array, 0) for name, array in arrays.items()}
        for at in range(1, moved.shape[axis]):
            less = entry(moved, at) < least
            least = xp.where(less, entry(moved, at), least)
            chosen = {name: xp.where(less, entry(array, at), chosen[name]) for name, array in arrays.items()}
        return {name: hold(xp, array) for name, array in chosen.items()}


class Candidates:
    """The ranking keys of some candidates, each as [block, candidate, lane]. Less is better."""

    def __init__(self, group: Group, values: Mapping[str, Array], shape: list[int]) -> None:
        self._xp, self._plan, self._values, self._shape = group.xp, group.plan, values, tuple(shape)
        self._arguments = group.plan.formula.arguments(values, group.lists, np.float64)

    @cached_property
    def costs(self) -> Mapping[str, Array]:
        return self._plan.formula.model.cost(self._xp, *self._arguments)

    def objective(self) -> Array:
        """Infinite where a candidate cannot be offered."""
        xp, plan = self._xp, self._plan
        value = self._output(plan.goal.objective)
        matches = [self._arguments[1][name] == self._values[f"match:{name}"] for name in plan.matched_axes]
        offered = reduce(xp.logical_and, matches, xp.logical_and(self._output("feasible"), value == value))
        return self._flat(xp.where(offered, -value if plan.goal.maximize else value, np.inf))

    def tie_breakers(self) -> list[Array]:
        """The model's tie breakers, then the candidate's index in the nominal space, which is its axis order."""
        index = sum(self._values[f"index:{dim}"] for dim in (*self._plan.item_dims, *self._plan.inner_dims))
        return [*(self._flat(self._output(name)) for name in self._plan.goal.tie_breakers), self._flat(index)]

    def identity(self) -> list[Array]:
        parts = self._plan.formula.model.identity(self._xp, *self._arguments)
        return [self._flat(part) for part in parts if not isinstance(part, int)]

    def _output(self, name: str) -> Array:
        return self._plan.formula.output(self.costs, name)

    def _flat(self, value: Array) -> Array:
        full = self._xp.broadcast_to(self._xp.asarray(value, np.float64), self._shape)
        return full.reshape(self._shape[0], -1, self._shape[-1])
