"""Replays a recorded formula as a flat list of array calls.

It is to NumPy what `jit` is to JAX, and takes milliseconds to make. A term that no output needs is left out, and each
value is freed after its last use. JAX can run the same list, and so gains what recording worked out.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.sweep.compile.symbols import Symbol, held, identity


class Program:
    """Calls on numbered registers. The first holds a function that fetches inputs, and the next hold the constants."""

    def __init__(
        self, fixed: Sequence[Any], steps: Sequence[tuple[Any, tuple[int, ...], int]], outputs: Mapping[Any, int]
    ) -> None:
        """`fixed` fills the registers after the constants. A step has a function, its arguments and its target."""
        self._fixed, self._outputs = fixed, outputs
        self._steps: list[tuple[Any, ...]] = [
            (function, operator.itemgetter(*args), target, len(args) > 1) for function, args, target in steps
        ]
        last_writes = {target: at for at, (_, _, target) in enumerate(steps)}
        self._held = {last_writes.get(place) for place in outputs.values()}  # or each output would repeat the others
        self._held |= {at for at, (function, _, _) in enumerate(steps) if function is held}
        self._key = (tuple(map(identity, fixed)), tuple(steps), tuple(outputs.items()))
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Program) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __len__(self) -> int:
        return len(self._steps)

    def run(
        self, xp: ModuleType, constants: Array, fetch: Callable[[Any], Array], *, fused: bool = False
    ) -> dict[Any, Array]:
        """The outputs. `fetch` gives an input by name, just before its first use. If `fused`, no term is held."""
        registers, steps = [fetch, *constants, *self._fixed], self._steps
        if xp is not np:
            steps = [
                (_twin(xp, function, is_held=at in self._held and not fused), *rest)
                for at, (function, *rest) in enumerate(steps)
            ]
        for function, pick, target, several in steps:
            registers[target] = function(*pick(registers)) if several else function(pick(registers))
        return {name: registers[place] for name, place in self._outputs.items()}


class Tape:
    """What gives some recorded `outputs`. Machines that differ only in their figures get equal programs."""

    def __init__(self, outputs: Mapping[Any, Array]) -> None:
        needed, last_use = _needed([value for value in outputs.values() if isinstance(value, Symbol)])
        self.inputs = [symbol.arguments[0] for symbol in needed if symbol.function is None]
        read = [*(argument for symbol in needed for argument in symbol.arguments), *outputs.values()]
        self.constants = np.array([value for value in read if _is_figure(value)], np.float64)
        figure_places = iter(range(1, 1 + len(self.constants)))
        fixed: list[Any] = []
        places: dict[int, int] = {}

        def place_of(value: Any) -> int:
            if isinstance(value, Symbol):
                return places[value.number]
            if _is_figure(value):
                return next(figure_places)
            fixed.append(value)
            return len(self.constants) + len(fixed)

        steps, free = [], []
        for symbol in needed:
            arguments = tuple(map(place_of, symbol.arguments))
            numbers = {one.number for one in symbol.arguments if isinstance(one, Symbol)}
            free += [places[number] for number in numbers if last_use[number] == symbol.number]
            places[symbol.number] = target = free.pop() if free else place_of(None)
            steps.append(
                (symbol.function, arguments, target) if symbol.function else (operator.call, (0, *arguments), target)
            )
        self.program = Program(fixed, steps, {name: place_of(value) for name, value in outputs.items()})

    def __call__(self, fetch: Callable[[Any], Array]) -> dict[Any, Array]:
        """Run it on NumPy."""
        with np.errstate(all="ignore"):  # infeasible candidates may divide by zero
            return self.program.run(np, self.constants, fetch)


def _needed(outputs: list[Symbol]) -> tuple[list[Symbol], dict[int, int]]:
    """The symbols that the outputs rest on, each as late as it can come; and each one's last user."""
    needed: dict[int, Symbol] = {}
    last_use: dict[int, int] = {}
    stack = [(symbol, False) for symbol in reversed(outputs)]
    while stack:
        symbol, is_ready = stack.pop()
        arguments = [one for one in symbol.arguments if isinstance(one, Symbol)]
        if is_ready:
            needed[symbol.number] = symbol
            last_use |= dict.fromkeys((one.number for one in arguments), symbol.number)
        elif symbol.number not in needed:
            stack += [(symbol, True), *((one, False) for one in reversed(arguments) if one.number not in needed)]
    return list(needed.values()), last_use | dict.fromkeys((symbol.number for symbol in outputs), -1)


def _is_figure(value: Any) -> bool:
    """A float that came from the machine. A formula's own numbers are Python's."""
    return isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype == np.float64


def _twin(xp: ModuleType, function: Any, *, is_held: bool) -> Any:
    """NumPy's function in another array library."""
    is_numpys = vars(np).get(name := function.__name__) is function
    twin = _small_product if name == "matmul" else getattr(xp, name) if is_numpys else function
    return (lambda *arguments: hold(xp, twin(*arguments))) if is_held else twin


def _small_product(left: Array, right: Array) -> Array:
    """Spelt out, it fuses with what is around it. A library's product would first copy both sides."""
    return sum(left[..., at, None] * right[..., None, at, :] for at in range(left.shape[-1]))
