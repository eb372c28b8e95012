"""Loop orders: three letters, outermost loop first, which reach a formula as positions in `ORDERS`."""

from collections.abc import Mapping
from functools import reduce
from itertools import combinations, permutations
from operator import or_

from tilecost.models.base import Array

SIDES = "mnk"
ORDERS = tuple("".join(loops) for loops in permutations(SIDES))
INNERMOST = tuple(SIDES.index(order[-1]) for order in ORDERS)  # of each order, as a position in SIDES


def is_outside(order: Array, outer: str, inner: str) -> Array:
    """Whether the loop over `outer` encloses the loop over `inner`."""
    return reduce(or_, [order == code for code, loops in enumerate(ORDERS) if loops.find(outer) < loops.find(inner)])


def is_innermost(order: Array, side: str) -> Array:
    """Whether the loop over `side` is the innermost."""
    return reduce(or_, [order == code for code, loops in enumerate(ORDERS) if loops[-1] == side])


def running_order(order: Array, repeats: Mapping[str, Array]) -> Array:
    """A code for the order of those loops that have more than one trip, as `repeats` marks them."""
    return sum(
        (repeats[first] & repeats[second] & is_outside(order, first, second)) * 2**bit
        for bit, (first, second) in enumerate(combinations(SIDES, 2))
    )
