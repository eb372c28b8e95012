"""What a cost model is: a pure array function of GEMMs, candidates and a machine, with its axes and outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, TypeAlias

from tilecost.machine.spec import Hardware

Array: TypeAlias = Any  # a NumPy or JAX array; inputs broadcast against each other


class Gemm(NamedTuple):
    """GEMMs as a model sees them.

    These and the candidates' values are int64 when results are reported and float64 during a search, where integer
    division is slow. Formulas use `models.arithmetic` to divide, and so serve both.
    """

    m: Array
    n: Array
    k: Array
    batch: Array
    accumulate: Array  # 0 or 1
    bits_a: Array
    bits_b: Array
    bits_c: Array
    bits_acc: Array


@dataclass(frozen=True)
class Machine:
    """A spec's numbers as float64 arrays, by dotted field: `machine["l1.capacity_bytes"]`.

    A figure that the spec leaves out is NaN, and flags are 0 or 1. A table keyed by dtype arrives looked up for each
    GEMM. A list of numbers arrives whole, with its own shape. Only `levels` and `per_core` are known when compiling.
    """

    levels: tuple[str, ...]
    per_core: tuple[bool, ...]
    numbers: Mapping[str, Array]

    def __getitem__(self, dotted_field: str) -> Array:
        return self.numbers[dotted_field]


@dataclass(frozen=True)
class Axis:
    """One choice that a candidate makes: whole numbers, or words that reach the model as positions in `words`."""

    default: Any  # a sequence to sweep, or one pinned value
    words: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    dim: str | None = None  # defaults that name the same dimension form a list of configs, not a product
    kept: bool = False  # not a choice: `optimize` never reduces it
    static: bool = False  # a lone value reaches the model as a Python int, so unused branches are never built
    per_gemm: Callable[[Gemm], Array] | None = None  # the default in `evaluate`, where it depends on the GEMM
    long_name: str = ""


@dataclass(frozen=True)
class Output:
    """One array that a model returns. A count is whole and is reported as int64."""

    units: str = ""
    long_name: str = ""
    count: bool = False
    flag: bool = False  # true or false
    words: tuple[str, ...] = ()  # for a code; in an optimum, `{name}` in a word is filled from an output or a field
    dim: str | None = None  # with `labels`: the model returns one array per label, stacked on this dimension
    labels: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # spec fields without which it is NaN, and so cannot be an objective


class Terms(Mapping[str, Array]):
    """Named terms, each computed when first read. A search reads few, and NumPy would not drop the rest."""

    def __init__(self) -> None:
        self._formulas: dict[str, Callable[[], Array]] = {}
        self._values: dict[str, Array] = {}

    def __setitem__(self, name: str, formula: Callable[[], Array]) -> None:
        self._formulas[name] = formula

    def __getitem__(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = self._formulas[name]()
        return self._values[name]

    def replace(self, name: str, value: Array) -> None:
        """Terms not yet computed will read `value` for `name`."""
        self._values[name] = value

    def __contains__(self, name: object) -> bool:
        return name in self._formulas

    def __iter__(self) -> Iterator[str]:
        return iter(self._formulas)

    def __len__(self) -> int:
        return len(self._formulas)


class Model:
    """Subclass this and pass an instance as `model=`. Equal instances share compiled code."""

    name: ClassVar[str] = "custom"
    checks_dtype: ClassVar[bool] = True  # refuse a GEMM whose dtype has no rate in the spec
    reads_sections: ClassVar[bool] = True  # tables such as [gpu]; without them, more machines share compiled code

    def axes(self, hardware: Hardware) -> Mapping[str, Axis]:
        """The candidate axes and their defaults on this machine. Ties fall back on this order."""
        raise NotImplementedError

    def outputs(self, hardware: Hardware) -> Mapping[str, Output]:
        """What `cost` returns. Every model has `time`, `feasible`, `reason` (0 when feasible) and `bound`."""
        raise NotImplementedError

    def cost(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        """Every output, as an array expression in `xp`, which is `numpy` or `jax.numpy`."""
        raise NotImplementedError

    def prepare(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        """Small numeric terms, such as those of one side's tiles alone, which `cost` then finds in `choice`.

        They are computed once for each GEMM, so that the big broadcast is left with no division.
        """
        return {}

    def axes_given(self, hardware: Hardware, pinned: Mapping[str, Any]) -> Mapping[str, Axis]:
        """`axes`, for a model whose defaults depend on the axes that the user set, as `pinned` holds them."""
        return self.axes(hardware)

    def check(self, hardware: Hardware, gemm: Gemm, choice: Mapping[str, Array]) -> None:
        """Raise `InputError` for input that the model cannot cost. Arrays are NumPy's and are not lined up."""

    def attributes(self, hardware: Hardware) -> Mapping[str, str | float]:
        """Facts about a run that results carry as attributes."""
        return {}

    def tie_breakers(self, hardware: Hardware, choice: Mapping[str, Array]) -> Sequence[str]:
        """The outputs that settle a tie, in order: by default each level's traffic, outermost first."""
        outputs = self.outputs(hardware)
        return [f"{level}_bytes" for level in hardware.levels if f"{level}_bytes" in outputs]

    def tie_tolerance(self) -> float:
        """How close to the best, relatively, a float must be to tie with it."""
        return 1e-9

    def identity(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Sequence[Array]:
        """Arrays that all agree when two candidates count as one. With none, every axis must agree."""
        return []

    def tile_chains(self, hardware: Hardware) -> Mapping[str, Sequence[str]]:
        """For `m`, `n` and `k`, the axes, outermost first, that `cost` clamps to that side and to each other.

        The search then visits only the chains that differ after clamping.
        """
        return {}

    def local_axes(
        self, hardware: Hardware, choice: Mapping[str, Array], objective: str, maximize: bool
    ) -> Mapping[str, str]:
        """Axes that can be settled level by level, each with the one tie breaker that it moves.

        For each, less of that output must never make `objective` worse, whatever the other axes are. `cost` must
        return `Terms`, in which the search replaces that output by its least value.
        """
        return {}


def common_outputs(*, reasons: Sequence[str], bounds: Sequence[str]) -> dict[str, Output]:
    """The four outputs of every model. `reasons` are the words for codes 1 and up."""
    return {
        "time": Output("seconds", "time"),
        "feasible": Output(long_name="the candidate can run", flag=True),
        "reason": Output(long_name="why the candidate cannot run", words=("", *reasons)),
        "bound": Output(long_name="limiting resource", words=tuple(bounds)),
    }
