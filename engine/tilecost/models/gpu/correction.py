"""The fitted correction: a small network that scales each group of demands by a bounded factor.

Its features are dimensionless and bounded, and none depends on a bandwidth or the clock. So it stays tame far from the
timings that it was fitted to, and a faster memory still never slows a kernel.
"""

from collections.abc import Sequence
from functools import cache, partial
from types import ModuleType

from tilecost.machine.gpu_spec import LIBRARY_NETWORK, TRITON_NETWORK, Network
from tilecost.models.arithmetic import ceil_div, pick
from tilecost.models.base import Array
from tilecost.models.gpu import grid_formulas
from tilecost.models.gpu.block import LINE_BYTES, VECTOR_BYTES, WARPGROUP_ROWS, WARPS_PER_GROUP, Block
from tilecost.models.gpu.kernels import KERNELS, LIBRARY, section_of
from tilecost.models.gpu.schedule import Factors
from tilecost.models.gpu.traffic import Traffic

LARGEST_FACTOR = 2.0  # and the smallest is its inverse


def network_of(kernel: int) -> Network:
    """The size of a kernel's correction."""
    return LIBRARY_NETWORK if kernel == LIBRARY else TRITON_NETWORK


def features_of(kernel: int, traffic: Traffic) -> list[Array]:
    """A kernel's features on a last axis, grouped by what they vary with so that each group stays small."""
    if kernel == LIBRARY:
        groups = [_gemm_features(traffic) + _library_features(traffic.block)]
    else:
        groups = [_gemm_features(traffic), _config_features(traffic.block), _launch_features(traffic)]
    return [traffic.xp.stack(traffic.xp.broadcast_arrays(*group), axis=-1) for group in groups]


def fitted_factors(traffic: Traffic) -> Factors:
    """The factors of each candidate's kernel."""
    xp, block = traffic.xp, traffic.block

    @cache
    def of_kernel(kernel: int) -> Factors:
        weights = block.machine[f"gpu.{section_of(KERNELS[kernel])}.correction"]
        return network_factors(xp, network_of(kernel), weights, features_of(kernel, traffic))

    def factor(position: int, kernel: int) -> Array:
        return of_kernel(kernel)[position]

    kernels = range(len(KERNELS))
    branches = [[partial(factor, position, kernel) for kernel in kernels] for position in range(len(Factors._fields))]
    return Factors(*(pick(xp, block.kernel, of_factor) for of_factor in branches))


def layers(network: Network, weights: Array) -> tuple[Array, Array]:
    """The hidden and output layers inside a flat list of weights. The last row of each is its bias."""
    split = (network.features + 1) * network.hidden
    return weights[:split].reshape(-1, network.hidden), weights[split:].reshape(-1, network.outputs)


def network_factors(xp: ModuleType, network: Network, weights: Array, groups: Sequence[Array]) -> Factors:
    """The network's factors for these features. Zero weights give factors of exactly 1."""
    hidden, output = layers(network, weights)
    signal, first = hidden[-1], 0
    for group in groups:
        signal = signal + _product(group, hidden[first : first + group.shape[-1]])
        first += group.shape[-1]
    score = _softsign(_product(_softsign(signal), output[:-1]) + output[-1])
    reach = (LARGEST_FACTOR - 1) / (LARGEST_FACTOR + 1)
    factors = (1 + reach * score) / (1 - reach * score)
    return Factors(*(factors[..., position] for position in range(network.outputs)))


def _gemm_features(traffic: Traffic) -> list[Array]:
    xp, block = traffic.xp, traffic.block
    gemm, machine = block.gemm, block.machine
    sm_tiles = gemm.batch * (gemm.m / 128) * (gemm.n / 128) / machine["cores"]
    return [
        _size(xp, gemm.m / 256),
        _size(xp, gemm.n / 2048),
        _size(xp, gemm.k * block.input_bits / (2048 * 16)),
        _size(xp, sm_tiles),
        _size(xp, sm_tiles * gemm.k / 16384),  # long launches run into the power limit
        _size(xp, traffic.compulsory / traffic.usable_cache),
        _size(xp, traffic.c / (traffic.a + traffic.b)),
        block.input_alignment / LINE_BYTES,
        block.output_alignment / LINE_BYTES,
        xp.minimum(xp.minimum(block.input_alignment, block.output_alignment) / VECTOR_BYTES, 1),
        _size(xp, block.input_bits / 16),
        1 / gemm.batch,
    ]


def _library_features(block: Block) -> list[Array]:
    """Which family of kernels a library turns to, and how well its usual tiles fit."""
    xp, gemm, sms = block.xp, block.gemm, block.count("cores")
    tiles_m, tiles_n = grid_formulas.extents(xp, gemm.m, gemm.n, 128, 128)
    tiles = gemm.batch * tiles_m * tiles_n
    return [
        1.0 * xp.isnan(block.machine["gpu.instruction_rows"]),
        1.0 * block.has_warpgroups,
        _size(xp, gemm.bits_c / 16),
        1 / xp.sqrt(gemm.m),
        _size(xp, gemm.k / 256),
        gemm.m / (128 * tiles_m),
        gemm.n / (128 * tiles_n),
        tiles / (sms * ceil_div(xp, tiles, sms)),
    ]


def _config_features(block: Block) -> list[Array]:
    xp = block.xp
    return [
        _size(xp, block.m / 64),
        _size(xp, block.n / 64),
        _size(xp, block.k / 64),
        xp.minimum(16 / block.m, 1),
        xp.minimum(16 / block.n, 1),
        xp.minimum(32 / block.k, 1),
        xp.minimum(block.m / 256, 1),
        xp.minimum(block.n / 256, 1),
        xp.minimum(block.k / 256, 1),
        1 / xp.maximum(block.stages - 1, 1),
        xp.minimum(block.stages / 5, 1),
        xp.clip(block.warps / WARPS_PER_GROUP - 1, 0, 1),
        xp.clip(2 * block.m / WARPGROUP_ROWS - 1, 0, 1),
    ]


def _launch_features(traffic: Traffic) -> list[Array]:
    block, launch = traffic.block, traffic.launch
    gemm = block.gemm
    return [
        gemm.m / (launch.tiles_m * block.m),
        gemm.n / (launch.tiles_n * block.n),
        1 / launch.tiles_m,
        4 / (4 + launch.tiles_n),
        block.stages / (block.stages + launch.steps),
        1 / block.per_sm,
        1 / launch.waves,
        1 / launch.on_busiest_sm,
        launch.blocks / (launch.on_busiest_sm * launch.sms),
        launch.tail_blocks / launch.slots,
        (traffic.compulsory + traffic.rereads) / (traffic.compulsory + traffic.cache_reads),
    ]


def _size(xp: ModuleType, ratio: Array) -> Array:
    """A positive ratio on a scale from 0 to 1 that is close to logarithmic near a ratio of 1."""
    return 1 - 1 / (1 + xp.sqrt(ratio))


def _softsign(value: Array) -> Array:
    return value / (1 + abs(value))


def _product(rows: Array, matrix: Array) -> Array:
    return (rows.reshape(-1, rows.shape[-1]) @ matrix).reshape(*rows.shape[:-1], -1)
