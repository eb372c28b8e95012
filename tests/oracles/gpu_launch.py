"""A GPU launch, block by block: plain loops that count what the model `gpu` computes in closed form."""

from collections import Counter, OrderedDict
from itertools import product


def count_launch(m, n, k, batch, element_bytes, block_m, block_n, block_k, split_k, sms, per_sm):
    """Deal the blocks to the SMs' slots in waves, and walk each block along its part of k."""
    counts, load = Counter(), Counter()
    depths = list(range(0, k, block_k))
    share = -(-len(depths) // split_k)
    for _, part, row, column in product(range(batch), range(split_k), range(0, m, block_m), range(0, n, block_n)):
        counts["waves"] += counts["blocks"] % (sms * per_sm) == 0
        load[counts["blocks"] % sms] += 1
        counts["blocks"] += 1
        rows, columns = min(block_m, m - row), min(block_n, n - column)
        own = depths[part * share : (part + 1) * share]
        counts["k_steps"] = max(counts["k_steps"], len(own))
        for depth in own:
            counts["sm_read_bytes"] += (block_m + block_n) * block_k * element_bytes
            counts["l2_bytes"] += (rows + columns) * min(block_k, k - depth) * element_bytes
            counts["issued_macs"] += block_m * block_n * block_k
        counts["workspace_bytes"] += 4 * rows * columns * (split_k > 1)
    counts["l2_bytes"] += 2 * counts["workspace_bytes"] + batch * m * n * element_bytes
    return counts, max(load.values())


def resident_blocks(warps, registers, shared_bytes):
    """Add blocks to one SM of an H100 until its threads, slots, shared memory or a scheduler's registers run out."""
    free_registers, free_shared, blocks = [16384] * 4, 228 * 1024, 0
    while blocks < 32 and (blocks + 1) * warps <= 64:
        free_shared -= -(-shared_bytes // 128) * 128 + 1024
        for _ in range(warps):
            free_registers[free_registers.index(max(free_registers))] -= 32 * -(-registers // 8) * 8
        if free_shared < 0 or min(free_registers) < 0:
            break
        blocks += 1
    return blocks


def lru_reads(tiles, slots, steps, capacity):
    """The pieces of A and B that miss an LRU cache of `capacity` pieces, as waves of `tiles` step along k together."""
    cache, misses = OrderedDict(), 0
    for first, step in product(range(0, len(tiles), slots), range(steps)):
        for row, column in tiles[first : first + slots]:
            for piece in (("a", row, step), ("b", column, step)):
                misses += cache.pop(piece, True)
                cache[piece] = False
                if len(cache) > capacity:
                    cache.popitem(last=False)
    return misses
