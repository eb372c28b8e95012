"""The small terms of every set, for a block of lanes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecost.models.base import Array
from tilecost.sweep.compile.packing import Key, Source
from tilecost.sweep.compile.progress import Report
from tilecost.sweep.compile.tape import Tape
from tilecost.sweep.search.bounded.factors import Factor
from tilecost.sweep.search.bounded.formulas import Formulas, index_key
from tilecost.sweep.search.bounded.layout import Layout
from tilecost.sweep.search.bounded.nodes import Floats, Index
from tilecost.sweep.search.bounded.sets import Sets

Inputs = Callable[[Key], Array]  # gives each as [value, lane or 1]

IN_CACHE = 2**17  # floats of a table
LONG_ENOUGH = 2**14  # entries, for threads to overlap on an array call


class Tables(NamedTuple):
    """A set's terms lie together, from `starts[owner, lane] + set × terms`. The lane's own lie as if of set 0.

    The first term is the set's share of the index. It is infinite if every member repeats an earlier entry.
    """

    terms: Floats
    starts: NDArray[np.int32]
    editions: list[Index]  # [factor, lane]


def floats_of_a_lane(layout: Layout, formulas: Formulas) -> int:
    sets = [1, *(len(factor.editions[-1].cuts) for factor in layout.factors)]
    return sum(count * width for count, width in zip(sets, formulas.widths, strict=True))


def tabulate(layout: Layout, formulas: Formulas, inputs: Inputs, lanes: int, room: int, report: Report) -> Tables:
    """The arrays have `room` for that many lanes."""
    memory = np.empty(room * floats_of_a_lane(layout, formulas) + 8)
    terms = memory[-memory.ctypes.data % 64 // 8 :][: len(memory) - 8]  # from a cache line, JAX reads it in place
    starts = np.zeros((len(formulas.widths), room), np.int32)

    lane_shares = layout.lane_shares[:, np.arange(lanes) % layout.lanes]
    own = {index_key(0, word): share[None] for word, share in enumerate(lane_shares)}
    width, end = formulas.widths[0], lanes * formulas.widths[0]
    _interleave(terms[:end].reshape(1, lanes, width), _small_terms(formulas.small_terms[0], own, inputs))
    starts[0, :lanes] = np.arange(0, end, width)

    editions = [_editions(factor, inputs, lanes) for factor in layout.factors]
    sets_done, sets_in_all = 0, sum(map(_count_sets, layout.factors, editions))
    for owner, (factor, edition) in enumerate(zip(layout.factors, editions, strict=True), start=1):
        tape, width, shares = formulas.small_terms[owner], formulas.widths[owner], layout.entry_shares[owner - 1]
        for number in np.flatnonzero(np.bincount(edition)).tolist():
            sets, first = factor.editions[number], layout.first_sets[owner - 1][number]
            its_lanes, size = np.flatnonzero(edition == number), len(sets.cuts) * width
            step = max(IN_CACHE // size, LONG_ENOUGH // sets.entries, 1)
            for some in (its_lanes[start : start + step] for start in range(0, len(its_lanes), step)):
                table = _table(factor, sets, owner, shares, tape, _of_lanes(inputs, some))
                np.copyto(terms[end : end + table.size].reshape(-1, len(table), width), table.transpose(1, 0, 2))
                starts[owner, some] = np.arange(end, end + table.size, size) - first * width
                end += table.size
                sets_done += len(table) * len(some)
                report(sets_done / sets_in_all)
    return Tables(terms, starts, editions)


def _editions(factor: Factor, inputs: Inputs, lanes: int) -> Index:
    """[lane]: the shortest that holds every entry that is distinct on the lane's size."""
    if factor.distinct_above is None:
        return np.zeros(lanes, np.intp)
    longest_sizes = factor.distinct_above[[sets.entries for sets in factor.editions[:-1]]]
    return np.resize(longest_sizes.searchsorted(inputs((Source.TABLE, factor.side))[0]), lanes)


def _count_sets(factor: Factor, editions: Index) -> int:
    return int(np.take([len(sets.cuts) for sets in factor.editions], editions).sum())


def _table(factor: Factor, sets: Sets, owner: int, shares: Floats, tape: Tape, inputs: Inputs) -> Floats:
    """[set, lane or 1, term]"""
    entries = sets.entries
    own = {index_key(owner, word): share[:entries, None] for word, share in enumerate(shares)}
    for axis, positions in zip(factor.axes, factor.positions.T, strict=True):
        own[Source.AXIS, axis] = inputs((Source.AXIS, axis)).take(positions[:entries], axis=0)
    terms, repeats = _small_terms(tape, own, inputs), _repeats(factor, entries, inputs)
    table = np.empty((len(sets.cuts), max(array.shape[1] for array in (repeats, *terms)), len(terms)))
    _interleave(table[:entries], terms)
    table[:entries][np.broadcast_to(repeats, (entries, table.shape[1]))] = np.inf
    sets.fill_with_least(table)
    return table


def _small_terms(tape: Tape, own: dict[Key, Array], inputs: Inputs) -> list[Floats]:
    return list(tape(lambda key: own[key] if key in own else inputs(key)).values())


def _interleave(table: Floats, terms: Sequence[Floats]) -> None:
    for at, term in enumerate(terms):
        table[..., at] = term


def _of_lanes(inputs: Inputs, lanes: Index) -> Inputs:
    return lambda key: values.take(lanes, axis=1) if (values := inputs(key)).shape[1] > 1 else values


def _repeats(factor: Factor, entries: int, inputs: Inputs) -> NDArray[np.bool_]:
    """[entry, lane or 1]: whether the entry equals an earlier one once it is clamped."""
    repeats = np.zeros((entries, 1), bool)
    if not factor.side:
        return repeats
    parent = inputs((Source.TABLE, factor.side))
    if factor.distinct_above is not None:
        return np.asarray(parent <= factor.distinct_above[:entries, None])
    for axis, rung in zip(factor.axes, factor.positions.T, strict=True):
        ladder = inputs((Source.AXIS, axis))
        tile, on_rung_before = (np.minimum(ladder.take(at, axis=0), parent) for at in (rung, rung - 1))
        repeats, parent = repeats | ((tile == on_rung_before) & (rung[:, None] > 0)), tile
    return repeats
