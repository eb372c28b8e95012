"""A record is two 64-bit words: the cycle counter, then a word that packs four fields."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecost.checks import whole_numbers
from tilecost.errors import InputError

BEGIN, END, INSTANT = 0, 1, 2

WIDTHS = {"event_id": 24, "kind": 4, "lane": 4, "payload": 32}
SHIFTS = {"event_id": 0, "kind": 24, "lane": 28, "payload": 32}


class Fields(NamedTuple):
    """The fields of packed words, each an int64 array."""

    event_id: NDArray[np.int64]
    kind: NDArray[np.int64]
    lane: NDArray[np.int64]
    payload: NDArray[np.int64]


def pack(event_id: ArrayLike, kind: ArrayLike, lane: ArrayLike, payload: ArrayLike = 0) -> NDArray[np.int64]:
    """The second word of each record, signed as buffers store it. The fields broadcast against each other.

    A field that is negative or too wide raises `InputError`, a `ValueError`, with the field's name.
    """
    given = dict(zip(Fields._fields, (event_id, kind, lane, payload), strict=True))
    shifted = [_fitting(values, name) << SHIFTS[name] for name, values in given.items()]
    try:
        return shifted[0] | shifted[1] | shifted[2] | shifted[3]
    except ValueError:
        shapes = ", ".join(f"{name} has shape {np.shape(values)}" for name, values in given.items())
        raise InputError(f"The fields do not line up: {shapes}. Give each one value, or one per record.") from None


def unpack(words: ArrayLike) -> Fields:
    """The fields of records' second words, given signed or unsigned. Payloads come back unsigned."""
    signed = _signed(words)
    return Fields(*(field(signed, name) for name in Fields._fields))


def field(words: NDArray[Any], name: str) -> NDArray[Any]:
    """One field of packed words. The mask undoes the sign that a shift drags in."""
    return (words >> SHIFTS[name]) & ((1 << WIDTHS[name]) - 1)


def _fitting(values: ArrayLike, name: str) -> NDArray[np.int64]:
    numbers = whole_numbers(values, name, minimum=0)
    too_wide = numbers >> WIDTHS[name] != 0
    if too_wide.any():
        first = int(np.argmax(too_wide))
        place = f"{name}[{first}]" if numbers.ndim else name
        limit = (1 << WIDTHS[name]) - 1
        raise InputError(f"{place} is {numbers.flat[first]}, wider than {WIDTHS[name]} bits. Give 0 to {limit}.")
    return numbers


def _signed(words: ArrayLike) -> NDArray[np.int64]:
    # NumPy would round a list that has words on both sides of 2^63 to float64.
    given = np.asarray(words, dtype=None if hasattr(words, "dtype") else object)
    if given.dtype.kind in "iu":
        return given.astype(np.int64, copy=False)
    if given.dtype.kind == "O" and all(_is_word(word) for word in given.flat):
        return np.array([int(word) % 2**64 for word in given.flat], np.uint64).view(np.int64).reshape(given.shape)
    raise InputError(f"words is {words!r:.60}. Give 64-bit integers, signed or unsigned.")


def _is_word(value: object) -> bool:
    return isinstance(value, int | np.integer) and -(2**63) <= int(value) < 2**64
