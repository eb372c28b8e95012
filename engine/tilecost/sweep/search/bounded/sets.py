"""The sets into which a search may narrow one factor's entries, by any of its axes in any order."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from math import ceil, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.search.bounded.nodes import Floats, Index

LONGEST_UNCUT = 12  # a longer ladder is narrowed a range at a time
RANGES = 4


@dataclass(frozen=True, eq=False)
class Sets:
    """The first sets are the entries themselves."""

    cuts: Index  # [set, axis]: how often that axis has been narrowed
    child_counts: Index  # [set, axis]: the sets that narrowing it again gives; none if the members agree on it
    children: Index  # those of each set and axis in turn
    unions: tuple[tuple[int, Index], ...]  # runs of sets: the first, and [child, set] their parts, which come earlier
    kinds: dict[int, int]  # the set that holds all of each kind

    @property
    def entries(self) -> int:
        return self.unions[0][0] if self.unions else len(self.cuts)

    def fill_with_least(self, table: Floats) -> None:
        """Give each set's row of `table` the least of its members' rows."""
        for first, parts in self.unions:
            least = table[first : first + parts.shape[1]]
            np.minimum(table.take(parts[0], axis=0), table.take(parts[1], axis=0), out=least)
            for part in parts[2:]:
                np.minimum(least, table.take(part, axis=0), out=least)


def sets_of(values: NDArray[Any], kinds: tuple[int, ...] = ()) -> Sets:
    """`values` is [entry, axis], with no two entries alike. The entries of one axis may have `kinds`."""
    return _sets_of(values.astype(np.int64).tobytes(), values.shape[1], kinds)


@lru_cache(maxsize=32)
def _sets_of(values: bytes, axes: int, kinds: tuple[int, ...]) -> Sets:
    ranges = [_nested_ranges(column) for column in np.frombuffer(values, np.int64).reshape(-1, axes).T]
    if kinds:
        ranges = [[np.unique(kinds, return_inverse=True)[1], ranges[0][-1]]]
    finest, *coarser = product(*(range(len(nested) - 1, -1, -1) for nested in ranges))
    entries = np.arange(len(ranges[0][0]))
    set_of_entry, cuts, links = {finest: entries}, [np.tile(finest, (len(entries), 1))], [np.zeros((3, 0), np.intp)]
    for depths in coarser:
        group = 0 * entries
        for nested, depth in zip(ranges, depths, strict=True):
            group = np.unique(group * len(group) + nested[depth], return_inverse=True)[1]
        narrower = {
            axis: set_of_entry[*depths[:axis], depth + 1, *depths[axis + 1 :]]
            for axis, depth in enumerate(depths)
            if depth < finest[axis]
        }
        set_of_entry[depths], new_sets, new_links = _join(group, narrower, first_new=sum(map(len, cuts)))
        cuts.append(np.tile(depths, (new_sets, 1)))
        links += new_links
    widest = dict(zip(kinds or [0], set_of_entry[(0,) * axes].tolist(), strict=False))
    return _numbered(np.concatenate(cuts), widest, *np.concatenate(links, axis=1))


def _join(group: Index, narrower: dict[int, Index], first_new: int) -> tuple[Index, int, list[Index]]:
    """Make a set of each group of entries, given each entry's set one cut further along some axes.

    Gives each entry's set, how many sets are new, and their links as [parent, axis and child, link].
    """
    number, pairs = np.full(group.max() + 1, -1), {}
    for axis, sets in narrower.items():
        child, member = np.unique(sets, return_index=True)
        parent = group[member]
        is_only_child = np.bincount(parent)[parent] == 1
        number[parent[is_only_child]] = child[is_only_child]  # the same members, so the same set
        pairs[axis] = parent, child
    is_new = number < 0
    number[is_new] = first_new + np.arange(is_new.sum())
    links = [
        np.stack(np.broadcast_arrays(number[parent], axis, child))[:, is_new[parent]]
        for axis, (parent, child) in pairs.items()
    ]
    return number[group], int(is_new.sum()), links


def _nested_ranges(values: NDArray[np.int64]) -> list[Index]:
    """Each entry's range of values, from one range for all to one for each value."""
    distinct, rank = np.unique(values, return_inverse=True)
    count = len(distinct)
    depth = ceil(log(count, RANGES)) if count > LONGEST_UNCUT else min(count - 1, 1)
    width = ceil(count ** (1 / max(depth, 1)))
    return [0 * rank, *(rank // width**power for power in reversed(range(depth)))]


def _numbered(cuts: Index, widest: dict[int, int], parents: Index, axes: Index, children: Index) -> Sets:
    """Each set is the union of its fewest children. Those that are as narrow, and have as many, form a run."""
    slots = parents * cuts.shape[1] + axes
    counts = np.bincount(slots, minlength=cuts.size).reshape(cuts.shape)
    axis = np.where(counts > 0, counts, counts.max() + 1).argmin(axis=1)
    fewest = counts[np.arange(len(axis)), axis]
    run = fewest - cuts.sum(axis=1) * (fewest.max() + 1)
    order = np.argsort(run, kind="stable")
    number = np.argsort(order)
    children = number[children[np.argsort(number[parents] * cuts.shape[1] + axes, kind="stable")]]
    counts, axis, fewest = counts[order], axis[order], fewest[order]
    starts = (np.cumsum(counts) - counts.ravel())[np.arange(len(axis)) * cuts.shape[1] + axis]
    firsts = (np.flatnonzero(np.diff(run[order])) + 1).tolist()
    unions = tuple(
        (first, children[starts[first:end] + np.arange(fewest[first])[:, None]])
        for first, end in pairwise([*firsts, len(axis)])
    )
    return Sets(cuts[order], counts, children, unions, {kind: int(number[old]) for kind, old in widest.items()})
