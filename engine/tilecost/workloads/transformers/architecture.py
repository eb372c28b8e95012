"""The sizes that decide a transformer's GEMMs, worked out from its config."""

from collections import Counter
from dataclasses import dataclass

from tilecost.errors import InputError
from tilecost.workloads.transformers.families import Config

_MOST_LAYERS = 100_000
_WINDOWED = {"full_attention": False, "sliding_attention": True, "chunked_attention": True}


@dataclass(frozen=True)
class Latent:
    """Latent attention: queries, keys and values pass through low-rank projections."""

    query_rank: int  # 0 where queries are projected directly
    rank: int
    key_size: int
    rotary_size: int
    value_size: int


@dataclass(frozen=True)
class Experts:
    layers: int
    count: int
    per_token: int
    width: int
    shared_width: int  # 0 without a shared expert
    shared_is_gated: bool  # its output is scaled by a learned one-column gate


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    embedding: int
    vocabulary: int
    heads: int
    kv_heads: int
    head_size: int
    latent: Latent | None
    layers_by_window: dict[int | None, int]  # None is full attention
    gated: bool
    dense_layers: int
    mlp_width: int
    experts: Experts | None


def architecture_of(config: Config) -> Architecture:
    layers, hidden, heads = map(config.size, ("num_hidden_layers", "hidden_size", "num_attention_heads"))
    if layers > _MOST_LAYERS:
        raise InputError(f"{config.source}: it has {layers} layers. Give at most {_MOST_LAYERS}.")
    _refuse_foreign_parts(config)
    experts = _experts(config, layers) if config.family.experts else None
    dense_layers = layers - (experts.layers if experts else 0)
    width_key = "intermediate_size_mlp" if config.family.experts == "llama4" else "intermediate_size"
    implied_width = 4 * hidden if config.family.implied_width else None
    latent = _latent(config) if config.family.latent_attention else None
    return Architecture(
        layers=layers,
        hidden=hidden,
        embedding=config.size("word_embed_proj_dim", hidden),
        vocabulary=config.size("vocab_size"),
        heads=heads,
        kv_heads=_kv_heads(config, heads),
        head_size=latent.key_size + latent.rotary_size if latent else _head_size(config, hidden, heads),
        latent=latent,
        layers_by_window=_layers_by_window(config, layers),
        gated=config.family.gated,
        dense_layers=dense_layers,
        mlp_width=config.size(width_key, implied_width) if dense_layers else 0,
        experts=experts,
    )


def _refuse_foreign_parts(config: Config) -> None:
    """Custom models borrow a known model_type. Reading them as that type would drop their extra GEMMs."""
    foreign = {
        "experts": not config.family.experts and config.size("num_experts", 0, minimum=0) > 1,
        "latent attention": not config.family.latent_attention and config.get("kv_lora_rank"),
        "cross-attention": config.flag("add_cross_attention") or config.flag("is_encoder_decoder"),
    }
    for part in filter(foreign.get, foreign):
        raise InputError(
            f"{config.source}: a {config.model_type} model with {part} is an unknown architecture. "
            "List its GEMMs in a shape file instead."
        )


def _kv_heads(config: Config, heads: int) -> int:
    kv_heads = config.size("num_key_value_heads", heads)
    # Falcon's first decoder and GPTBigCode go by multi_query alone, whatever count the config holds.
    if config.family.multi_query and not config.flag("new_decoder_architecture"):
        kv_heads = 1 if config.flag("multi_query", True) else heads
    if heads % kv_heads:
        raise InputError(f"{config.source}: num_key_value_heads is {kv_heads}. Give a divisor of the {heads} heads.")
    return kv_heads


def _head_size(config: Config, hidden: int, heads: int) -> int:
    if config.get("head_dim") is None and hidden % heads:
        raise InputError(f"{config.source}: {heads} heads do not divide hidden size {hidden}. Add head_dim.")
    return config.size("head_dim", hidden // heads)


def _latent(config: Config) -> Latent:
    sizes = map(config.size, ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
    return Latent(config.size("q_lora_rank", 0, minimum=0), *sizes)


def _experts(config: Config, layers: int) -> Experts:
    count, per_token = config.size("num_experts"), config.size("num_experts_per_tok")
    if per_token > count:
        raise InputError(f"{config.source}: num_experts_per_tok is {per_token}. Give at most the {count} experts.")
    style = config.family.experts
    width = config.size("moe_intermediate_size" if style in ("qwen", "deepseek") else "intermediate_size")
    match style:
        case "qwen":
            step = config.size("decoder_sparse_step", 1)
            sparse = set(range(step - 1, layers, step)) - set(config.entries("mlp_only_layers", int) or ())
            shared_width = config.size("shared_expert_intermediate_size", 0, minimum=0)
        case "deepseek":
            first = config.size("first_k_dense_replace", 0, minimum=0)
            sparse = set(range(0, layers, config.size("moe_layer_freq", 1))) - set(range(min(first, layers)))
            shared_width = width * config.size("n_shared_experts", 0, minimum=0)
        case "llama4":
            step, listed = config.size("interleave_moe_layer_step", 1), config.entries("moe_layers", int)
            sparse = set(range(step - 1, layers, step)) if listed is None else set(listed) & set(range(layers))
            shared_width = width
        case _:
            sparse, shared_width = set(range(layers)), 0
    return Experts(len(sparse), count, per_token, width, shared_width, style == "qwen" and shared_width > 0)


def _layers_by_window(config: Config, layers: int) -> dict[int | None, int]:
    switched_off = config.family.windows in ("switched", "qwen", "qwen2_moe") and not config.flag("use_sliding_window")
    window = None if switched_off else config.size("sliding_window", 0, minimum=0) or None
    return Counter(window if windowed else None for windowed in _windowed_layers(config, layers))


def _windowed_layers(config: Config, layers: int) -> list[bool]:
    if kinds := config.entries("layer_types", str, length=layers):
        if unknown := sorted(set(kinds) - set(_WINDOWED)):
            raise InputError(f"{config.source}: layer type {unknown[0]!r} is unknown. Known: {', '.join(_WINDOWED)}.")
        return [_WINDOWED[kind] for kind in kinds]
    match config.family.windows:
        case "pattern":
            period = config.size("sliding_window_pattern")
            return [(layer + 1) % period > 0 for layer in range(layers)]
        case "llama4":  # its layers with rotary positions attend within chunks
            rotary, period = (
                config.entries("no_rope_layers", int, length=layers),
                config.size("no_rope_layer_interval", 4),
            )
            return [bool(rotary[layer] if rotary else (layer + 1) % period) for layer in range(layers)]
        case "qwen" | "qwen2_moe" as style:
            limit = config.size("max_window_layers", layers, minimum=0)
            return [layer >= limit if style == "qwen" else layer < limit and layer % 2 == 0 for layer in range(layers)]
        case style:
            return [style is not None] * layers
