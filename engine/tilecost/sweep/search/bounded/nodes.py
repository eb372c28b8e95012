"""A node is a set of candidates: one lane, and one set of each factor's entries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LANE, GUIDE, FIRST_SET = range(3)  # its ids: these two, and then its set of each factor

Ids = NDArray[np.int32]  # [node, id]
Index = NDArray[np.intp]
Floats = NDArray[np.float64]
OpenKeys = NDArray[np.int8]


class Nodes(NamedTuple):
    ids: Ids
    keys: Floats  # [key, node]: floors under the objective, the tie breakers and the words of the index

    def at(self, chosen: Index) -> "Nodes":
        return Nodes(self.ids.take(chosen, axis=0), self.keys.take(chosen, axis=1))

    @staticmethod
    def joined(pieces: Sequence["Nodes"]) -> "Nodes":
        ids, keys = zip(*pieces, strict=True)
        return Nodes(np.concatenate(ids), np.concatenate(keys, axis=1))
