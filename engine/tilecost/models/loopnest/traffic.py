"""Elements moved between levels, their bytes, and the room that tiles take."""

from tilecost.models.arithmetic import as_count, pick, whole_bytes
from tilecost.models.base import Array
from tilecost.models.loopnest.nest import Nest
from tilecost.models.orders import is_outside

# The two sides that each operand spans, and the one that it ignores.
OPERANDS = {"a": ("m", "k", "n"), "b": ("k", "n", "m"), "c": ("m", "n", "k")}


def elements(nest: Nest, operand: str, level: int = 0) -> Array:
    """The size of an operand's tile at `level`, or of the whole operand."""
    first, second, _ = OPERANDS[operand]
    return nest.tile(first, level) * nest.tile(second, level)


def elements_brought_into(nest: Nest, operand: str, level: int) -> Array:
    """Elements that cross into `level` from its parent; for C, those that cross back."""
    if_reloaded_every_step = elements(nest, operand) * nest.pieces(OPERANDS[operand][2], level)
    kept_within_parent = _elements_kept(nest, operand, level, stepping=level)
    kept_across_parents = pick(
        nest.xp,
        nest.reuse,
        [lambda: 0, lambda: sum(_elements_kept(nest, operand, level, stepping) for stepping in range(1, level))],
    )
    return if_reloaded_every_step - kept_within_parent - kept_across_parents


def _elements_kept(nest: Nest, operand: str, level: int, stepping: int) -> Array:
    """Elements that stay in `level` while the loop that the operand ignores advances at level `stepping`.

    A tile stays when none of its own loops inside that one moves.
    """
    *spanned, ignored = OPERANDS[operand]
    kept = nest.pieces(ignored, stepping) - nest.pieces(ignored, stepping - 1)
    for side in spanned:
        if_loop_outside = nest.unsplit_extent(side, stepping, level)
        if_loop_inside = nest.unsplit_extent(side, stepping - 1, level)
        kept = kept * nest.xp.where(is_outside(nest.orders[stepping], side, ignored), if_loop_outside, if_loop_inside)
    return kept


def operand_bytes(nest: Nest, operand: str, direction: str, moved: Array) -> Array:
    """The bytes that a level's inner side reads or writes when `moved` elements of one product cross between them."""
    xp, gemm = nest.xp, nest.gemm
    if operand != "c":
        return gemm.batch * whole_bytes(xp, moved, getattr(gemm, f"bits_{operand}")) if direction == "read" else 0
    outputs = elements(nest, "c")
    partial_sums = whole_bytes(xp, moved - outputs, gemm.bits_acc)  # each is written, then read back
    results = whole_bytes(xp, outputs, gemm.bits_c)
    return gemm.batch * (partial_sums + (results if direction == "write" else gemm.accumulate * results))


def needed_bytes(nest: Nest, level: int) -> Array:
    """The room that `level` needs: a tile of A and B for each buffer, and one tile of partial sums."""
    xp, gemm = nest.xp, nest.gemm
    buffers = as_count(xp, nest.machine[f"{nest.machine.levels[level]}.buffers"], gemm.m)
    a_tile = whole_bytes(xp, elements(nest, "a", level), gemm.bits_a)
    b_tile = whole_bytes(xp, elements(nest, "b", level), gemm.bits_b)
    c_tile = whole_bytes(xp, elements(nest, "c", level), gemm.bits_acc)
    return buffers * (a_tile + b_tile) + c_tile


def lower_bound_bytes(nest: Nest) -> Array:
    """The least DRAM traffic of any schedule: compulsory traffic, or the bound of Smith et al. (arXiv:1702.02017)."""
    xp, gemm, machine = nest.xp, nest.gemm, nest.machine
    compulsory = sum(
        operand_bytes(nest, operand, direction, elements(nest, operand))
        for operand in OPERANDS
        for direction in ("read", "write")
    )
    narrowest_bytes = xp.minimum(xp.minimum(gemm.bits_a, gemm.bits_b), xp.minimum(gemm.bits_c, gemm.bits_acc)) / 8
    copies = machine["cores"] if machine.per_core[1] else 1
    resident = machine[f"{machine.levels[1]}.capacity_bytes"] * copies / narrowest_bytes
    communication = 2.0 * gemm.m * gemm.n * gemm.k / xp.sqrt(resident) - 2 * resident
    return xp.maximum(compulsory, gemm.batch * communication * narrowest_bytes)
