"""Which timings lie behind studies/data, beyond the first H100 set? This takes them again, on a GPU.

collect_timings.py OUT_DIR SET[:SECONDS] ...     for example: collect_timings.py out h100_split_k:60 h200
"""

import argparse
import random
import time
from itertools import chain, product
from pathlib import Path

import _shapes
import pandas as pd
from _cases import (
    DATA,
    KERNELS,
    LIBRARY,
    POINTER,
    TILE_FIELDS,
    TRITON_KERNELS,
    Config,
    Shape,
    crossed,
    measured_configs,
)
from _shapes import draw, mixed


def common_configs():
    """Twenty configs that cover the tile shapes and pipelines that win."""
    small = product([(16, 32), (16, 64), (32, 32), (32, 64), (64, 32), (64, 64)], [(64, 5), (128, 4)])
    large = product([(64, 128, 4), (128, 64, 4), (128, 128, 8), (128, 256, 8)], [(64, 3), (64, 4)])
    return [Config(*tile, *steps, 4) for tile, steps in small] + [Config(m, n, *steps, w) for (m, n, w), steps in large]


def library(rng):
    counts = [(_shapes.unaligned_shape, 500), (_shapes.batched_shape, 400), (_shapes.random_shape, 600)]
    shapes = [shape for kind, count in counts for shape in draw(rng, kind, count)]
    for dtype, most_flops in {"fp8": 1e12, "int8": 4e11, "tf32": 4e11, "fp32": 1e11, "fp64": 1e11}.items():
        shapes += draw(rng, _shapes.aligned_shape, 250, dtype, most_flops=most_flops)
    return crossed(rng.sample(shapes, len(shapes)), [LIBRARY], [])


def split_k(rng):
    shapes = [Shape("deep", "bf16", 1, 256, 128, 65536), *draw(rng, _shapes.deep_shape, 23)]
    shapes += [shape for shape in mixed(rng, 24, 24) if shape.m * shape.n <= 2**22]
    configs = [config._replace(split_k=parts) for config in common_configs() for parts in (1, 2, 4, 8, 16, 32)]
    return crossed(shapes, KERNELS, configs)


def group_m(rng):
    shapes = [shape for shape in mixed(rng, 40, 100) if shape.m >= 1024 and shape.n >= 2048]
    configs = [config._replace(group_m=rows) for config in common_configs()[11::2] for rows in (1, 2, 4, 8, 16, 64)]
    return crossed(shapes, TRITON_KERNELS, configs)


def dtypes(rng):
    cases = []
    for dtype, halvings in (("fp8", 0), ("tf32", 1)):
        sample = [config._replace(block_k=config.block_k >> halvings) for config in measured_configs()]
        sample = rng.sample(sample, 12) + [c._replace(block_k=c.block_k * 2 >> 2 * halvings) for c in common_configs()]
        cases += crossed(mixed(rng, 8, 16, dtype), KERNELS, sample)
    return cases + crossed(draw(rng, _shapes.unaligned_shape, 24, most_flops=5e10), [POINTER], common_configs()[1::2])


def repeat(rng):
    """Rows of the first H100 set, to show that the two sets agree."""
    tuned = (
        pd.read_csv(DATA / "h100_tma_times.csv", usecols=range(4))
        .assign(dtype="bf16", batch=1)
        .sample(8, random_state=0)
    )
    alone = pd.read_csv(DATA / "h100_cublas.csv").sample(96, random_state=0)
    tuned, alone = ([Shape(*row) for row in rows[list(Shape._fields)].to_numpy().tolist()] for rows in (tuned, alone))
    return crossed(tuned, KERNELS, measured_configs()) + crossed(alone, [LIBRARY], [])


def every_config(rng):
    return crossed(mixed(rng, 60, 140), KERNELS, measured_configs())


def every_config_unseen(rng):
    return crossed(mixed(rng, 70, 130, kind=_shapes.unseen_layer_shape), KERNELS, measured_configs())


SETS = {
    "h100_cublas_more": library,
    "h100_split_k": split_k,
    "h100_group_m": group_m,
    "h100_dtypes": dtypes,
    "h100_repeat": repeat,
    "h100_more": every_config,
    "h200_cublas": library,
    "h200_split_k": split_k,
    "h200": every_config_unseen,
}


def widen(path):
    """Rewrite an every-config table with one row a shape, a tenth of the size, beside a table of its configs."""
    rows, sizes = pd.read_csv(path), ["name", "m", "n", "k"]
    cublas = rows[rows.kernel == LIBRARY].set_index(sizes).microseconds
    names = {config[:5]: f"c{at}" for at, config in enumerate(measured_configs())}
    for kernel in TRITON_KERNELS:
        stem = f"{path.stem}_{kernel.removeprefix('triton-')}"
        tuned = rows[rows.kernel == kernel].convert_dtypes()
        tuned["config"] = [names[tile] for tile in tuned[list(TILE_FIELDS)].itertuples(index=False, name=None)]
        resources = tuned.drop_duplicates("config")[["config", *TILE_FIELDS, *rows.columns[-3:]]]
        resources.to_csv(path.with_name(f"{stem}_configs.csv"), index=False)
        times = tuned.pivot(index=sizes, columns="config", values="microseconds")[resources.config]
        times.assign(cublas=cublas).dropna().to_csv(path.with_name(f"{stem}_times.csv"), float_format="%.2f")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", nargs="+", help=", ".join(SETS))
    arguments = parser.parse_args()
    from _timing import Bench

    seconds = {name: float(limit or "inf") for name, _, limit in (text.partition(":") for text in arguments.sets)}
    cases = {name: SETS[name](random.Random(name)) for name in seconds}
    arguments.out.mkdir(parents=True, exist_ok=True)
    with Bench(chain(*cases.values())) as bench:
        for name in cases:
            path, start = arguments.out / f"{name}.csv", time.monotonic()
            with path.open("x", newline="") as file:
                bench.write(cases[name], file, seconds=seconds[name])
            if SETS[name] in (every_config, every_config_unseen):
                widen(path)
            print(f"{name}: {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
