"""What differs between NumPy and JAX: compiling, loops, updates in place, and devices."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from tilecost.errors import unknown_name
from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.progress import tell

State = TypeVar("State")
Kernel = Callable[["Backend", Any, Any], Any]  # (backend, static settings, arrays) -> arrays

AUTO = "auto"
STEPS_BETWEEN_REPORTS = 32
ONE_CORE = ContextVar("one_core", default=False)  # set where something else keeps the other cores busy


class Backend:
    """NumPy: nothing is compiled, so chunks need no padding."""

    name = "numpy"
    xp: ModuleType = np
    fixed_shapes = False

    def workers(self) -> Sequence[Any]:
        """The device of each thread that should share a sweep."""
        return [None] * _cores()

    def accelerated(self) -> bool:
        return False

    def run(self, kernel: Kernel, settings: Hashable, arrays: Any, device: Any) -> Any:
        """The kernel's result, as NumPy arrays."""
        with np.errstate(all="ignore"):  # infeasible candidates may divide by zero
            return kernel(self, settings, arrays)

    def loop(self, steps: Array, body: Callable[[Array, State], State], state: State) -> State:
        for step in range(int(steps)):
            state = body(step, state)
        return state

    def long_loop(
        self,
        steps: Array,
        body: Callable[[Array, State], State],
        state: State,
        listener: Array,
        shares: Sequence[float],
    ) -> State:
        """A loop that tells its progress, from the first of `shares` to the second, and ends early if it is told to."""
        for step in range(int(steps)):
            if not tell(listener, np.interp(step, [0, steps], shares)):
                break
            state = body(step, state)
        return state

    def window(self, array: Array, start: Array, size: int, axis: int = 0) -> Array:
        """`size` entries along `axis`."""
        return array[(slice(None),) * axis + (slice(start, start + size),)]

    def least(self, running: Array, keys: Sequence[Array]) -> list[Array]:
        """In each row, the keys of the lexicographically least entry that is `running`; infinite if none is."""
        least = []
        for key in keys:
            contending = hold(self.xp, self.xp.where(running, key, np.inf))
            least.append(contending.min(axis=tuple(range(1, running.ndim)), keepdims=True))
            running = (contending == least[-1]) & (contending < np.inf)
        return [key.ravel() for key in least]

    def lesser(self, first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
        """The elementwise lexicographic minimum of two lists of keys."""
        first_wins = first[-1] < second[-1]
        for a, b in zip(first[-2::-1], second[-2::-1], strict=True):
            first_wins = (a < b) | ((a == b) & first_wins)
        return [self.xp.where(first_wins, a, b) for a, b in zip(first, second, strict=True)]

    def write(self, array: Array, start: Array, values: Array, axis: int = 0) -> Array:
        """`array` with `values` laid over it from `start` along `axis`."""
        array[(slice(None),) * axis + (slice(start, start + values.shape[axis]),)] = values
        return array

    def put(self, arrays: Any, device: Any) -> Any:
        """The arrays where kernels read them without a copy."""
        return arrays

    def gather(self, array: Array, positions: Array) -> Array:
        """The entries at `positions` along the first axis, which must all be within it."""
        return array.take(positions, axis=0, mode="clip")

    def scatter(self, array: Array, positions: Array, values: Array) -> Array:
        """`array` with `values` at distinct `positions`; those past its end are dropped."""
        inside = positions < len(array)
        array[positions[inside]] = values[inside]
        return array


class Jax(Backend):
    """JAX, in a 64-bit scope that leaves the user's settings alone."""

    name = "jax"
    fixed_shapes = True

    def __init__(self) -> None:
        import jax

        self.jax, self.xp = jax, jax.numpy
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_give_up_jax)
        self._jitted = cache(
            lambda kernel, platform: jax.jit(kernel, static_argnums=(0, 1), compiler_options=compiler_options(platform))
        )

    def workers(self) -> Sequence[Any]:
        devices = self._devices()
        # XLA runs these loops best with a chunk to each core. On a GPU, threads hide transfers and labelling.
        threads = min(_cores(), 6 * len(devices)) if self.accelerated() else _cores()
        return [devices[thread % len(devices)] for thread in range(max(threads, len(devices)))]

    def accelerated(self) -> bool:
        return bool(self._devices()[0].platform != "cpu")

    def run(self, kernel: Kernel, settings: Hashable, arrays: Any, device: Any) -> Any:
        jax = self.jax
        # Each scope holds for this thread alone. Results become NumPy arrays before it ends, or they would narrow.
        with (
            jax.enable_x64(True),
            jax.default_device(device),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.transfer_guard("allow"),
        ):
            return jax.device_get(self._jitted(kernel, device.platform)(self, settings, arrays))

    def loop(self, steps: Array, body: Callable[[Array, State], State], state: State) -> State:
        return self.jax.lax.fori_loop(0, steps, body, state)

    def long_loop(
        self,
        steps: Array,
        body: Callable[[Array, State], State],
        state: State,
        listener: Array,
        shares: Sequence[float],
    ) -> State:
        from jax.experimental import io_callback

        def some_steps(carried: tuple[Array, State]) -> tuple[Array, State]:
            first, state = carried
            end = self.xp.minimum(first + STEPS_BETWEEN_REPORTS, steps)
            share = shares[0] + (shares[1] - shares[0]) * end / steps
            goes_on = io_callback(tell, self.jax.ShapeDtypeStruct((), bool), listener, share.astype(np.float32))
            return self.xp.where(goes_on, end, steps), self.jax.lax.fori_loop(first, end, body, state)

        return self.jax.lax.while_loop(lambda carried: carried[0] < steps, some_steps, (0 * steps, state))[1]

    def window(self, array: Array, start: Array, size: int, axis: int = 0) -> Array:
        if isinstance(start, int):
            return self.jax.lax.slice_in_dim(array, start, start + size, axis=axis)
        return self.jax.lax.dynamic_slice_in_dim(array, start, size, axis)

    def least(self, running: Array, keys: Sequence[Array]) -> list[Array]:
        if not self.accelerated():
            return super().least(running, keys)
        # One fused pass spares a GPU's memory; a CPU would not vectorize it.
        contending = [self.xp.where(running, key, np.inf) for key in keys]
        return list(self.jax.lax.reduce(contending, [np.inf] * len(keys), self.lesser, range(1, running.ndim)))

    def write(self, array: Array, start: Array, values: Array, axis: int = 0) -> Array:
        return self.jax.lax.dynamic_update_slice_in_dim(array, values, start, axis)

    def scatter(self, array: Array, positions: Array, values: Array) -> Array:
        return array.at[positions].set(values, mode="drop")

    def gather(self, array: Array, positions: Array) -> Array:
        return array.at[positions].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def put(self, arrays: Any, device: Any) -> Any:
        with self.jax.enable_x64(True), self.jax.transfer_guard("allow"):
            return self.jax.device_put(arrays, device)

    def _devices(self) -> Sequence[Any]:
        chosen = self.jax.default_device.value
        return self.jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]


def compiler_options(platform: str) -> dict[str, str] | None:
    """Three passes hurt on a CPU: one drops barriers, one adds kernels to compile, and one splits small kernels."""
    passes = "cse_barrier_expander,while-loop-invariant-code-motion,cpu-parallel-task-assigner"
    return {"xla_disable_hlo_passes": passes} if platform == "cpu" else None


_BACKENDS: dict[str, Callable[[], Backend]] = {"jax": cache(Jax), "numpy": cache(Backend)}


def _give_up_jax() -> None:
    """A fork leaves JAX's threads behind, so in the child it would hang. NumPy gives the same answers."""
    _BACKENDS["jax"] = _BACKENDS["numpy"]


def checked_backend(name: str) -> str:
    """The name that a result records."""
    if not isinstance(name, str) or name not in (AUTO, *_BACKENDS):
        raise unknown_name("backend", name, (AUTO, *_BACKENDS))
    return "numpy" if _BACKENDS["jax"] is _BACKENDS["numpy"] else name


def find_backend(name: str) -> Backend:
    return _BACKENDS[name]()


def _cores() -> int:
    if ONE_CORE.get():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
