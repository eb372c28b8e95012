"""A transformer as a GEMM table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tilecost.checks import whole_numbers
from tilecost.errors import InputError, unknown_name
from tilecost.labelled import dataset, variable
from tilecost.workloads.edited_tables import FALLBACK_DTYPE
from tilecost.workloads.table import gemms
from tilecost.workloads.transformers.architecture import architecture_of
from tilecost.workloads.transformers.forward import ForwardPass, Product
from tilecost.workloads.transformers.precision import Types, precision_of
from tilecost.workloads.transformers.sources import ModelLike, load_config

PHASES = ("prefill", "decode", "training")
_EXAMPLE_CONTEXT = 2048
_NO_ATTENTION = (
    "Attention's own GEMMs (scores and values) are left out, because they depend on the length of a sequence. "
    "To add them, give that length: context={length} in Python, or --context {length} on the command line."
)


class _Row(NamedTuple):
    product: Product
    repeats: int
    tokens: int
    phase: str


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
    activation_dtype: object = None,
    cache_dtype: object = None,
) -> xr.Dataset:
    """List the GEMMs that one device runs in one step of a transformer.

    Parameters
    ----------
    model : str, path or mapping
        A shipped name such as ``"llama-3-8b"``, a Hugging Face ``config.json``, its folder, or its dict.
    tokens : int or list of int, optional
        The new tokens in each sequence. A list gives rows for each count. The default is 1 in a decode, and `context`
        in any other stated `phase`.
    batch : int, default 1
        The number of sequences.
    context : int, optional
        The length of a sequence, its new tokens included. Attention's own GEMMs are listed only if it is given.
    phase : {"prefill", "decode", "training"}, optional
        By default one token is a decode, and more are a prefill. Training adds both gradients of each GEMM.
    tensor_parallel : int, default 1
        The number of devices that share each layer.
    fused : bool, default False
        Whether q, k and v are one GEMM, and gate and up another.
    dtype : str or dtype, optional
        The type of every matrix that has no option of its own. It sets the config's quantisation aside.
    weight_dtype : str or dtype, optional
        The type of every weight matrix, in place of the config's quantisation of weights and activations.
    activation_dtype : str or dtype, optional
        The type of the activations that meet quantised weights. Give ``"bf16"`` for a machine that cannot multiply
        in the checkpoint's narrow type.
    cache_dtype : str or dtype, optional
        The type of the cached keys and values.

    Returns
    -------
    xarray.Dataset
        A GEMM table with the added columns ``layer``, ``tokens`` and ``phase``. ``repeats`` is the number of layers
        that run a row. If attention has no rows, ``attrs["left_out"]`` says so.

    Raises
    ------
    InputError
        If the architecture is unknown, or the config has a size or type that cannot be costed.

    Examples
    --------
    >>> import tilecost as tc
    >>> table = tc.transformer_gemms("llama-3-8b", tokens=1, context=4096, fused=True)
    >>> table.label.values.tolist()
    ['qkv', 'scores', 'values', 'o', 'gate_up', 'down', 'head']
    >>> table.repeats.values.tolist()
    [32, 32, 32, 32, 32, 32, 1]
    """
    if phase is not None and phase not in PHASES:
        raise unknown_name("phase", phase, PHASES)
    config = load_config(model)
    architecture = architecture_of(config)
    precision = precision_of(
        config,
        architecture,
        dtype=dtype,
        weight_dtype=weight_dtype,
        activation_dtype=activation_dtype,
        cache_dtype=cache_dtype,
    )
    sequences, devices = _one_number(batch, "batch"), _one_number(tensor_parallel, "tensor_parallel")
    length = None if context is None else _one_number(context, "context")
    counts = _token_counts(tokens, phase, length)

    rows: list[_Row] = []
    for count in counts:
        step = phase or ("decode" if count == 1 else "prefill")
        forward = ForwardPass(architecture, precision, count, sequences, length, step == "decode", devices, fused)
        rows += _rows(forward, step)

    table = _table(rows, config.source)
    if activation_dtype is None and (table.variables["dtype_a"].values != precision.unquantized.a).any():
        table.attrs[FALLBACK_DTYPE] = precision.unquantized.a
    if length is None and any(layer.attention for layer in architecture.layers):
        table.attrs["left_out"] = _NO_ATTENTION.format(length=max([*counts, _EXAMPLE_CONTEXT]))
    return table


def _rows(forward: ForwardPass, step: str) -> Iterator[_Row]:
    products = forward.products()
    for product, repeats in products.items():
        yield _Row(product, repeats, forward.tokens, "forward" if step == "training" else step)
    if step == "training":
        for product, repeats in products.items():
            for gradient in _gradients(product, forward.precision.unquantized):
                yield _Row(gradient, repeats, forward.tokens, "backward")


def _gradients(product: Product, unquantized: Types) -> Iterator[Product]:
    """The gradients of A and of B: dA = dC·Bᵀ and dB = Aᵀ·dC. No checkpoint quantises a gradient."""
    stored_b = unquantized._replace(b=product.types.b)
    yield product._replace(label=f"{product.label}_dgrad", n=product.k, k=product.n, types=stored_b)
    yield product._replace(label=f"{product.label}_wgrad", m=product.k, k=product.m, types=unquantized)


def _table(rows: list[_Row], source: str) -> xr.Dataset:
    products = [row.product for row in rows]
    columns = {name: [getattr(product, name) for product in products] for name in ("m", "n", "k", "batch", "label")}
    columns |= {f"dtype_{name}": [getattr(product.types, name) for product in products] for name in Types._fields}
    table = gemms(**columns, repeats=[row.repeats for row in rows])
    tags = {
        "layer": variable("gemm", np.array([one.layer for one in products], object), {"long_name": "kind of layer"}),
        "tokens": variable(
            "gemm", np.array([row.tokens for row in rows], np.int64), {"long_name": "tokens per sequence"}
        ),
        "phase": variable("gemm", np.array([row.phase for row in rows], object)),
    }
    return dataset({**table.data_vars.variables, **tags}, table.coords.variables, {"transformer": source})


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
