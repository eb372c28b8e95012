"""Records a formula by running it on symbols.

What the machine's figures settle is worked out on the way, and a term that is asked for twice is recorded once.
"""

import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from tilecost.models.base import Array


class Symbol:
    """Stands for an array. Its `sample` has that array's type and rank."""

    __slots__ = ("arguments", "function", "number", "recorder", "sample")
    __array_ufunc__ = None  # so that NumPy's own operators give way to ours

    def __init__(self, recorder: "Recorder", function: Any, arguments: tuple[Any, ...], sample: Any) -> None:
        """An input has no `function`, and its name for an argument."""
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
        return type(term)(*map(self.hold, term)) if isinstance(term, tuple) else self.call(held, term)

    def broadcast_arrays(self, *arrays: Array) -> list[Array]:
        together = self.call(np.broadcast_arrays, *arrays)
        return [together[at] for at in range(len(arrays))]

    def stack(self, arrays: list[Array], axis: int) -> Array:
        return self.call(_stacked, axis, *arrays)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Array:
        if Symbol not in map(type, arguments):
            return function(*arguments)
        key = (function, *map(identity, arguments))
        if key not in self._known:
            sample = function(*map(_sample, arguments))
            simpler = _simplified(function, arguments, sample)
            self._known[key] = Symbol(self, function, arguments, sample) if simpler is None else simpler
        return self._known[key]


def record(
    formula: Callable[[Any, dict[Any, Array]], Mapping[Any, Array]], inputs: Mapping[Any, Array]
) -> dict[Any, Array]:
    """The outputs of `formula(xp, inputs)` as symbols. Scalar inputs are constants, and arrays are only samples."""
    xp = Recorder()
    symbols = {name: Symbol(xp, None, (name,), value) if value.ndim else value for name, value in inputs.items()}
    with np.errstate(all="ignore"):
        return dict(formula(xp, symbols))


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


def identity(argument: Any) -> Hashable:
    """Equal for arguments that would give equal results."""
    if isinstance(argument, Symbol):
        return argument.number
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.shape, argument.tobytes()
    value: Any = argument if isinstance(argument, _SCALARS) else repr(argument)
    return type(argument).__name__, value


def _sample(value: Any) -> Any:
    return value.sample if isinstance(value, Symbol) else value


def _in_order(array: Array) -> Array:
    return array.copy()


def held(array: Array) -> Array:
    """Marks a term that a compiler should work out only once."""
    return array


def _as_type(array: Array, dtype: Any) -> Array:
    return array.astype(dtype)


def _stacked(axis: int, *arrays: Array) -> Array:
    return arrays[0].__array_namespace__().stack(arrays, axis=axis)
