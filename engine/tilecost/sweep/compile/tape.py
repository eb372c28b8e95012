"""Records a formula once, and replays it as a flat list of NumPy calls.

It is to NumPy what `jit` is to JAX, and takes milliseconds. What the machine's figures settle is worked out while
recording, a repeated term is computed once, and an unused one never. Values are freed after their last use.
"""

import operator, os
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np

from tilecost.models.arithmetic import hold
from tilecost.models.base import Array


class Symbol:
    """Stands for an array. Its `sample` has that array's type and rank."""

    __slots__ = ("arguments", "function", "number", "recorder", "sample")
    __array_ufunc__ = None  # so that NumPy's own operators give way to ours

    def __init__(self, recorder: "Recorder", function: Any, arguments: tuple[Any, ...], sample: Any) -> None:
        self.recorder, self.function, self.arguments, self.sample = recorder, function, arguments, sample
        self.number = next(recorder.numbers)

    dtype = property(lambda self: self.sample.dtype)
    ndim = property(lambda self: self.sample.ndim)
    shape = property(lambda self: self.sample.shape)
    T = property(lambda self: self.recorder.call(np.transpose, self))

    def astype(self, dtype: Any) -> Array:
        return self if self.dtype == dtype else self.recorder.call(_as_type, self, dtype)

    def copy(self) -> Array:
        return self.recorder.call(_in_order, self)

    def __getitem__(self, index: Any) -> Array:
        return self.recorder.call(operator.getitem, self, index)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on an array. Use xp.where.")


_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": operator.pow,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "rshift": np.right_shift,
}
_ONE_WAY = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "abs": np.absolute,
    "invert": np.invert,
}
for _name, _function in (_ARITHMETIC | _ONE_WAY).items():
    setattr(Symbol, f"__{_name}__", lambda self, *other, call=_function: self.recorder.call(call, self, *other))
for _name, _function in _ARITHMETIC.items():
    setattr(Symbol, f"__r{_name}__", lambda self, other, call=_function: self.recorder.call(call, other, self))

# The constant that leaves the other operand as it is, and the one that settles the result alone.
_NEUTRAL = {np.add: 0, np.subtract: 0, np.multiply: 1, np.bitwise_or: 0}
_NEUTRAL_ON_FLAGS = _NEUTRAL | {np.bitwise_and: 1}
_ABSORBING = {np.multiply: 0, np.bitwise_and: 0}
_SCALARS = (int, float, np.generic)


class Recorder:
    """Takes the place of `xp`."""

    def __init__(self) -> None:
        self.numbers = count()
        self._known: dict[Hashable, Symbol] = {}

    def __getattr__(self, name: str) -> Any:
        return partial(self.call, getattr(np, name))

    def asarray(self, value: Array) -> Array:
        return value if isinstance(value, Symbol) else np.asarray(value)

    def result_type(self, *values: Array) -> np.dtype[Any]:
        return np.result_type(*map(_sample, values))

    def hold(self, term: Array) -> Array:
        """Each array of a tuple is held on its own."""
        return type(term)(*map(self.hold, term)) if isinstance(term, tuple) else self.call(_held, term)

    def broadcast_arrays(self, *arrays: Array) -> list[Array]:
        together = self.call(np.broadcast_arrays, *arrays)
        return [together[at] for at in range(len(arrays))]

    def stack(self, arrays: list[Array], axis: int) -> Array:
        return self.call(_stacked, axis, *arrays)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Array:
        if Symbol not in map(type, arguments):
            return function(*arguments)
        key = (function, *map(_identity, arguments))
        if key not in self._known:
            sample = function(*map(_sample, arguments))
            simpler = _simplified(function, arguments, sample)
            self._known[key] = Symbol(self, function, arguments, sample) if simpler is None else simpler
        return self._known[key]


