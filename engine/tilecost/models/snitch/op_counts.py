"""The IR ops that xDSL's interpreter executes for C += A·B, before register allocation and fused multiply-adds."""

from types import ModuleType

from tilecost.models.arithmetic import ceil_div
from tilecost.models.base import Array

OPS = (
    "riscv.add",
    "riscv.addi",
    "riscv.fadd.d",
    "riscv.fld",
    "riscv.fmul.d",
    "riscv.fmv.d",
    "riscv.fsd",
    "riscv.mul",
    "riscv.mv",
    "riscv.parallel_mov",
    "riscv.sub",
    "riscv_func.return",
    "riscv_scf.for",
    "riscv_scf.yield",
    "riscv_snitch.frep_outer",
    "riscv_snitch.frep_yield",
    "riscv_snitch.read",
    "rv32.li",
    "snitch_stream.streaming_region",
)


def scalar_ops(m: Array, n: Array, k: Array) -> dict[str, Array]:
    """Three plain loops, in which every multiply-add loads A, B and C and stores C. Ops left out never run."""
    outputs = m * n
    macs = outputs * k
    loops_entered = 1 + m + outputs
    # Each of the four accesses scales its offset to bytes, and its row by the stride unless that is 1.
    multiplies = macs * (4 + (k > 1) + 3 * (n > 1))
    return _in_both_flows(macs) | {
        "riscv.fld": 3 * macs,
        "riscv.fsd": macs,
        "riscv.add": 8 * macs,
        "riscv.mul": multiplies,
        "rv32.li": multiplies + 5,
        "riscv_scf.for": loops_entered,
        "riscv_scf.yield": m + outputs + macs,
        "riscv.parallel_mov": 1 + loops_entered,
    }


def snitch_ops(xp: ModuleType, m: Array, n: Array, k: Array, factor: Array) -> dict[str, Array]:
    """Streams feed A and B, a hardware loop runs k, and each group of `factor` outputs stays in registers."""
    outputs = m * n
    macs = outputs * k
    groups = m * ceil_div(xp, n, factor)

    # Loops of a single trip are removed.
    row_loop, column_loop, k_loop, interleaved = (1 * test for test in (m > 1, n > factor, k > 1, factor > 1))
    loops = row_loop + column_loop + k_loop
    loops_entered = row_loop + column_loop * m
    hardware_loops = k_loop * groups

    accesses_of_c = 2 * outputs
    multiplies = accesses_of_c * (1 + (n > 1) + interleaved)
    constants = interleaved * factor + 1 + loops + (loops > 0)
    return _in_both_flows(macs) | {
        "riscv.fld": outputs,
        "riscv.fsd": outputs,
        "riscv.add": accesses_of_c * (2 + interleaved),
        "riscv.mul": multiplies,
        "rv32.li": multiplies + constants,
        "riscv_scf.for": loops_entered,
        "riscv_scf.yield": row_loop * m + column_loop * groups,
        "riscv.parallel_mov": 1 + loops_entered + hardware_loops,
        "snitch_stream.streaming_region": 1,
        "riscv_snitch.read": 2 * macs,
        "riscv_snitch.frep_outer": hardware_loops,
        "riscv.sub": hardware_loops,
        "riscv.addi": hardware_loops,
        "riscv_snitch.frep_yield": hardware_loops * k,
        "riscv.fmv.d": k_loop * outputs,
    }


def _in_both_flows(macs: Array) -> dict[str, Array]:
    return {"riscv.fmul.d": macs, "riscv.fadd.d": macs, "riscv.mv": 3, "riscv_func.return": 1}
