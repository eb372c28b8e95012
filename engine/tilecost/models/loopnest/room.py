"""The room that a mapping takes in each level. A level that cores share holds all that they are working on."""

from functools import reduce
from operator import or_

from tilecost.models.arithmetic import ceil_div, floor_div, whole_bytes
from tilecost.models.base import Array
from tilecost.models.loopnest.array import Folds, per_item
from tilecost.models.loopnest.nest import Nest
from tilecost.models.loopnest.tile_sizes import TileSizes
from tilecost.models.loopnest.tiling import Tiling
from tilecost.models.loopnest.traffic import input_bits, transferred
from tilecost.models.orders import SIDES


def sharing_terms(tiling: Tiling) -> dict[str, Array]:
    """For each shared tier, this side's factor in the work items of a full tile, and whether it leaves an edge."""
    nest, terms = tiling.nest, {}
    for tier in range(1, 1 if nest.has_mesh else nest.item_tier):
        terms[f"items_in.{tier}.spanning"] = tiling.pieces(nest.item_tier - 1, within=tier) + 0 * tiling.tiles[0]
        terms[f"items_in.{tier}.stepping"] = tiling.pieces(nest.item_tier, within=tier)
        terms[f"overhang.{tier}"] = tiling.pieces(tier) * tiling.tiles[tier] - tiling.tiles[0]
    return terms


def needed_bytes(nest: Nest, folds: Folds, level: str) -> Array:
    """Tiles of the operands that pass through `level`, and the whole of any that lives there."""
    structure, xp, tier = nest.structure, nest.xp, nest.structure.tier(level)
    passing = [operand for operand in structure.held(level) if structure.outer_holder(level, operand)]
    living = [operand for operand in structure.held(level) if operand not in passing]
    whole_operands = sum(_whole_operand_bytes(nest, level, operand) for operand in living)

    def one_tile(of_tier: int) -> Array:
        inputs = sum(_tile_bytes(nest, operand, of_tier) for operand in passing if operand != "c")
        return nest.count(f"{level}.buffers") * inputs + (_tile_bytes(nest, "c", of_tier) if "c" in passing else 0)

    if structure.is_per_core(level) or nest.has_mesh:  # a mesh works on one parent tile at a time
        return whole_operands + one_tile(tier)
    running = xp.minimum(folds.work_items, nest.count("cores"))
    if tier == nest.item_tier:
        return whole_operands + running * one_tile(tier)
    items_in_a_tile = per_item(nest, f"items_in.{tier}")
    tiles_in_a_wave = ceil_div(xp, running, items_in_a_tile)
    waves_in_a_tile = floor_div(xp, items_in_a_tile, running)
    # A wave that begins or ends inside a tile, or meets a smaller one, may share less between its cores.
    has_edges = reduce(or_, [nest.along(side, f"overhang.{tier}") > 0 for side in SIDES])
    is_aligned = (tiles_in_a_wave * items_in_a_tile == running) | (waves_in_a_tile * running == items_in_a_tile)
    sharing_nothing = xp.where(
        (is_aligned | nest.items_are_vague()) & ~has_edges, 0, running * one_tile(nest.item_tier)
    )
    return whole_operands + xp.maximum(tiles_in_a_wave * one_tile(tier), sharing_nothing)


def _whole_operand_bytes(nest: Nest, level: str, operand: str) -> Array:
    """C is held at the width of its partial sums only if some of them reach the level."""
    gemm = nest.gemm
    if operand != "c":
        return gemm.batch * _tile_bytes(nest, operand, 0)
    moved = transferred(nest, level, "c")
    takes_partial_sums = moved["read"] > gemm.accumulate * moved["results"]
    bits = nest.xp.where(takes_partial_sums, nest.xp.maximum(gemm.bits_acc, gemm.bits_c), gemm.bits_c)
    return gemm.batch * whole_bytes(nest.xp, gemm.m * gemm.n, bits)


def _tile_bytes(nest: Nest, operand: str, tier: int) -> Array:
    bits = nest.gemm.bits_acc if operand == "c" else input_bits(nest, operand)
    return whole_bytes(nest.xp, TileSizes(nest, operand).largest(tier), bits)
