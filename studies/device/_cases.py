"""What to time: a kernel and its config on one GEMM. Needs neither PyTorch nor Triton."""

from collections import namedtuple
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

DATA = Path(__file__).resolve().parents[1] / "data"
MEASURED_CONFIGS = DATA / "h100_tma_configs.csv"
LIBRARY, POINTER, TMA = KERNELS = ("library", "triton-pointer", "triton-tma")
TRITON_KERNELS = (POINTER, TMA)
TILE_FIELDS = ("block_m", "block_n", "block_k", "num_stages", "num_warps")
# For each input type: its bytes, and the type of the result.
DTYPES = {
    "bf16": (2, "bf16"),
    "fp16": (2, "fp16"),
    "fp8": (1, "bf16"),
    "int8": (1, "int32"),
    "tf32": (4, "tf32"),
    "fp32": (4, "fp32"),
    "fp64": (8, "fp64"),
}


class Shape(NamedTuple):
    name: str
    dtype: str
    batch: int
    m: int
    n: int
    k: int

    @property
    def elements(self):
        return self.batch * (self.m * self.k + self.n * self.k + self.m * self.n)


Config = namedtuple("Config", (*TILE_FIELDS, "group_m", "split_k"), defaults=(8, 1))


class Case(NamedTuple):
    shape: Shape
    kernel: str
    config: Config | None = None  # the library chooses its own


def measured_configs():
    """The 374 configs behind the shipped calibration."""
    return [Config(*row) for row in pd.read_csv(MEASURED_CONFIGS)[list(TILE_FIELDS)].to_numpy().tolist()]


def crossed(shapes, kernels, configs):
    """Each shape on each kernel, and on each config where the kernel takes one."""
    return [
        Case(shape, kernel, config)
        for shape, kernel in product(shapes, kernels)
        for config in ([None] if kernel == LIBRARY else configs)
    ]


def obstacle(case):
    """Why a case cannot be timed, or an empty string."""
    shape, kernel, config = case
    if shape.dtype not in DTYPES:
        return f"no kernel here takes {shape.dtype}"
    width, result = DTYPES[shape.dtype]
    if kernel == LIBRARY:
        if width == 1 and (shape.batch > 1 or shape.n % 16 or shape.k % 16):
            return "PyTorch's 8-bit products need batch 1, with n and k multiples of 16"
        return "PyTorch's int8 product needs m above 16" if shape.dtype == "int8" and shape.m <= 16 else ""
    if shape.dtype not in ("bf16", "fp16", "fp8", "tf32") or shape.batch > 1:
        return "the Triton kernels take bf16, fp16, fp8 or tf32, with batch 1"
    if max(shape.m * shape.k, shape.n * shape.k, config.split_k * shape.m * shape.n) >= 2**31:
        return "the Triton kernels index with 32 bits"
    if kernel == TMA and (shape.k * width % 16 or shape.n * DTYPES[result][0] % 16):
        return "tensor descriptors need rows of whole 16-byte units"
    return ""
