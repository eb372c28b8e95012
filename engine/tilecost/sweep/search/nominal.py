"""A candidate's index in the nominal space, which is its axis order. A vast space needs several floats for it."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.inputs.named_arrays import unravel

EXACT_IN_FLOATS = 2**53


class Numbering:
    """Each word of an index counts through a run of the dimensions, and earlier words weigh more."""

    def __init__(self, dims: Sequence[str], shape: Sequence[int]) -> None:
        self.words: list[dict[str, int]] = [{}]
        for dim, size in zip(dims, shape, strict=True):
            if prod(self.words[-1].values()) * size > EXACT_IN_FLOATS:
                self.words.append({})
            self.words[-1][dim] = size

    def share(self, dim: str, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        """[word, position]: what positions along one dimension add to an index."""
        shares = np.zeros((len(self.words), len(positions)))
        for share, word in zip(shares, self.words, strict=True):
            if dim in word:
                share += positions * float(prod(list(word.values())[list(word).index(dim) + 1 :]))
        return shares

    def positions(self, index: NDArray[np.float64]) -> dict[str, NDArray[np.int64]]:
        """Along each dimension, from [word, candidate]."""
        return {
            dim: positions
            for word, flat in zip(self.words, index.astype(np.int64), strict=True)
            for dim, positions in unravel(flat, list(word), list(word.values())).items()
        }
