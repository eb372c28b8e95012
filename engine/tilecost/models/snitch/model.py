"""The `snitch` model: one core runs xDSL's f64 matmul on operands that are already in its scratchpad."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

from tilecost.checks import whole_numbers
from tilecost.errors import InputError
from tilecost.machine.snitch_spec import SnitchCore
from tilecost.machine.spec import Hardware
from tilecost.models.arithmetic import as_count, ceil_div, first_failure, largest
from tilecost.models.base import Array, Gemm, Machine, Model, Terms
from tilecost.models.declarations import Axis, Output, common_outputs
from tilecost.models.snitch.op_counts import OPS, scalar_ops, snitch_ops
from tilecost.models.snitch.schedules import PIPELINE_DEPTH, interleave_factor

FLOWS = ("snitch", "scalar")

_ELEMENT_BYTES = 8
_REASONS = (
    "the interleave factor does not divide n, so xDSL would compute a wrong product",
    "the interleave factor needs more accumulators than the registers hold",
)
# Each part of the cycles: the limit that it stands for, and what it is spent on.
_PARTS = {
    "fpu_cycles": ("compute", "issuing multiply-adds"),
    "stall_cycles": ("latency", "waiting for the previous sum"),
    "loop_cycles": ("loop overhead", "clearing and storing sums, addressing and branching"),
    "setup_cycles": ("setup", "entering the kernel"),
}


@dataclass(frozen=True, kw_only=True)
class Snitch(Model):
    """Op counts and cycles of xDSL's two flows. `model="snitch"` names it with its default.

    The kernel is f64 whatever dtypes the table gives, and a batch is one call for each product.

    Parameters
    ----------
    pipeline_depth : int
        Steers xDSL's choice of interleave factor, which is the default in `evaluate`.

    Examples
    --------
    >>> import tilecost as tc
    >>> tc.evaluate(tc.gemms(8, 8, 8), "snitch", model=tc.models.Snitch()).fpu_cycles.item()
    512
    """

    name = "snitch"
    checks_dtype = False
    pipeline_depth: int = PIPELINE_DEPTH

    def __post_init__(self) -> None:
        depth = whole_numbers(self.pipeline_depth, "pipeline_depth")
        if depth.ndim:
            raise InputError(f"pipeline_depth is {self.pipeline_depth!r:.60}. Give one whole number.")
        object.__setattr__(self, "pipeline_depth", int(depth))

    def axes(self, hardware: Hardware) -> Mapping[str, Axis]:
        return {
            "interleave": Axis(
                tuple(range(1, core_of(hardware).max_interleave + 1)),
                per_gemm=lambda gemm: interleave_factor(gemm.n, pipeline_depth=self.pipeline_depth),
                long_name="interleave factor",
            ),
            "flow": Axis("snitch", words=FLOWS, kept=True, long_name="lowering"),
        }

    def outputs(self, hardware: Hardware) -> Mapping[str, Output]:
        return {
            **common_outputs(reasons=_REASONS, bounds=[bound for bound, _ in _PARTS.values()]),
            "cycles": Output("cycles", "cycles", count=True, total="sum"),
            **{
                name: Output("cycles", f"cycles spent {use}", count=True, total="sum")
                for name, (_, use) in _PARTS.items()
            },
            "fpu_utilization": Output("1", "share of cycles in which the FPU issues", total="ratio"),
            "extrapolated": Output(
                long_name="the cycles rest on no measurement of such a kernel", flag=True, total="none"
            ),
            "flops": Output("flops", "operations", count=True, total="sum"),
            "op_count": Output("ops", "executed ops", count=True, dim="op", labels=OPS, total="sum"),
            "total_ops": Output("ops", "executed ops of all kinds", count=True, total="sum"),
        }

    def cost(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        scalar, factor = _is_scalar(choice), _factor(xp, choice)
        feasible, reason = first_failure(
            xp, [ceil_div(xp, gemm.n, factor) * factor != gemm.n, factor > machine["snitch.max_interleave"]]
        )
        terms = Terms()
        terms["feasible"] = lambda: feasible
        terms["reason"] = lambda: reason
        terms["flops"] = lambda: 2 * gemm.batch * gemm.m * gemm.n * gemm.k
        terms["extrapolated"] = lambda: scalar | _unmeasured(xp, gemm, factor, machine)
        terms["op_count"] = lambda: _op_counts(xp, gemm, factor, scalar)
        terms["total_ops"] = lambda: sum(terms["op_count"])
        _add_cycles(terms, xp, gemm, factor, scalar, machine)
        return terms

    def attributes(self, hardware: Hardware) -> Mapping[str, str | float]:
        return {"kernel": "f64 on one core, whatever the table's dtypes; operands start in the scratchpad"}

    def identity(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Sequence[Array]:
        return [_factor(xp, choice), choice["flow"]]


def core_of(hardware: Hardware) -> SnitchCore:
    if hardware.snitch is None:
        raise InputError(
            f"{hardware.name} has no [snitch] table. Use the hardware 'snitch', or a spec that extends it."
        )
    return hardware.snitch


def _is_scalar(choice: Mapping[str, Array]) -> Array:
    return choice["flow"] == FLOWS.index("scalar")


def _factor(xp: ModuleType, choice: Mapping[str, Array]) -> Array:
    """The scalar flow never interleaves."""
    return xp.where(_is_scalar(choice), 1, choice["interleave"])


def _op_counts(xp: ModuleType, gemm: Gemm, factor: Array, scalar: Array) -> list[Array]:
    plain, streamed = scalar_ops(gemm.m, gemm.n, gemm.k), snitch_ops(xp, gemm.m, gemm.n, gemm.k, factor)
    return [gemm.batch * xp.where(scalar, plain.get(op, 0), streamed[op]) for op in OPS]


def _add_cycles(terms: Terms, xp: ModuleType, gemm: Gemm, factor: Array, scalar: Array, machine: Machine) -> None:
    def cycles_of(field: str) -> Array:
        return as_count(xp, machine[f"snitch.{field}_cycles"], gemm.m)

    outputs = gemm.batch * gemm.m * gemm.n
    macs = outputs * gemm.k
    groups = gemm.batch * gemm.m * ceil_div(xp, gemm.n, factor)

    # A step along k issues `factor` independent multiply-adds, and cannot repeat until the first has finished.
    stalls = groups * gemm.k * xp.maximum(cycles_of("fpu_latency") - factor, 0)
    accumulator_moves = 2 * outputs  # each is cleared, then written out
    between_groups = groups * cycles_of("group")
    setup = cycles_of("call") + (gemm.m > 1) * cycles_of("row_loop") + (gemm.n > factor) * cycles_of("column_loop")
    scalar_overhead = macs * (cycles_of("scalar_mac") - 1)
    # A call issues two more. Some of the runs at a factor of 1 load their sums, which issues nothing, so it gets none.
    other_issues = accumulator_moves + 2 * gemm.batch * (factor > 1)

    terms["fpu_cycles"] = lambda: macs
    terms["stall_cycles"] = lambda: xp.where(scalar, 0, stalls)
    terms["loop_cycles"] = lambda: xp.where(scalar, scalar_overhead, accumulator_moves + between_groups)
    terms["setup_cycles"] = lambda: gemm.batch * xp.where(scalar, cycles_of("scalar_call"), setup)
    terms["cycles"] = lambda: sum(terms[part] for part in _PARTS)
    terms["bound"] = lambda: largest(xp, [terms[part] for part in _PARTS])[1]
    terms["time"] = lambda: terms["cycles"] / machine["clock_hz"]
    terms["fpu_utilization"] = lambda: (macs + xp.where(scalar, 0, other_issues)) / terms["cycles"]


def _unmeasured(xp: ModuleType, gemm: Gemm, factor: Array, machine: Machine) -> Array:
    """The RTL runs had a few factors only, computed C = A·B, and held all three matrices in the scratchpad."""
    measured_factor = xp.any(factor[..., None] == machine["snitch.measured_interleaves"], -1)
    operand_bytes = _ELEMENT_BYTES * (gemm.m * gemm.k + gemm.k * gemm.n + gemm.m * gemm.n)
    overflows = operand_bytes > machine[f"{machine.levels[-1]}.capacity_bytes"]
    return ~measured_factor | (gemm.accumulate > 0) | overflows
