"""A transformer as a GEMM table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tilecost.checks import whole_numbers
from tilecost.dtypes import default_output_dtype
from tilecost.errors import InputError, unknown_name
from tilecost.workloads.table import gemms
from tilecost.workloads.transformers.architecture import architecture_of
from tilecost.workloads.transformers.forward import ForwardPass, Product
from tilecost.workloads.transformers.precision import precision_of
from tilecost.workloads.transformers.sources import ModelLike, load_config

PHASES = ("prefill", "decode", "training")


def transformer_gemms(
    model: ModelLike,
    *,
    tokens: ArrayLike | None = None,
    batch: int = 1,
    context: int | None = None,
    phase: str | None = None,
    tensor_parallel: int = 1,
    fused: bool = False,
    dtype: object = None,
    weight_dtype: object = None,
    cache_dtype: object = None,
) -> xr.Dataset:
    """The GEMMs of one step of a transformer, on one device, with columns `layer`, `tokens` and `phase` added.

    `model` is a shipped name, a Hugging Face config.json (or its folder) or its dict. Each of `batch` sequences
    brings `tokens` new tokens; a list gives a sweep. With `context`, the length of a sequence counting those tokens,
    attention's own GEMMs are added. `phase` is "prefill", "decode" or "training"; by default one token is a decode.
    `fused` joins q, k and v, and gate and up. `dtype` is for activations, and for weights and the key-value cache
    unless they have their own; by default the config decides.
    """
    if phase is not None and phase not in PHASES:
        raise unknown_name("phase", phase, PHASES)
    config = load_config(model)
    architecture = architecture_of(config)
    precision = precision_of(config, dtype, weight_dtype, cache_dtype)
    sequences, devices = _one_number(batch, "batch"), _one_number(tensor_parallel, "tensor_parallel")
    length = None if context is None else _one_number(context, "context")

    rows: list[tuple[Product, int, str]] = []
    for count in _token_counts(tokens, phase, length):
        step = phase or ("decode" if count == 1 else "prefill")
        forward = list(ForwardPass(architecture, count, sequences, length, step == "decode", devices, fused).products())
        rows += [(product, count, "forward" if step == "training" else step) for product in forward]
        if step == "training":
            rows += [(gradient, count, "backward") for product in forward for gradient in _gradients(product)]

    products = [product for product, _, _ in rows]
    columns: dict[str, Any] = {name: [getattr(product, name) for product in products] for name in Product._fields[:-1]}
    layers = np.array(columns.pop("layer"), object)
    table = gemms(
        **columns,
        dtype_a=precision.activation,
        dtype_b=[precision.of_operand(product) for product in products],
        dtype_c=default_output_dtype(precision.activation),
    )
    return table.assign(
        layer=("gemm", layers, {"long_name": "kind of layer"}),
        tokens=("gemm", np.array([count for _, count, _ in rows], np.int64), {"long_name": "tokens per sequence"}),
        phase=("gemm", np.array([step for _, _, step in rows], object)),
    ).assign_attrs(transformer=config.source)


def _gradients(product: Product) -> Iterator[Product]:
    """The gradients of A and of B: dA = dC·Bᵀ and dB = Aᵀ·dC."""
    yield product._replace(label=f"{product.label}_dgrad", n=product.k, k=product.n)
    yield product._replace(label=f"{product.label}_wgrad", m=product.k, k=product.m, operand="activation")


def _one_number(value: int, place: str) -> int:
    number = whole_numbers(value, place)
    if number.ndim:
        raise InputError(f"{place} is {value!r:.60}. Give one number; only tokens takes a list.")
    return int(number)


def _token_counts(tokens: ArrayLike | None, phase: str | None, context: int | None) -> list[int]:
    if tokens is None:
        tokens = 1 if phase == "decode" else context if phase else None
    if tokens is None:
        raise InputError("tokens is missing. Give the new tokens per sequence, as in --tokens 1,2048 or tokens=2048.")
    # Totals are per token count, so a count given twice would double them.
    counts = list(dict.fromkeys(whole_numbers(tokens, "tokens").ravel().tolist()))
    if context is not None and max(counts, default=0) > context:
        raise InputError(
            f"context is {context}, but it includes the {max(counts)} new tokens of each sequence. "
            "Give a longer context, or count sequences with batch."
        )
    return counts
