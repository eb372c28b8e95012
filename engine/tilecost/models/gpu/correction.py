"""The fitted correction: a small network that scales each group of demands by a bounded factor.

Its features are dimensionless and bounded, and none depends on a rate, the cache's size or SMs that stay idle. So it
stays tame far from the timings that it was fitted to, and more of those never slows a kernel.
"""

from collections.abc import Sequence
from functools import cache, partial
from types import ModuleType

from tilecost.machine.gpu_spec import LIBRARY_NETWORK, TRITON_NETWORK, Network
from tilecost.models.arithmetic import ceil_div, hold, pick
from tilecost.models.base import Array
from tilecost.models.gpu import grid_formulas
from tilecost.models.gpu.block import LINE_BYTES, VECTOR_BYTES, WARPGROUP_ROWS, WARPS_PER_GROUP, Block
from tilecost.models.gpu.kernels import KERNELS, LIBRARY, section_of
from tilecost.models.gpu.schedule import Factors
from tilecost.models.gpu.traffic import Traffic

REACH = 0.35  # factors stay between (1 − REACH)² and (1 + REACH)²


def network_of(kernel: int) -> Network:
    """The size of a kernel's correction."""
    return LIBRARY_NETWORK if kernel == LIBRARY else TRITON_NETWORK


def features_of(kernel: int, traffic: Traffic) -> list[Array]:
    """A kernel's features, stacked on the axis before the last and grouped by what they vary with."""
    if kernel == LIBRARY:
        groups = [_gemm_features(traffic) + _library_features(traffic.block)]
    else:
        groups = [_gemm_features(traffic), _config_features(traffic.block), _launch_features(traffic)]
    return [traffic.xp.stack(traffic.xp.broadcast_arrays(*group), axis=-2) for group in groups]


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
    signal, first = hidden[-1, :, None], 0
    for group in groups:
        signal = signal + _weighed(xp, hidden[first : first + group.shape[-2]], group)
        first += group.shape[-2]
    score = _saturated(xp, _weighed(xp, output[:-1], _saturated(xp, signal)) + output[-1, :, None])
    factors = hold(xp, (1 + REACH * score) ** 2)
    return Factors(*(factors[..., position, :] for position in range(network.outputs)))


def _gemm_features(traffic: Traffic) -> list[Array]:
    """Sizes are relative to those of a middling GEMM."""
    xp, block = traffic.xp, traffic.block
    gemm = block.gemm
    outputs = 1.0 * gemm.batch * gemm.m * gemm.n
    return [
        _size(xp, gemm.m / 256),
        _size(xp, gemm.n / 2048),
        _size(xp, gemm.k * block.input_bits / (2048 * 16)),
        _size(xp, outputs / 2**21),
        _size(xp, outputs * gemm.k / 2**35),  # long launches run into the power limit
        _size(xp, traffic.compulsory / 2**25),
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
        tiles / (xp.minimum(tiles, sms) * ceil_div(xp, tiles, sms)),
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
        launch.blocks / (launch.on_busiest_sm * traffic.xp.minimum(launch.blocks, launch.sms)),
        launch.tail_blocks / launch.running,
        launch.blocks / (128 + launch.blocks),
    ]


def _size(xp: ModuleType, ratio: Array) -> Array:
    """A positive ratio on a scale from 0 to 1 that is close to logarithmic near a ratio of 1."""
    return 1 - 1 / (1 + xp.sqrt(ratio))


def _saturated(xp: ModuleType, value: Array) -> Array:
    """An S-curve from −1 to 1 with a continuous slope. It needs no division, which would be most of the cost."""
    clipped = xp.clip(value, -2, 2)
    return clipped * (1 - 0.25 * abs(clipped))


def _weighed(xp: ModuleType, layer: Array, inputs: Array) -> Array:
    """A small product for each GEMM stays in a CPU's cache, and is twice as quick as one large product."""
    if inputs.ndim == 2:  # one product over all GEMMs would make the last digit depend on which share the call
        return _weighed(xp, layer, inputs.T.copy()[..., None])[..., 0].T
    return hold(xp, xp.broadcast_to(layer.T, (*inputs.shape[:-2], *layer.T.shape)) @ hold(xp, inputs))