class Program:
    """Calls on numbered registers. The first holds a function that fetches inputs, and the next hold the constants."""

    def __init__(
        self, fixed: Sequence[Any], steps: Sequence[tuple[Any, tuple[int, ...], int]], outputs: Mapping[Any, int]
    ) -> None:
        """`fixed` fills the registers after the constants. A step has a function, its arguments and its target."""
        self._fixed, self._outputs = fixed, outputs
        self._steps = [(function, operator.itemgetter(*args), target, len(args) > 1) for function, args, target in steps]
        last_writes = {target: at for at, (_, _, target) in enumerate(steps)}
        self._shared = {last_writes.get(place) for place in outputs.values()}  # or each output would repeat the others
        self._key = (tuple(map(_identity, fixed)), tuple(steps), tuple(outputs.items()))
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Program) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __len__(self) -> int:
        return len(self._steps)

    def run(self, xp: ModuleType, constants: Array, fetch: Callable[[Any], Array]) -> dict[Any, Array]:
        """The outputs. `fetch` gives an input by name, just before its first use."""
        registers, steps = [fetch, *constants, *self._fixed], self._steps
        if xp is not np:
            steps = [(_twin(xp, function, held=at in self._shared), *rest) for at, (function, *rest) in enumerate(steps)]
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
            steps.append((symbol.function, arguments, target) if symbol.function else (operator.call, (0, *arguments), target))
        self.program = Program(fixed, steps, {name: place_of(value) for name, value in outputs.items()})

    def __call__(self, fetch: Callable[[Any], Array]) -> dict[Any, Array]:
        """Run it on NumPy."""
        with np.errstate(all="ignore"):  # infeasible candidates may divide by zero
            return self.program.run(np, self.constants, fetch)


def record(
    formula: Callable[[Any, dict[Any, Array]], Mapping[Any, Array]], inputs: Mapping[Any, Array]
) -> dict[Any, Array]:
    """The outputs of `formula(xp, inputs)` as symbols. Scalar inputs are constants, and arrays are only samples."""
    xp = Recorder()
    symbols = {name: Symbol(xp, None, (name,), value) if value.ndim else value for name, value in inputs.items()}
    with np.errstate(all="ignore"):
        return dict(formula(xp, symbols))


def _needed(outputs: list[Symbol]) -> tuple[list[Symbol], dict[int, int]]:
    """The symbols that the outputs rest on, each as late as it can be so that few are held; and each one's last user."""
    needed: dict[int, Symbol] = {}
    last_use, stack = {}, [(symbol, False) for symbol in reversed(outputs)]
    while stack:
        symbol, is_ready = stack.pop()
        arguments = [one for one in symbol.arguments if isinstance(one, Symbol)]
        if is_ready:
            needed[symbol.number] = symbol
            last_use |= dict.fromkeys((one.number for one in arguments), symbol.number)
        elif symbol.number not in needed:
            stack += [(symbol, True), *((one, False) for one in reversed(arguments) if one.number not in needed)]
    return list(needed.values()), last_use | dict.fromkeys((symbol.number for symbol in outputs), -1)


def _simplified(function: Any, arguments: tuple[Any, ...], sample: Any) -> Array:
    """What the call gives with no work, if a constant settles it. It may be smaller, and broadcasts the same."""
    if function is np.where:
        condition, chosen, other = arguments
        if _is_scalar(condition) or chosen is other:
            kept = chosen if chosen is other or condition else other
            return (kept if isinstance(kept, Symbol) else np.asarray(kept)).astype(sample.dtype)
    elif function in _NEUTRAL_ON_FLAGS:
        neutral = (_NEUTRAL_ON_FLAGS if sample.dtype == bool else _NEUTRAL).get(function)
        for at, constant in enumerate(arguments):
            if _is_scalar(constant) and constant == neutral and (at or function is not np.subtract):
                return arguments[1 - at].astype(sample.dtype)
            if _is_scalar(constant) and constant == _ABSORBING.get(function):
                return sample.dtype.type(0)
    return None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or (isinstance(value, np.ndarray) and not value.ndim)


def _is_figure(value: Any) -> bool:
    """A float that came from the machine. A formula's own numbers are Python's."""
    return isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype == np.float64


def _twin(xp: ModuleType, function: Any, *, held: bool) -> Any:
    """NumPy's function in another array library."""
    function = _small_product if function is np.matmul else function
    twin = getattr(xp, function.__name__) if getattr(np, function.__name__, None) is function else function
    return (lambda *arguments: hold(xp, twin(*arguments))) if (held or function is _held) and not os.environ.get("NOHOLD") else twin


def _identity(argument: Any) -> Hashable:
    if isinstance(argument, Symbol):
        return argument.number
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.shape, argument.tobytes()
    return type(argument), argument if isinstance(argument, _SCALARS) else repr(argument)


def _sample(value: Any) -> Any:
    return value.sample if isinstance(value, Symbol) else value


def _small_product(left: Array, right: Array) -> Array:
    """Spelt out, it fuses with what is around it. A library's product would first copy both sides."""
    return sum(left[..., at, None] * right[..., None, at, :] for at in range(left.shape[-1]))


def _in_order(array: Array) -> Array:
    return array.copy()


def _held(array: Array) -> Array:
    return array


def _as_type(array: Array, dtype: Any) -> Array:
    return array.astype(dtype)


def _stacked(axis: int, *arrays: Array) -> Array:
    return arrays[0].__array_namespace__().stack(arrays, axis=axis)
