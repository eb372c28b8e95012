"""Count a transformer's multiply-adds by walking every layer, token and head."""


def multiply_adds(config, *, tokens, sequences, context):
    """Per kind of layer, for a Mixtral-like config whose `layer_types` may give layers a sliding window."""
    hidden, size = config["hidden_size"], config["head_dim"]
    counts = dict.fromkeys(("attention_projection", "attention", "router", "expert", "head"), 0)
    for _ in range(sequences * tokens):
        for kind in config["layer_types"]:
            keys = min(context, config["sliding_window"]) if kind == "sliding_attention" else context
            for _ in range(config["num_key_value_heads"]):
                counts["attention_projection"] += 2 * hidden * size
            for _ in range(config["num_attention_heads"]):
                counts["attention_projection"] += 2 * hidden * size
                for _ in range(keys):
                    counts["attention"] += 2 * size
            counts["router"] += hidden * config["num_local_experts"]
            for _ in range(config["num_experts_per_tok"]):
                counts["expert"] += 3 * hidden * config["intermediate_size"]
        counts["head"] += hidden * config["vocab_size"]
    return counts
