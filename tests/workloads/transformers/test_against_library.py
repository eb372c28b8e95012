"""Every family, against multiply-adds counted in a real forward pass (oracles/record_library_counts.py)."""

import json
from pathlib import Path

import pytest

import tilecost as tc

LINES = (Path(__file__).parents[2] / "data/workloads/library_counts.jsonl").read_text().splitlines()


def left_out_per_token(config):
    """What the library multiplies and we, by design, do not."""
    if "bert" in config["model_type"]:  # the transform before the vocabulary projection
        return config.get("hidden_size", config.get("dim")) ** 2
    if config["model_type"] == "llama4_text":  # the reference code runs every expert on every token
        idle_experts = config["num_local_experts"] - config["num_experts_per_tok"]
        sparse_layers = config["num_hidden_layers"] // config["interleave_moe_layer_step"]
        return sparse_layers * idle_experts * 3 * config["hidden_size"] * config["intermediate_size"]
    return 0


@pytest.mark.parametrize("record", list(map(json.loads, LINES)), ids=lambda record: record["config"]["model_type"])
def test_multiply_adds_and_windows(rows, record):
    config, tokens = record["config"], record["tokens"]
    products = rows(tc.transformer_gemms(config, tokens=tokens, context=tokens), "m n k batch repeats")
    work = sum(m * n * k * batch * repeats for m, n, k, batch, repeats in products)
    assert work + tokens * left_out_per_token(config) == record["multiply_adds"]
    if "windowed_layers" in record:
        layers = dict(rows(tc.transformer_gemms(config, tokens=1, context=64), "label repeats"))
        assert layers.get("window_scores", 0) == record["windowed_layers"]
