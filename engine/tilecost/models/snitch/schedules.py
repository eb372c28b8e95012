"""The interleavings that xDSL 0.75 offers for a matmul, and the one that it chooses."""

from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecost.checks import whole_numbers
from tilecost.errors import InputError

PIPELINE_DEPTH = 4  # xDSL's default

_MOST_TRIALS = 2**20  # of divisors for one side, so every side up to 2^40 can be factored
_TRIALS_PER_BLOCK = 2**20


class Schedules(NamedTuple):
    """Every schedule of every GEMM, as flat int64 arrays in xDSL's order."""

    gemm: NDArray[np.int64]
    position: NDArray[np.int64]  # within that GEMM's space
    iterator: NDArray[np.int64]  # 0 interleaves m, and 1 interleaves n
    factor: NDArray[np.int64]
    bounds: NDArray[np.int64]  # a row each: the trips along m, n and k once interleaved, then the factor


def interleave_factor(n: ArrayLike, *, pipeline_depth: ArrayLike = PIPELINE_DEPTH) -> NDArray[np.int64]:
    """xDSL's choice: the largest divisor of `n` below twice the pipeline depth. The arguments broadcast."""
    sides, depths = _lined_up(n=n, pipeline_depth=pipeline_depth)
    limits = np.minimum(2 * depths.astype(np.uint64) - 1, sides.astype(np.uint64)).astype(np.int64).ravel()
    owner, divisor = _divisors(sides.ravel(), "n", up_to=limits.max(initial=1))
    factors = np.ones(sides.size, np.int64)
    np.maximum.at(factors, owner, np.where(divisor <= limits[owner], divisor, 1))
    return factors.reshape(sides.shape)


def schedule_space(m: ArrayLike, n: ArrayLike, k: ArrayLike) -> Schedules:
    """For each GEMM, every divisor of m in ascending order and then every divisor of n, 1 included."""
    shapes = np.stack(_lined_up(m=m, n=n, k=k), axis=-1).reshape(-1, 3)
    owner, factor = _divisors(shapes[:, :2].ravel(), "m or n", up_to=shapes[:, :2].max(initial=1))
    order = np.lexsort((factor, owner))
    (gemm, iterator), factor = np.divmod(owner[order], 2), factor[order]
    entries = np.arange(len(gemm))
    bounds = np.column_stack([shapes[gemm], factor])
    bounds[entries, iterator] //= factor
    return Schedules(gemm, entries - np.searchsorted(gemm, gemm), iterator, factor, bounds)


def _lined_up(**arguments: ArrayLike) -> tuple[NDArray[np.int64], ...]:
    arrays = [whole_numbers(values, name) for name, values in arguments.items()]
    try:
        return tuple(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = ", ".join(f"{name} has shape {array.shape}" for name, array in zip(arguments, arrays, strict=True))
        raise InputError(f"The arguments do not line up: {shapes}. Give each one value, or one per GEMM.") from None


def _divisors(sides: NDArray[np.int64], place: str, *, up_to: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs of a position in `sides` and one of that side's divisors, among them all those that are at most `up_to`.

    Trial division need only reach a side's square root, since each divisor found gives its cofactor too.
    """
    largest = int(sides.max(initial=1))
    trials = min(isqrt(largest), up_to)
    if trials > _MOST_TRIALS:
        raise InputError(f"{place} is {largest}, too large to list its divisors. Give at most {_MOST_TRIALS**2}.")
    owners, divisors = [], []
    step = max(_TRIALS_PER_BLOCK // max(len(sides), 1), 1)
    for first in range(1, trials + 1, step):
        tried = np.arange(first, min(first + step, trials + 1))
        reached = np.flatnonzero(sides >= first * first)
        row, column = np.nonzero(sides[reached, None] % tried == 0)
        owner, small = reached[row], tried[column]
        large = sides[owner] // small
        owners += [owner[small <= large], owner[small < large]]
        divisors += [small[small <= large], large[small < large]]
    return np.concatenate(owners), np.concatenate(divisors)
