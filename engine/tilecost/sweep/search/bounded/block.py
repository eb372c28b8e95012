"""A block of lanes with its tables, from which it bounds nodes and costs candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.backends import Backend, find_backend
from tilecost.sweep.compile.packing import Key
from tilecost.sweep.compile.tape import Program
from tilecost.sweep.search.bars import first_open_key
from tilecost.sweep.search.bounded.formulas import Formulas
from tilecost.sweep.search.bounded.layout import Layout
from tilecost.sweep.search.bounded.nodes import GUIDE, LANE, Floats, Ids, Index, Nodes, OpenKeys
from tilecost.sweep.search.bounded.tables import Tables

NUMPY_STEP = 2**14  # nodes whose terms nearly fit a core's cache, in calls long enough for threads to overlap
COMPILED_STEP, COMPILED_CALL = 2**11, 2**14


class Block:
    def __init__(self, layout: Layout, formulas: Formulas, tables: Tables, backend: Backend, device: Any) -> None:
        self._formulas, self._tables = formulas, (tables.terms, tables.starts)
        self._backend, self._device = backend, device
        self._on_device, self._constants = backend.put((self._tables, formulas.floor.constants), device)
        self._bars: Array = None
        self._widths = np.array(formulas.widths)
        step = COMPILED_STEP if backend.fixed_shapes else NUMPY_STEP
        self._plan = _Plan(formulas.floor.program, formulas.places, formulas.widths, layout.lanes, step)

    def is_present(self, owners: Index, lanes: Ids, parents: Index, sets: Index) -> NDArray[np.bool_]:
        """Whether any member of each set differs from all earlier entries. `owners` and `lanes` are its parent's."""
        terms, starts = self._tables
        start, width = starts.take(owners * starts.shape[1] + lanes), self._widths.take(owners)
        return np.asarray(terms.take(start.take(parents) + sets * width.take(parents)) < np.inf)

    def set_bars(self, bars: Floats) -> None:
        self._bars = self._backend.put(bars.copy(), self._device)

    def bounded(self, ids: Ids) -> tuple[Nodes, OpenKeys]:
        """The nodes with their floors, and the first key on which each may pass its row's bars."""
        backend, found = self._backend, []
        size = COMPILED_CALL if backend.fixed_shapes else len(ids)
        for start in range(0, len(ids), size):
            some = padded = ids[start : start + size]
            if len(some) < size:
                padded = np.empty((size, ids.shape[1]), np.int32)
                padded[: len(some)] = some
                padded[len(some) : len(some) + COMPILED_STEP] = some[0]  # the last step reads on to its end
            asked = _Asked(padded, np.int32(len(some)), self._on_device, self._constants, self._bars)
            keys, open_keys = backend.run(_bound, self._plan, asked, self._device)
            found.append((keys[:, : len(some)], open_keys[: len(some)]))
        keys, open_keys = map(np.hstack, zip(*found, strict=True)) if len(found) > 1 else found[0]
        return Nodes(ids, keys), open_keys

    def costs(self, ids: Ids) -> Floats:
        """[figure, candidate], as `Finalists` holds them."""
        fetch = _fetcher(find_backend("numpy"), self._plan, self._tables, ids)
        feasible, *outputs = self._formulas.exact(fetch).values()
        figures = np.empty((len(outputs), len(ids)))
        for figure, output in zip(figures, outputs, strict=True):
            figure[:] = output
        figures[0] = np.where(feasible, figures[0], np.inf)
        return figures


@dataclass(frozen=True)
class _Plan:
    floor: Program
    places: tuple[tuple[Key, tuple[int, int]], ...]  # each term's owner and column
    widths: tuple[int, ...]
    lanes_of_a_row: int
    step: int


class _Asked(NamedTuple):
    ids: Array
    count: Array  # of nodes that are not padding
    tables: Sequence[Array]
    constants: Array
    bars: Array


def _bound(backend: Backend, plan: _Plan, asked: _Asked) -> tuple[Array, Array]:
    xp, size, nodes = backend.xp, plan.step, len(asked.ids)

    def bound_some(step: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        start = step * size
        ids = backend.window(asked.ids, start, size)
        rows = ids[:, LANE] // plan.lanes_of_a_row if plan.lanes_of_a_row > 1 else ids[:, LANE]
        rows = rows if backend.fixed_shapes else rows.astype(np.intp)
        feasible, *floors = plan.floor.run(xp, asked.constants, _fetcher(backend, plan, asked.tables, ids)).values()
        keys = hold(xp, xp.stack(xp.broadcast_arrays(rows, *floors)[1:]))
        open_keys = first_open_key(keys, [backend.gather(bar, rows) for bar in asked.bars]) * feasible
        return backend.write(found[0], start, keys, axis=1), backend.write(found[1], start, open_keys)

    nothing = xp.empty((len(asked.bars) - 1, nodes)), xp.empty(nodes, np.int8)
    return backend.loop((asked.count + size - 1) // size, bound_some, nothing)


def _fetcher(backend: Backend, plan: _Plan, tables: Sequence[Array], ids: Array) -> Callable[[Key], Array]:
    """A function that gives a term of each of these nodes."""
    (terms, starts), places = tables, dict(plan.places)
    owners = np.arange(len(plan.widths), dtype=np.int32)[:, None]
    widths = np.array([0, *plan.widths[1:]], np.int32)[:, None]
    addresses = backend.gather(starts.ravel(), owners * starts.shape[1] + ids[:, LANE]) + ids.T[GUIDE:] * widths
    if not backend.fixed_shapes:
        addresses = addresses.astype(np.intp)
        return lambda key: backend.gather(terms[places[key][1] :], addresses[places[key][0]])
    # XLA runs one large gather far better than many small ones.
    wanted = sorted(set(places.values()))
    owner, column = np.array(wanted, np.int32).T
    positions = backend.gather(hold(backend.xp, addresses), owner) + column[:, None]
    every = hold(backend.xp, backend.gather(terms, positions))
    return lambda key: every[wanted.index(places[key])]
