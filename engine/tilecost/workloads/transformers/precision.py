"""The types of a transformer's activations, weights and cache."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilecost.dtypes import canonical_dtype
from tilecost.errors import InputError
from tilecost.workloads.transformers.families import Config
from tilecost.workloads.transformers.forward import Product

_LAYER_MODULES = {
    "attention_projection": "self_attn",
    "mlp": "mlp",
    "expert": "experts",
    "shared_expert": "shared_experts",
}


@dataclass(frozen=True)
class Precision:
    activation: str
    cache: str
    weight: str
    quantized: Mapping[str, str]  # the weights' type by layer kind, where a checkpoint departs from `weight`

    def of_operand(self, product: Product) -> str:
        weight = self.quantized.get(product.layer, self.weight)
        return {"weight": weight, "cache": self.cache, "activation": self.activation}[product.operand]


def precision_of(config: Config, dtype: object, weight_dtype: object, cache_dtype: object) -> Precision:
    """What the caller gives comes first, then what the config says."""
    # A float32 checkpoint is a way of storing a model, which is then run in 16 bits.
    stated = "fp16" if str(config.get("torch_dtype")).removeprefix("torch.") in ("float16", "fp16", "half") else "bf16"
    activation = stated if dtype is None else canonical_dtype(dtype)
    return Precision(
        activation=activation,
        cache=activation if cache_dtype is None else canonical_dtype(cache_dtype, place="cache_dtype"),
        weight=activation if weight_dtype is None else canonical_dtype(weight_dtype, place="weight_dtype"),
        quantized=_quantized_layers(config) if dtype is None and weight_dtype is None else {},
    )


def _quantized_layers(config: Config) -> dict[str, str]:
    """Checkpoints quantize whole kinds of layer, and never the router or the head."""
    settings = config.get("quantization_config")
    if not settings:
        return {}
    try:
        dtype = canonical_dtype(_quantized_type(settings))
        kept = [
            str(name).rstrip(".*") for key in ("modules_to_not_convert", "ignore") for name in settings.get(key) or ()
        ]
    except (InputError, AttributeError, KeyError, TypeError, ValueError):
        advice = "so weights are costed at the activations' type. Set weight_dtype to change that."
        warnings.warn(f"{config.source}: its quantization_config is of an unknown kind, {advice}", stacklevel=4)
        return {}
    if settings.get("quant_method") == "mxfp4":
        return {"expert": dtype}
    everywhere = {name.rpartition(".")[2].rpartition("*")[2] for name in kept if not any(map(str.isdigit, name))}
    return {layer: dtype for layer, module in _LAYER_MODULES.items() if module not in everywhere}


def _quantized_type(settings: Mapping[str, Any]) -> str:
    method = settings.get("quant_method")
    if method in ("awq", "gptq"):
        return f"int{settings['bits']}"
    if method == "bitsandbytes":
        return "int4" if settings.get("load_in_4bit") else "int8"
    if method == "compressed-tensors":
        [name] = {
            f"{group['weights']['type']}{group['weights']['num_bits']}" for group in settings["config_groups"].values()
        }
        return name
    return str(settings.get("quant_algo", method)).removeprefix("fbgemm_")
