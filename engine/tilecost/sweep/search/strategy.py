"""What the search's door needs of a way to search. All give the same winners."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tilecost.sweep.compile.backends import Backend
from tilecost.sweep.compile.progress import Report

Rows = NDArray[np.intp]  # positions along the goal's kept dimensions, flattened


class Run(NamedTuple):
    """A strategy on one backend."""

    backend: Backend
    workers: Sequence[Any]  # the device of each thread
    rows: Rows  # in the order that suits it
    chunk_rows: int
    winners: Callable[[Rows, Any, Report], NDArray[np.float64]]  # [word, row, place]: indexes, infinite if none is left


class Strategy(Protocol):
    key: Any  # equal keys share compiled code
    compile_seconds: float  # these two are rough, and choose only the backend
    speedup: float  # of JAX over NumPy
    fewest_compiled_rows: int  # NumPy finishes fewer sooner, even when the code is compiled

    def rough_seconds(self) -> float:
        """For all the rows on NumPy, within a factor of a few."""

    def on(self, backend: Backend, rows: Rows) -> Run: ...
