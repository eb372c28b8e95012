"""A launch's blocks, and the waves in which the SMs run them."""

from tilecost.models.arithmetic import ceil_div, hold
from tilecost.models.gpu import grid_formulas
from tilecost.models.gpu.block import Block


class Launch:
    """A plane is one grid of tiles: there is one for each product of the batch and each part of a split k."""

    def __init__(self, block: Block) -> None:
        xp, gemm = block.xp, block.gemm
        self.block = block
        self.split_k = block.choice["split_k"]
        self.sms = block.count("cores")

        self.tiles_m, self.tiles_n = grid_formulas.extents(xp, gemm.m, gemm.n, block.m, block.n)
        self.tiles = self.tiles_m * self.tiles_n
        self.blocks = hold(xp, self.tiles * gemm.batch * self.split_k)
        self.k_tiles = ceil_div(xp, gemm.k, block.k)
        self.steps = hold(xp, ceil_div(xp, self.k_tiles, self.split_k))

        self.slots = self.sms * block.per_sm
        self.running = xp.minimum(self.blocks, self.slots)
        self.waves = hold(xp, ceil_div(xp, self.blocks, self.slots))
        self.tail_blocks = self.blocks - (self.waves - 1) * self.slots
        self.tail_per_sm = ceil_div(xp, self.tail_blocks, self.sms)
        self.on_busiest_sm = (self.waves - 1) * block.per_sm + self.tail_per_sm
