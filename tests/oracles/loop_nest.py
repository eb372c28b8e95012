"""Walks a tiled loop nest one tile at a time, and counts."""

from collections import Counter
from itertools import product
from math import ceil

SPANS = {"a": "mk", "b": "kn", "c": "mn"}
ON_ARRAY = {"ws": "knm", "os": "mnk", "is": "kmn"}


def cut(span, size):
    return [range(start, min(start + size, span.stop)) for start in range(span.start, span.stop, size)]


class Walk:
    """`moved[level, operand]` counts elements crossing the inner boundary of `level`; DRAM is level 0."""

    def __init__(self, shape, tiles, orders, dataflow, reuse, hardware):
        self.tiles, self.orders, self.dataflow, self.reuse = tiles, orders, dataflow, reuse
        self.array, self.cores = hardware.array, hardware.cores
        per_core = [level.per_core for level in hardware.levels.values()]
        self.item_level = per_core.index(True) if any(per_core) else len(tiles)
        self.moved, self.resident, self.largest_tile = Counter(), {}, {}
        self.issued_macs, self.item_steps, self.first_fold = 0, [] if self.cores > 1 else [0], None
        self.descend({side: range(size) for side, size in shape.items()}, 1)

    def empty(self, from_level):
        self.resident = {key: tile for key, tile in self.resident.items() if key[0] < from_level}

    def descend(self, parent, level):
        if level > len(self.tiles):
            return self.multiply(parent)
        if self.reuse == "refill":
            self.empty(level)
        order = self.orders[level - 1]
        outer, middle, inner = (cut(parent[side], self.tiles[level - 1][side]) for side in order)
        for first, second in product(outer, middle):
            if level == self.item_level and self.cores > 1:
                self.empty(level)
                self.item_steps.append(0)
            for third in inner:
                block = dict(zip(order, (first, second, third), strict=True))
                self.largest_tile.setdefault(level, {side: len(span) for side, span in block.items()})
                for operand, (u, v) in SPANS.items():
                    if self.resident.get((level, operand)) != (block[u], block[v]):
                        self.resident[level, operand] = (block[u], block[v])
                        self.moved[level - 1, operand] += len(block[u]) * len(block[v])
                self.descend(block, level + 1)

    def multiply(self, block):
        rows, columns = self.array.rows, self.array.columns
        along_rows, along_columns, streamed = ON_ARRAY[self.dataflow]
        stream = len(block[streamed])
        alone = (0 if self.dataflow == "os" else rows) + rows + columns - 2 + stream
        steps = max(stream, rows) if self.array.overlap_folds else alone
        for down, across in product(cut(block[along_rows], rows), cut(block[along_columns], columns)):
            size = {along_rows: len(down), along_columns: len(across), streamed: stream}
            for operand, (u, v) in SPANS.items():
                self.moved[len(self.tiles), operand] += size[u] * size[v]
            self.issued_macs += rows * columns * stream
            self.item_steps[-1] += steps
            if self.first_fold is None:
                self.first_fold = alone - steps - (alone > stream)


def simulate(gemm, tiles, orders, dataflow, reuse, hardware, bits):
    """The model's outputs for one candidate. `gemm` has m, n, k, batch and accumulate; `bits` has a, b, c and acc."""
    walk = Walk({side: gemm[side] for side in "mnk"}, tiles, orders, dataflow, reuse, hardware)
    names, batch, outputs = list(hardware.levels), gemm["batch"], gemm["m"] * gemm["n"]
    if hardware.array.keeps_partial_sums:
        walk.moved[len(tiles), "c"] = walk.moved[len(tiles) - 1, "c"]

    def packed(elements, operand):
        return ceil(elements * bits[operand] / 8)

    counts, seconds = {}, {}
    for number, (name, level) in enumerate(hardware.levels.items()):
        partial_sums = packed(walk.moved[number, "c"] - outputs, "acc")
        transfers = {
            "a_read": packed(walk.moved[number, "a"], "a"),
            "b_read": packed(walk.moved[number, "b"], "b"),
            "c_read": partial_sums + gemm["accumulate"] * packed(outputs, "c"),
            "a_write": 0,
            "b_write": 0,
            "c_write": partial_sums + packed(outputs, "c"),
        }
        counts |= {f"{name}_{transfer}_bytes": batch * size for transfer, size in transfers.items()}
        counts[f"{name}_bytes"] = batch * sum(transfers.values())
        copies = hardware.cores if level.per_core else 1
        seconds[name] = counts[f"{name}_bytes"] / (level.bandwidth_bytes_per_second * copies)
        if number:
            m, n, k = (walk.largest_tile[number][side] for side in "mnk")
            counts[f"{name}_needed_bytes"] = level.buffers * (packed(m * k, "a") + packed(k * n, "b")) + packed(
                m * n, "acc"
            )

    items = walk.item_steps * batch
    waves = [items[start : start + hardware.cores] for start in range(0, len(items), hardware.cores)]
    steps = len(waves) * max(items) + walk.first_fold
    cells = hardware.array.rows * hardware.array.columns
    counts |= {"work_items": len(items), "waves": len(waves), "issued_macs": batch * walk.issued_macs}
    counts["compute_cycles"] = -(-steps * cells // int(hardware.array.macs_per_cycle["bf16"]))
    counts["macs"] = batch * outputs * gemm["k"]
    counts["feasible"] = all(
        counts[f"{name}_needed_bytes"] <= hardware.levels[name].capacity_bytes for name in names[1:]
    )
    floats = {
        "time": hardware.launch_seconds + max(counts["compute_cycles"] / hardware.clock_hz, *seconds.values()),
        "energy": counts["macs"] * hardware.array.joules_per_mac["bf16"]
        + sum(counts[f"{name}_bytes"] * level.joules_per_byte for name, level in hardware.levels.items()),
    }
    return counts, floats
