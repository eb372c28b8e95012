"""Turn a case into a call that runs it on the GPU, and check what the Triton kernels compute."""

import math
from functools import partial

import _kernels
import torch
import triton
from _cases import DTYPES, POINTER, TMA, Case, Shape
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = "cuda"
GEMMS = {POINTER: _kernels.pointer_gemm, TMA: _kernels.tma_gemm}
TORCH_DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
    "int32": torch.int32,
    "tf32": torch.float32,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
SUMMED_PER_BLOCK = 512
TOLERANCE = 1e-2  # of the result's norm; rounding to bf16 alone costs about 2e-3


def operands(shape, device=None):
    """Random A and W, since zeros run faster than real data, and a C in which unwritten elements show."""
    device = device or DEVICE
    batch = (shape.batch,) if shape.batch > 1 else ()
    spread = 30 if shape.dtype == "int8" else 1
    a, w = (
        torch.randn(*batch, rows, shape.k, device=device).mul_(spread).to(TORCH_DTYPES[shape.dtype])
        for rows in (shape.m, shape.n)
    )
    c = torch.full((*batch, shape.m, shape.n), math.nan, device=device)
    return a, w, c.to(TORCH_DTYPES[DTYPES[shape.dtype][1]])


def library_job(shape):
    """A call that runs the vendor library's product."""
    a, w, c = operands(shape)
    if shape.dtype == "fp8":
        scale = torch.ones((), device=DEVICE)
        return partial(torch._scaled_mm, a, w.T, scale, scale, out_dtype=c.dtype)
    if shape.dtype == "int8":
        return partial(torch._int_mm, a, w.T)

    def job():
        torch.backends.cuda.matmul.allow_tf32 = shape.dtype == "tf32"
        (torch.mm if shape.batch == 1 else torch.bmm)(a, w.mT, out=c)

    return job


def launch(kernel, config, a, w, c, *, compile_only=False):
    """Run one config of a Triton kernel, with its reduction if it splits k. Returns the compiled GEMM kernel."""
    (m, k), n = a.shape, len(w)
    block_m, block_n, block_k, num_stages, num_warps, group_m, split_k = config
    split = split_k > 1
    target = torch.empty((split_k, m, n), dtype=torch.float32, device=c.device) if split else c
    tensors = (a, w, target)
    if kernel == TMA:
        blocks = ([block_m, block_k], [block_n, block_k], [1] * split + [block_m, block_n])
        tensors = tuple(map(TensorDescriptor.from_tensor, tensors, blocks))
    compiled = GEMMS[kernel].run(
        *tensors,
        *(m, n, k, group_m, block_m, block_n, block_k, split),
        num_stages=num_stages,
        num_warps=num_warps,
        grid=(triton.cdiv(m, block_m) * triton.cdiv(n, block_n), split_k),
        warmup=compile_only,
    )
    if split:
        grid = (triton.cdiv(m * n, SUMMED_PER_BLOCK),)
        _kernels.sum_parts.run(target, c, m * n, split_k, SUMMED_PER_BLOCK, grid=grid, warmup=compile_only)
    return compiled


def trial_of(case):
    """A small case with ragged edges that compiles to the same code: Triton specializes on n and k modulo 16."""
    shape, kernel, config = case
    n, k = (base + (8 if side % 16 else 0) for base, side in ((528, shape.n), (1040, shape.k)))
    config = config._replace(group_m=2, split_k=min(config.split_k, 3))
    return Case(Shape("trial", shape.dtype, 1, 333, n, k), kernel, config)


def compile_ahead(trial):
    """Fill Triton's cache on disk, from a worker process."""
    torch.set_num_threads(1)
    try:
        launch(trial.kernel, trial.config, *operands(trial.shape, "cpu"), compile_only=True)
    except triton.TritonError:
        return  # `checked_resources` meets it again, and it is reported there


def checked_resources(trial):
    """A kernel's registers per thread, spills and shared bytes, once its result has matched float64."""
    a, w, c = operands(trial.shape)
    compiled = launch(trial.kernel, trial.config, a, w, c)
    exact = a.double() @ w.double().T
    error = float(torch.dist(c.double(), exact) / exact.norm())
    if not error < TOLERANCE:
        raise ArithmeticError(f"the result is off by {error:.2g} of its norm")
    return compiled.n_regs, compiled.n_spills, compiled.metadata.shared
