"""Chooses the backend of a search as it runs. NumPy starts at once, and JAX takes over when that repays compiling."""

import time
import timeit
from collections import defaultdict
from collections.abc import Hashable
from functools import cache

from tilecost.sweep.search.strategy import Strategy

# Compiling is timed in runs of a small loop, so that the same figures serve a slower or a faster computer.
USUAL_LOOP_SECONDS = 3.5e-4
JAX_IMPORT_SECONDS = 0.9
EXPECTED_REPEATS = 4  # a program that has asked before will ask again

_compiled: set[Hashable] = set()
_seconds_on_numpy: defaultdict[Hashable, float] = defaultdict(float)


class Pace:
    def __init__(self, strategy: Strategy) -> None:
        self._strategy, self._started = strategy, time.monotonic()

    def wants_jax(self, seconds_left: float) -> bool:
        """Given how long NumPy would take over the rest."""
        strategy = self._strategy
        if strategy.key in _compiled:
            return True
        seconds = seconds_left + EXPECTED_REPEATS * _seconds_on_numpy[strategy.key]
        if seconds < JAX_IMPORT_SECONDS / 2:
            return False
        compiling = strategy.compile_seconds + JAX_IMPORT_SECONDS * (not _compiled)
        return seconds * (1 - 1 / strategy.speedup) > compiling * _slowness()

    def ran_on_numpy(self) -> None:
        _seconds_on_numpy[self._strategy.key] += time.monotonic() - self._started

    def ran_on_jax(self) -> None:
        _compiled.add(self._strategy.key)


@cache
def _slowness() -> float:
    return min(timeit.repeat(lambda: sum(range(20_000)), number=1, repeat=5)) / USUAL_LOOP_SECONDS
