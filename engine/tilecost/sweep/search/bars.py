"""When a set of candidates can be dropped for its floors.

Keys are the objective, the tie breakers and the words of the index; less is better in each. The bars are the keys of a
candidate in hand, and then the limit: the worst objective that still ties with it.
"""

import numpy as np

from tilecost.models.base import Array

ROUNDING = 1e-14  # by which a floor may miss the cost that it equals; the objective's bar is lowered by this share
NEXT_KEY_WEIGHT = 2.0**-9  # where one number must rank sets roughly, of the logarithm of each further key


def first_open_key(keys: Array, bars: Array) -> Array:
    """The first key, from 1, on which each set may pass its bars; 0 if it cannot. Both have a row for each key."""
    first = np.int8(len(bars) - 1)
    for at in range(len(bars) - 2, 0, -1):
        first = first * (keys[at] == bars[at]) + np.int8(at + 1) * (keys[at] < bars[at])
    is_better, is_within = keys[0] < bars[0], keys[0] <= bars[-1]
    return first * (is_within & ~is_better) + (is_within & is_better)
